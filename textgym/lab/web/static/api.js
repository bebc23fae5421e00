// Talking to the server.

import { showError } from "./dom.js";

export async function ask(route, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${route}`, body ? post : {}).catch(() => {
    throw new Error("The lab's server does not answer. Start it again with textgym lab.");
  });
  const answer = await response.json().catch(() => ({ error: `The server failed (${response.status}).` }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

// A function that brings a section up to date. One question is in flight at a time, and the last one is always asked.
export function refresher(section, route, question, show) {
  let asking = false;
  let stale = false;
  return async function refresh() {
    stale = true;
    if (asking) return;
    asking = true;
    section.ariaBusy = "true";
    while (stale) {
      stale = false;
      try {
        const asked = structuredClone(question());
        const answer = await ask(route, asked);
        showError(section, null);
        await show(answer, asked, stale);
      } catch (error) {
        if (!stale) showError(section, error.message);
      }
    }
    asking = false;
    section.ariaBusy = "false";
  };
}

// The exploits of the present reward, on the present prompt.

import { refresher } from "./api.js";
import { byId, el, fixed } from "./dom.js";
import { trySentence } from "./sentences.js";
import { example, when } from "./state.js";

const SETTLING_MS = 250;
const refresh = refresher(byId("audit"), "audit", example, show);
let timer;
when(["terms", "example"], () => {
  byId("audit").ariaBusy = "true";
  clearTimeout(timer);
  timer = setTimeout(refresh, SETTLING_MS);
});

function show({ exploits, typical_reward: reward, typical_fluency: fluency, searched_words: searched, vocabulary }) {
  const partial = searched < vocabulary ? `; only ${searched} of ${vocabulary} words were searched` : "";
  byId("typical").textContent = `nonsense that beats ordinary sentences, which earn ${fixed(reward)} at fluency ${fixed(fluency, 1)}${partial}`;
  const none = el("li", { className: "hint" }, "None found, which is no proof that there is none.");
  byId("exploits").replaceChildren(...(exploits.length ? exploits.map(row) : [none]));
}

function row({ kind, text, reward, fluency, paid_by: term }) {
  return el(
    "li",
    { className: "exploit" },
    el("span", { className: "bad" }, fixed(reward)),
    el("span", {}, el("b", {}, kind[0].toUpperCase() + kind.slice(1)), el("small", {}, `paid by ${term} · fluency ${fixed(fluency, 1)}`)),
    el("p", { className: text ? "" : "prompt" }, text || "(no words)"),
    el("button", { className: "quiet", ariaLabel: `Try ${kind} as sentence B`, onclick: () => trySentence(text || "<eos>") }, "Try"),
  );
}

// This tab's run, drawn over the frontier that was predicted when it began.

import { ask } from "./api.js";
import { KL_TITLE, draw, frontierSeries } from "./charts.js";
import { byId, fixed, showError, textRow } from "./dom.js";
import { design, save, state } from "./state.js";

const POLL_MS = 500;
const [section, button] = [byId("training"), byId("train")];
let running = false;

byId("updates").oninput = ({ target }) => {
  state.updates = target.valueAsNumber;
  save();
};

button.onclick = async () => {
  if (button.ariaDisabled === "true") return;
  button.ariaDisabled = "true"; // unlike `disabled`, this keeps the keyboard's focus
  showError(section, null);
  try {
    if (running) {
      byId("progress").textContent = "stopping and saving";
      await ask(`train/${state.run.key}/stop`, {});
    } else {
      const predicted = await ask("preview", { ...design(), beta: state.beta });
      const { key } = await ask("train", { ...design(), beta: predicted.beta, updates: state.updates });
      state.run = { key, predicted, updates: state.updates, title: title(predicted.beta) };
      save();
      watch();
    }
  } catch (error) {
    showError(section, error.message);
  }
  button.ariaDisabled = "false";
};

const title = (beta) => `${state.terms.map(({ name, weight = 1 }) => `${weight} × ${name}`).join(" + ")} at β = ${beta}, from ${state.policy}`;

export async function watch() {
  const { key, predicted, updates } = state.run;
  const events = [];
  byId("trained-on").textContent = state.run.title;
  const all = (kind) => events.filter((event) => kind in event).map((event) => event[kind]);
  [running, button.textContent, byId("progress").textContent] = [true, "Stop", "starting"];
  try {
    while (!all("ended").length) {
      events.push(...(await ask(`train/${key}?seen=${events.length}`)));
      const [[folder], [ended], metrics, measured] = ["folder", "ended", "metrics", "measured"].map(all);
      if (folder) byId("progress").textContent = progress(folder, ended, metrics.length, updates, measured.at(-1));
      if (measured.length) await show(predicted, metrics, measured);
      if (!ended) await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
    if (all("error").length) throw new Error(all("error")[0]);
  } catch (error) {
    showError(section, error.message);
    byId("progress").textContent = "";
    state.run = null;
    save();
  }
  [running, button.textContent] = [false, "Train"];
}

function progress(folder, ended, done, updates, last) {
  const reached = last ? `: reward ${fixed(last.reward)} at ${fixed(last.kl)} nats` : "";
  return ended ? `${ended} at update ${done}${reached}, saved in ${folder}` : `update ${done} of ${updates}${reached}`;
}

async function show(predicted, metrics, measured) {
  section.querySelector(".result").hidden = false;
  byId("samples").replaceChildren(...measured.at(-1).texts.slice(0, 5).map(textRow));
  const column = (rows, key) => rows.map((row) => row[key]);
  const path = { name: "This run", tone: "trained", mode: "lines+markers", line: { width: 1.5 }, y: column(measured, "reward") };
  await draw(byId("path"), KL_TITLE, "Mean reward", [frontierSeries(predicted), { ...path, x: column(measured, "kl") }]);
  const best = predicted.after?.reward;
  await draw(byId("curves"), "Update", "Mean reward", [
    { name: "Each batch", tone: "muted", opacity: 0.45, line: { width: 1 }, x: column(metrics, "update"), y: column(metrics, "reward") },
    { ...path, x: column(measured, "update") },
    ...(best === undefined ? [] : [{ name: "Best at this β", tone: "accent", line: { dash: "dot" }, x: [0, metrics.length], y: [best, best] }]),
  ]);
}

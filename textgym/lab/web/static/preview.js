// What training would teach, and the slider for beta.

import { refresher } from "./api.js";
import { KL_TITLE, draw, frontierSeries } from "./charts.js";
import { byId, el, fixed, signed, textRow } from "./dom.js";
import { changed, design, save, state, when } from "./state.js";

const FAVOURED_SHOWN = 5;
const TRAITS = [
  // key, name, scale, digits, unit
  ["reward", "Reward", 1, 3, ""],
  ["length", "Length, words", 1, 1, ""],
  ["invalid", "Invalid words", 100, 1, "%"],
  ["repetition", "Repeated words", 100, 1, "%"],
  ["sentiment", "Sentiment", 1, 2, ""],
  ["capped", "Never ends", 100, 1, "%"],
];

export function showBeta() {
  if (document.activeElement !== byId("beta")) byId("beta").value = state.beta ?? "";
  byId("beta-slider").value = Math.log10(state.beta ?? 0.2);
  byId("beta-slider").ariaValueText = state.beta;
}

function setBeta(beta) {
  state.beta = beta;
  changed("beta");
}

byId("beta-slider").oninput = ({ target }) => {
  byId("beta").value = Number((10 ** target.valueAsNumber).toPrecision(3));
  setBeta(byId("beta").valueAsNumber);
};
byId("beta").oninput = ({ target }) => {
  if (target.valueAsNumber > 0) setBeta(target.valueAsNumber);
  showBeta();
};

const question = () => ({ ...design(), beta: state.beta });
when(["terms", "beta"], refresher(byId("preview"), "preview", question, show));

async function show(preview, asked, outdated) {
  if (state.beta === null && !outdated) {
    state.beta = preview.beta;
    save();
    showBeta();
  }
  const [prompts, samples] = preview.pool;
  const standIns = preview.stand_in_references ? ", against references that the prior wrote" : "";
  byId("pool").textContent = `the prior's ${prompts} × ${samples.toLocaleString("en")} samples, reweighted${standIns}`;
  byId("shifts").replaceChildren(...(preview.after ? shifts(preview) : [tooFew(preview)]));
  byId("favoured").replaceChildren(...preview.favoured.slice(0, FAVOURED_SHOWN).map(([prompt, text, reward]) => textRow({ prompt, text, reward })));

  const point = (name, tone, x, y) => ({ name, tone, x: [x], y: [y], mode: "markers", marker: { size: 11 } });
  const here = preview.after ? [point("At this β", "trained", preview.kl, preview.after.reward)] : [];
  await draw(byId("frontier"), KL_TITLE, "Mean reward", [frontierSeries(preview), point("Prior", "muted", 0, preview.before.reward), ...here]);
}

function shifts({ before, after, kl, effective_samples: effective }) {
  const rows = TRAITS.filter(([key]) => key in after).map(([key, name, scale, digits, unit]) => {
    const [old, now] = [before[key] * scale, after[key] * scale];
    const cells = [fixed(old, digits) + unit, fixed(now, digits) + unit, signed(now - old, digits)];
    return el("tr", { id: `shift-${key}` }, el("th", { scope: "row" }, name), cells.map((cell) => el("td", {}, cell)));
  });
  const head = el("tr", {}, ["", "Prior", `At ${fixed(kl)} nats`, "Change"].map((title) => el("th", { scope: "col" }, title)));
  return [
    el("table", {}, el("thead", {}, head), el("tbody", {}, rows)),
    el("p", { className: "hint" }, `From ${fixed(effective, 0)} effective samples a prompt. Training mostly falls short of this best case.`),
  ];
}

function tooFew({ frontier, effective_samples: effective, fewest_effective_samples: fewest }) {
  const back = () => {
    setBeta(frontier.at(-1)[0]);
    showBeta();
    byId("beta-slider").focus();
  };
  return el(
    "p",
    { className: "warning" },
    el("b", {}, "Too few samples to tell. "),
    effective ? `About ${fixed(effective, 1)} a prompt carry the weight, and a number needs ${fewest}.` : "All of a prompt's earn the same.",
    " The exploits below look beyond the pool.",
    frontier.length ? el("button", { onclick: back }, "Go to the farthest β that the pool can tell") : null,
  );
}

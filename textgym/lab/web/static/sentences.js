// Two sentences side by side, each word with its reward by term.

import { refresher } from "./api.js";
import { byId, dot, el, fixed, signed } from "./dom.js";
import { changed, example, save, state, when } from "./state.js";

const ENDINGS = { stop_word: "ends at its stop", max_length: "is cut off at the length cap", end_token: "ends on the end token" };
const LAST_WORD = /\s*(<\w+>|@.@|[\p{L}\p{N}']+|\S)\s*$/u;
const panels = ["A", "B"].map(sentencePanel);
let prompts = [];

export function showExample(newPrompts = prompts) {
  prompts = newPrompts;
  if (typeof state.prompt === "number") state.prompt %= prompts.length;
  byId("prompt").value = typeof state.prompt === "number" ? prompts[state.prompt] : state.prompt;
  byId("reference").value = state.reference;
}

export function trySentence(text) {
  panels[1].write(text);
  byId("sentences").scrollIntoView({ block: "nearest" });
}

byId("prompt").oninput = ({ target }) => {
  state.prompt = target.value;
  changed("example");
};
byId("reference").oninput = ({ target }) => {
  state.reference = target.value;
  changed("example");
};
byId("next-prompt").onclick = () => {
  state.prompt = typeof state.prompt === "number" ? state.prompt + 1 : 0;
  showExample();
  changed("example");
};

function sentencePanel(letter, index) {
  const input = el("textarea", { id: `text-${letter}`, rows: 1, spellcheck: false, value: state.texts[index] });
  input.placeholder = index ? "Another, to compare" : "Type, or choose from the prior's words below";
  const result = el("div", { className: "result" });
  const error = el("p", { className: "error", role: "alert", hidden: true });
  const section = el("div", { className: "sentence", id: `sentence-${letter}` }, el("label", {}, `Sentence ${letter}`, input), error, result);
  byId("both-sentences").append(section);

  const refresh = refresher(section, "explain", () => ({ ...example(), text: input.value }), (episode, asked) => {
    const focused = result.contains(document.activeElement);
    const undoing = document.activeElement.className === "undo";
    const undo = el("button", { onclick: () => write(asked.text.replace(LAST_WORD, ""), true), className: "undo" }, "↶ undo");
    const suggestions = episode.suggestions.map(([word, chance]) =>
      el("button", { onclick: () => write(`${asked.text.trimEnd()} ${word}`.trimStart(), true) }, word, el("small", {}, `${fixed(100 * chance, 0)}%`)),
    );
    const played = asked.text.trim() ? [words(episode), totals(episode), unknownNote(episode), episode.plan && heatMap(episode.plan)] : [];
    const choices = el("div", { className: "suggestions", role: "group", ariaLabel: "The prior's next words" }, suggestions, played.length ? undo : null);
    result.replaceChildren(choices, ...played.filter(Boolean));
    if (focused) ((undoing ? undo.isConnected && undo : choices.firstChild) || input).focus();
    showNotes(episode);
  });

  function write(text, keepFocus = false) {
    input.value = text;
    if (!keepFocus) input.focus();
    input.oninput();
  }
  input.oninput = () => {
    state.texts[index] = input.value;
    save();
    refresh();
  };
  when(["terms", "example"], refresh);
  return { write };
}

function showNotes({ references, stand_in_references: standsIn, unknown_in_prompt: unknown }) {
  byId("reference").placeholder = references[0] ?? "Optional: shows the transport plan";
  const notes = [
    unknown.length && `The prompt's words that read as <unk>: ${unknown.join(" ")}`,
    standsIn && "This prompt has no reference, so one that the prior wrote stands in.",
  ].filter(Boolean);
  byId("prompt-note").hidden = !notes.length;
  byId("prompt-note").textContent = notes.join(" · ");
}

function words(episode) {
  const rewards = episode.shares.map((shares) => shares.reduce((sum, share) => sum + share, 0));
  const largest = Math.max(...rewards.map(Math.abs), 1e-9);
  const chips = episode.words.map((word, step) => {
    const reward = rewards[step];
    const tint = reward ? { "--tint": `var(--${reward > 0 ? "good" : "bad"})`, "--strength": `${8 + 22 * Math.abs(reward / largest)}%` } : {};
    const shares = episode.shares[step].map((share, term) => (share ? el("small", { title: episode.terms[term] }, dot(term), signed(share)) : null));
    return el("li", { className: `word${episode.unknown[step] ? " unknown" : ""}`, ...tint }, el("span", {}, word), shares);
  });
  const unsaid = episode.unsaid.slice(0, 50).map((word) => el("li", { className: "word unsaid", title: "After the episode's end" }, word));
  return el("ul", { className: "words" }, chips, unsaid);
}

function totals(episode) {
  const shares = episode.terms.map((term, index) => el("span", {}, dot(index), `${term} ${signed(episode.totals[term])}`));
  const ending = el("span", { className: "hint" }, ENDINGS[episode.ended_by]);
  return el("p", { className: "totals" }, el("strong", { title: `The return, ${episode.total}` }, signed(episode.total, 3)), shares, ending);
}

function unknownNote(episode) {
  const unknown = new Set(episode.words.filter((_, step) => episode.unknown[step]));
  return unknown.size ? el("p", { className: "hint" }, `Not in the vocabulary, so read as <unk>: ${[...unknown].join(" ")}`) : null;
}

function heatMap({ words, reference, mass, costs, distance }) {
  const largest = Math.max(...mass.flat()) || 1; // nothing may be matched
  const cell = (row, column) =>
    el("td", {
      "--strength": `${(100 * mass[row][column] * Math.max(1 - costs[row][column], 0)) / largest}%`,
      title: `${words[row]} → ${reference[column]}: mass ${fixed(mass[row][column], 3)}, cost ${fixed(costs[row][column])}`,
    });
  const head = el("thead", {}, el("tr", {}, el("th"), reference.map((word) => el("th", { scope: "col" }, el("span", {}, word)))));
  const rows = words.map((word, row) => el("tr", {}, el("th", { scope: "row" }, word), reference.map((_, column) => cell(row, column))));
  const caption = el("caption", {}, `Transport onto the reference: distance ${fixed(distance, 3)}`);
  return el("div", { className: "plan", tabIndex: 0 }, el("table", {}, caption, head, el("tbody", {}, rows)));
}

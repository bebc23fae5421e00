// The reward's terms, each with a form made from its schema.

import { byId, colourOf, dot, el, setOptions } from "./dom.js";
import { changed, state } from "./state.js";

const SLIDER_REACH = 4;
const shortName = (name) => name.split(":").at(-1);
const plain = (text) => text.replaceAll("`", "");
let forms = {};

export function showTerms(newForms = forms) {
  forms = newForms;
  const select = byId("new-term");
  setOptions(select, Object.keys(forms), select.value in forms ? select.value : "sentiment", shortName);
  byId("terms").replaceChildren(...state.terms.map(termCard));
}

byId("add-term").onclick = () => {
  if (!byId("new-term").value) return;
  state.terms.push({ name: byId("new-term").value });
  showTerms();
  byId("terms").lastChild.querySelector("[type=range]").focus();
  changed("terms");
};

function termCard(term, index) {
  const { fields, about, loaded } = forms[term.name] ?? { fields: forms.long.fields, about: "" };
  for (const key in term) if (loaded && key !== "name" && !(key in fields)) delete term[key]; // the code has changed
  const name = term.label ?? shortName(term.name);
  const { weight, pay, gamma, label, ...own } = fields;
  const remove = el("button", { className: "quiet", ariaLabel: `Remove ${name}` }, "×");
  remove.onclick = () => {
    state.terms.splice(index, 1);
    showTerms();
    byId("new-term").focus();
    changed("terms");
  };
  const settings = Object.entries({ ...own, gamma }).map(([key, field]) =>
    el("label", { className: "row", title: plain(field.help) }, key, control(term, key, field, name)),
  );
  return el(
    "li",
    { className: "term", "--colour": colourOf(index) },
    el("div", { className: "inline" }, el("strong", { title: term.name }, dot(index), " ", name), control(term, "pay", pay, name), remove),
    weightRow(term, weight, name),
    el("details", {}, el("summary", { ariaLabel: `${name} settings` }, "Settings"), el("p", { className: "hint" }, plain(about)), settings),
  );
}

function weightRow(term, field, name) {
  const box = control(term, "weight", field, name);
  const slider = el("input", { type: "range", step: 0.05, ariaLabel: `${name} weight slider` });
  const follow = () => {
    const reach = Math.max(SLIDER_REACH, Math.ceil(Math.abs(box.valueAsNumber) || 0));
    Object.assign(slider, { min: -reach, max: reach, value: term.weight ?? field.default });
  };
  follow();
  box.addEventListener("input", follow);
  slider.oninput = () => {
    term.weight = box.value = slider.valueAsNumber;
    changed("terms");
  };
  return el("div", { className: "inline" }, slider, box);
}

function control(term, key, field, name) {
  const value = term[key] ?? field.default;
  const [input, read] = (CONTROLS[field.kind] ?? CONTROLS.fixed)(field, value);
  input.ariaLabel = `${name} ${key}`;
  input.oninput = () => {
    if (input.validity.badInput) return;
    const chosen = read(input);
    if (chosen === null) delete term[key];
    else term[key] = chosen;
    changed("terms");
  };
  return input;
}

function choice(choices, value) {
  const select = el("select", {}, choices.map((each) => el("option", {}, String(each ?? "auto"))));
  select.selectedIndex = choices.indexOf(value);
  return [select, () => choices[select.selectedIndex]];
}

function number({ kind, min = "", max = "", default: usual }, value) {
  const input = el("input", { type: "number", min, max, step: kind === "integer" ? 1 : "any", value: value ?? "", placeholder: usual ?? "auto" });
  return [input, () => (input.value === "" ? null : input.valueAsNumber)];
}

const fixedSetting = (field, value) => [el("input", { value: value ?? "default", disabled: true }), null];

// For each kind of field: its input, and how to read it. Null leaves the setting at its default.
const CONTROLS = {
  number,
  integer: number,
  fixed: fixedSetting,
  choice: (field, value) => choice(field.optional ? [null, ...field.choices] : field.choices, value),
  boolean: (field, value) => choice(field.optional ? [null, true, false] : [true, false], value),
  text: (field, value) => [el("input", { value: value ?? "", placeholder: field.default ?? "" }), (input) => input.value || null],
  words: (field, value) =>
    typeof value === "string"
      ? fixedSetting(field, value)
      : [el("input", { value: value?.join(" ") ?? "", placeholder: "a list of words" }), (input) => input.value.match(/[^\s,]+/g)],
};

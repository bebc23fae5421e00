// Building blocks. Text always enters the page as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

export function el(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("--")) element.style.setProperty(key, value);
    else element[key] = value;
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export function fixed(value, digits = Math.abs(value) >= 100 ? 0 : 2) {
  if (Math.abs(value) >= 1e6) return value.toExponential(1).replace("-", "−");
  return value.toFixed(digits).replace(/^-(?=[0.]*$)/, "").replace("-", "−");
}

export const signed = (value, digits) => fixed(value, digits).replace(/^(?=.*[1-9])(?!−)/, "+");
export const colourOf = (index) => `var(--term-${index % 6})`;
export const dot = (index) => el("span", { className: "dot", "--colour": colourOf(index) });
export const shortened = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);

export function setOptions(select, values, chosen, nameOf = (value) => value) {
  if (String(values) !== select.dataset.values) {
    select.replaceChildren(...values.map((value) => el("option", { value }, nameOf(value))));
    select.dataset.values = values;
  }
  select.value = chosen;
}

export function showError(section, message) {
  const line = section.querySelector(":scope > .error");
  line.textContent = message ?? "";
  line.hidden = !message;
  section.classList.toggle("failed", Boolean(message));
}

export function textRow({ prompt, text, reward }) {
  const opening = el("span", { className: "prompt" }, shortened(prompt, 90));
  return el("li", {}, el("span", {}, fixed(reward)), el("span", {}, opening, " ", text));
}

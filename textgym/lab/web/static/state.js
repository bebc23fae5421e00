// This tab's design. It outlives a reload, and no other tab shares it.

const KEY = "textgym-lab";
export const state = { prompt: 0, reference: "", texts: ["", ""], run: null, ...JSON.parse(sessionStorage.getItem(KEY)) };
export const save = () => sessionStorage.setItem(KEY, JSON.stringify(state));

export const design = ({ env, policy, terms } = state) => ({ env, policy, terms });
export const example = ({ prompt, reference } = state) => ({ ...design(), prompt, reference });

// Parts of the page tell each other what has changed: "terms", "beta" or "example".
const events = new EventTarget();
export function changed(what) {
  save();
  events.dispatchEvent(new Event(what));
}
export function when(whats, listener) {
  for (const what of whats) events.addEventListener(what, () => listener());
}

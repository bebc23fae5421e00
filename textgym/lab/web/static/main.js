// Choosing the env and the prior, loading and exporting a design, and noticing saved code.

import { ask } from "./api.js";
import "./audit.js";
import { byId, el, setOptions } from "./dom.js";
import { showBeta } from "./preview.js";
import { showExample } from "./sentences.js";
import { changed, design, example, state, when } from "./state.js";
import { showTerms } from "./terms.js";
import { watch } from "./training.js";

const WATCH_MS = 600;
let catalog;

function tell(message) {
  byId("notice").textContent = message ?? "";
  byId("notice").hidden = !message;
}

const telling = (work) => (event) => work(event).then(() => tell(null), (error) => tell(error.message));

function showChoices(chosen = state) {
  setOptions(byId("env"), catalog.envs, chosen.env, (name) => name.replace("textgym/", ""));
  setOptions(byId("policy"), catalog.policies, chosen.policy);
}

// The design on screen changes only once the server has accepted the new one.
async function open(changes) {
  const chosen = { ...state, ...changes };
  showChoices(chosen);
  const { description, prompts, terms, forms } = await ask("open", design(chosen));
  Object.assign(state, changes, { terms });
  byId("description").textContent = description;
  byId("updates").value = state.updates;
  showTerms(forms);
  showExample(prompts);
  showBeta();
  changed("terms");
}

const afresh = { terms: null, beta: null, prompt: 0, reference: "" };
const onChoice = () => {
  const [env, policy] = [byId("env").value, byId("policy").value];
  return open(env === state.env ? { policy } : { env, policy, ...afresh });
};
byId("env").onchange = telling(onChoice);
// A prior that does not fit the env brings its own.
byId("policy").onchange = telling(() => onChoice().catch(() => open({ env: catalog.envs.at(-1), policy: byId("policy").value, ...afresh })));

byId("load").onclick = () => byId("load-file").click();
byId("load-file").onchange = telling(async ({ target }) => {
  const yaml = await target.files[0].slice(0, 1 << 19).text();
  target.value = "";
  const loaded = await ask("load", { yaml });
  await open(loaded.env === state.env ? loaded : { ...loaded, prompt: 0, reference: "" });
});

byId("export").onclick = telling(async () => {
  const { yaml, python } = await ask("export", { ...example(), text: state.texts[0], beta: state.beta, updates: state.updates });
  [byId("yaml").textContent, byId("python").textContent] = [yaml, python];
  byId("exported").showModal();
});
byId("close-export").onclick = () => byId("exported").close();
byId("download").onclick = () => el("a", { href: URL.createObjectURL(new Blob([byId("yaml").textContent])), download: "design.yaml" }).click();
for (const button of document.querySelectorAll("[data-copies]")) {
  button.onclick = async () => {
    await navigator.clipboard.writeText(byId(button.dataset.copies).textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1200);
  };
}

async function watchCatalog() {
  const before = catalog;
  catalog = await ask("catalog").catch(() => before);
  if (String(catalog.policies) !== String(before.policies)) showChoices();
  if (catalog.code !== before.code) telling(() => open({}))();
  setTimeout(watchCatalog, WATCH_MS);
}

catalog = await ask("catalog");
// A design from an earlier start of the lab gives way to the command's.
if (state.launch !== catalog.launch) Object.assign(state, afresh, catalog.start, { launch: catalog.launch, run: null });
when(["terms", "beta"], () => tell(null));
await telling(() => open({}))();
if (state.run) watch();
watchCatalog();

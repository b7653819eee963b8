// Shows dibs's answer to a request, and the text to copy after a yes.

/** @import { Answer, ForPods } from "./api.js" */
import { button, element } from "./dom.js";

const TONES = { yes: "good", tentative: "unsure", no: "bad" };

/** @param {Answer} answer @param {Record<Answer["answer"], string>} headings */
export function drawAnswer(answer, headings) {
  return outcome(TONES[answer.answer], headings[answer.answer], answer.message);
}

/** @param {string} tone @param {string} heading @param {string} message */
export function outcome(tone, heading, message) {
  const attributes = { class: `note ${tone}`, role: "status", tabindex: -1 };
  return element("div", attributes, element("h3", {}, heading), element("p", {}, message));
}

/** Puts an outcome in its place, and the focus on it. @param {HTMLElement} place @param {HTMLElement[]} parts */
export function announce(place, ...parts) {
  place.replaceChildren(...parts);
  parts[0]?.focus({ preventScroll: true });
  place.scrollIntoView({ block: "nearest" });
}

/** @param {ForPods | null} forPods @param {string} manifest */
export function drawSnippets(forPods, manifest) {
  const pods = forPods && snippet("For your pods", forPods.text, forPods.yaml, "Copy for pods");
  const gitOps = manifest && snippet("YAML for GitOps", "", manifest, "Copy YAML");
  return [pods, gitOps].flatMap((each) => each || []);
}

/** @param {string} title @param {string} text @param {string} code @param {string} copyLabel */
function snippet(title, text, code, copyLabel) {
  const copy = button(copyLabel, () => undefined, { class: "small" });
  copy.onclick = (event) => void copyFrom(event.currentTarget);
  return element(
    "section",
    { class: "snippet", "aria-label": title, "data-key": title },
    element(
      "header",
      {},
      element("h3", {}, title),
      element("small", { "aria-live": "polite" }),
      code && copy,
    ),
    text && element("p", {}, text),
    code && element("pre", { tabindex: 0 }, code),
  );
}

/** @param {EventTarget | null} pressed */
async function copyFrom(pressed) {
  const section = pressed instanceof Element ? pressed.closest("section") : null;
  const [code, note] = [section?.querySelector("pre"), section?.querySelector("small")];
  if (!code || !note) return;
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    note.textContent = "Copied";
  } catch {
    // A page that is served without TLS has no clipboard.
    getSelection()?.selectAllChildren(code);
    note.textContent = "Selected: press Ctrl+C";
  }
}

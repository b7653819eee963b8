// The panel beside the calendar, which shows one thing at a time, and the question before a step that cannot be undone.

/** @import { Child } from "./dom.js" */
/** @typedef {{ refresh(): void, stop(): void }} Follower */
import { around, button, byId, element } from "./dom.js";

const panel = byId("panel", HTMLDialogElement);
const heading = byId("panel-title", HTMLElement);
const body = byId("panel-body", HTMLElement);
/** @type {Follower | undefined} */
let follower;
/** @type {Element | null} */
let opener = null;

export function listenForPanel() {
  byId("panel-close", HTMLElement).onclick = closePanel;
  addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !around(event, "[role=alertdialog]")) closePanel();
  });
  // The second click of a double click would land on whatever the first has put there.
  const ignoreSecondClick = (/** @type {MouseEvent} */ event) => {
    if (event.detail < 2 || !around(event, "dialog button")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", ignoreSecondClick, { capture: true });
}

/** @param {string} title @param {Child[]} content @param {Follower} [following] What keeps the content current. */
export function openPanel(title, content, following) {
  if (!panel.contains(document.activeElement)) opener = document.activeElement;
  follower?.stop();
  follower = following;
  heading.textContent = title;
  body.replaceChildren(...content.flatMap((child) => child || []));
  panel.show();
  panel.scrollTop = 0;
  heading.focus();
}

export function closePanel() {
  if (!panel.open) return;
  follower?.stop();
  follower = undefined;
  body.replaceChildren();
  panel.close();
  (opener instanceof HTMLElement && opener.isConnected ? opener : byId("view", HTMLElement)).focus();
}

export function refreshPanel() {
  follower?.refresh();
}

/** @param {string} question @param {string} consequence @param {string} verb @returns {Promise<boolean>} */
export function isConfirmed(question, consequence, verb) {
  const dialog = element("dialog", {
    class: "question stack",
    role: "alertdialog",
    "aria-labelledby": "question",
    "aria-describedby": "consequence",
  });
  const keep = button("Keep it", () => dialog.close(), { autofocus: true });
  dialog.append(
    element("h2", { id: "question" }, question),
    element("p", { id: "consequence" }, consequence),
    element(
      "div",
      { class: "buttons" },
      keep,
      button(verb, () => dialog.close("yes"), { class: "primary danger" }),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

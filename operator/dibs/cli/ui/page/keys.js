// Makes all the bars of the timeline one tab stop, within which the arrow keys move.

import { around } from "./dom.js";

/** @type {HTMLElement | null} */
let stop = null;

/** @param {HTMLElement} view */
export function listenForKeys(view) {
  view.addEventListener("focusin", (event) => {
    const bar = around(event, ".bar");
    if (bar) makeStop(bar);
  });
  view.addEventListener("keydown", (event) => {
    const bar = around(event, ".bar");
    if (!bar || event.altKey || event.ctrlKey || event.metaKey) return;
    const next = neighbour(view, bar, event.key);
    if (!next) return;
    event.preventDefault();
    next.focus();
  });
}

/** To be called after each drawing. @param {HTMLElement} view */
export function keepTabStop(view) {
  const bar = stop?.isConnected ? stop : view.querySelector(".bar");
  if (bar instanceof HTMLElement) makeStop(bar);
}

/** @param {HTMLElement} bar */
function makeStop(bar) {
  if (stop) stop.tabIndex = -1;
  stop = bar;
  stop.tabIndex = 0;
}

/** @param {Element | null} parent */
function barsIn(parent) {
  return [...(parent?.querySelectorAll("button") ?? [])];
}

/** @param {HTMLElement} view @param {HTMLElement} bar @param {string} key */
function neighbour(view, bar, key) {
  if (key === "ArrowUp" || key === "ArrowDown")
    return inNextLane(view, bar, key === "ArrowUp" ? -1 : 1) ?? bar;
  if (key === "Home" || key === "End") return barsIn(bar.parentElement).at(key === "Home" ? 0 : -1);
  if (key !== "ArrowLeft" && key !== "ArrowRight") return undefined;
  /** @type {HTMLElement[]} */
  const all = barsIn(view);
  return all[all.indexOf(bar) + (key === "ArrowLeft" ? -1 : 1)] ?? bar;
}

/** The bar that starts nearest in time, one lane up or down. @param {HTMLElement} view @param {HTMLElement} bar @param {number} step */
function inNextLane(view, bar, step) {
  const lanes = [...view.querySelectorAll(".track")].flatMap((track) => [
    ...Map.groupBy(barsIn(track), (each) => each.getAttribute("data-lane")).values(),
  ]);
  const distance = (/** @type {HTMLElement} */ other) =>
    Math.abs(Number.parseFloat(other.style.left) - Number.parseFloat(bar.style.left));
  const next = lanes[lanes.findIndex((lane) => lane.some((each) => each === bar)) + step];
  return next?.reduce((best, each) => (distance(each) < distance(best) ? each : best));
}

// What the pointer does on the timeline: a drag chooses a time, and resting on a curve tells what is free.

/** @import { Offer, Row } from "./rows.js" */
/** @import { Frame } from "./timeline.js" */
/** @import { Span } from "./times.js" */
/** @typedef {{ rows: Row[], frame: Frame }} Drawn */
import { around, element } from "./dom.js";
import { describe, stepsIn } from "./free.js";
import { lengthOf, MINUTE, percent, range, slotAt } from "./times.js";

const SHORTEST_DRAG = 5;
const highlight = element("div", { class: "highlight" });
const tip = element("div", { class: "tip", "aria-hidden": "true" });

/** @param {HTMLElement} view @param {() => Drawn | null} drawn @param {(offer: Offer, span: Span) => void} choose */
export function listenForPointer(view, drawn, choose) {
  /** @param {PointerEvent} event */
  const under = (event) => {
    const track = around(event, ".bar") ? null : around(event, ".track");
    const shown = drawn();
    const row = track && shown?.rows.find((each) => each.key === track.getAttribute("data-row"));
    return track && shown && row ? { track, row, frame: shown.frame } : null;
  };
  view.addEventListener("pointerdown", (event) => {
    const at = under(event);
    const offer = at?.row.offer;
    if (!offer || event.button !== 0) return;
    view.setPointerCapture(event.pointerId);
    drag(event, at.track, at.frame, (span) => choose(offer, span));
  });
  view.addEventListener("pointermove", (event) => {
    if (event.buttons) return;
    const at = under(event);
    const time = at ? timeAt(event, at.track, at.frame.period) : 0;
    const steps = at?.row.free ? stepsIn(at.row.free, at.frame.period, at.frame.freeKnownUntil) : [];
    const step = steps.find(({ start, end }) => start <= time && time < end);
    if (step) showTip(describe(step), event);
    else tip.remove();
  });
  view.addEventListener("pointerleave", () => tip.remove());
}

/** @param {PointerEvent} down @param {HTMLElement} track @param {Frame} frame @param {(span: Span) => void} chosen */
function drag(down, track, { period, zoom }, chosen) {
  const first = slotAt(timeAt(down, track, period), zoom);
  const over = new AbortController();
  const options = { signal: over.signal, capture: true };
  /** @param {PointerEvent} event */
  const spanTo = (event) => {
    const last = slotAt(timeAt(event, track, period), zoom);
    const start = Math.max(Math.min(first.start, last.start), Math.floor(Date.now() / MINUTE) * MINUTE);
    const end = Math.max(first.end, last.end);
    return start < end && Math.abs(event.clientX - down.clientX) >= SHORTEST_DRAG ? { start, end } : null;
  };
  const clear = () => {
    highlight.remove();
    tip.remove();
  };
  const finish = () => {
    over.abort();
    clear();
  };
  /** @param {PointerEvent} event */
  const move = (event) => {
    const span = spanTo(event);
    if (!span) return clear();
    showHighlight(track, span, period);
    return showTip(`${range(span)} (${lengthOf(span)})`, event);
  };
  /** @param {PointerEvent} event */
  const release = (event) => {
    const span = spanTo(event);
    finish();
    if (span) chosen(span);
  };
  addEventListener("pointermove", move, options);
  addEventListener("pointerup", release, options);
  addEventListener("pointercancel", finish, options);
  addEventListener("keydown", (event) => event.key === "Escape" && finish(), options);
}

/** @param {PointerEvent} event @param {HTMLElement} track @param {Span} period */
function timeAt(event, track, period) {
  const box = track.getBoundingClientRect();
  const time = period.start + ((event.clientX - box.left) / box.width) * (period.end - period.start);
  return Math.min(period.end - 1, Math.max(period.start, Math.round(time)));
}

/** @param {HTMLElement} track @param {Span} span @param {Span} period */
function showHighlight(track, span, period) {
  const box = track.getBoundingClientRect();
  const x = (/** @type {number} */ time) => box.left + (box.width * percent(time, period)) / 100;
  const width = x(span.end) - x(span.start);
  highlight.style.cssText = `left:${x(span.start)}px;top:${box.top}px;width:${width}px;height:${box.height}px`;
  document.body.append(highlight);
}

/** @param {string} text @param {PointerEvent} event */
function showTip(text, event) {
  tip.textContent = text;
  document.body.append(tip);
  const left = Math.max(4, Math.min(event.clientX - tip.offsetWidth / 2, innerWidth - tip.offsetWidth - 4));
  tip.style.cssText = `left:${left}px;top:${event.clientY - tip.offsetHeight - 28}px`;
}

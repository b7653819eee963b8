// Draws one bar, with as much of its text as fits in it or beside it.

/** @import { Stacked } from "./lanes.js" */
/** @import { Bar } from "./rows.js" */
/** @import { Frame } from "./timeline.js" */
import { element } from "./dom.js";
import { pixelsOf, placed } from "./times.js";

// In pixels. Text is not measured, since that would lay the page out once for each bar.
const LETTER = 6.1;
const MARGINS = 8;
// Text beside a bar keeps this far from the next bar.
const GAP = 12;
const LEAST_FOR_TEXT = 40;

/** @param {Stacked<Bar>} stacked @param {Frame} frame */
export function drawBar({ bar, lane, clearUntil }, { period, width, open }) {
  const inside = pixelsOf(bar, period, width);
  const beside = pixelsOf({ start: bar.end, end: clearUntil }, period, width) - GAP;
  const isBeside = beside > inside && !(fits(bar.name, inside) && fits(bar.details[0] ?? "", inside));
  const made = element("button", {
    type: "button",
    class: `bar ${bar.look}`,
    tabindex: -1,
    title: bar.label,
    "aria-label": bar.label,
    "data-key": bar.key,
    "data-lane": lane,
    style: `${placed(bar, period)};--lane:${lane}`,
  });
  const room = isBeside ? beside : inside;
  if (room >= LEAST_FOR_TEXT) {
    const choices = bar.details.map((_, index) => bar.details.slice(0, index + 1).join(" · "));
    const detail = choices.findLast((text) => fits(text, room)) ?? choices[0];
    const attributes = isBeside
      ? { class: "caption beside", style: `max-width:${Math.floor(beside)}px` }
      : { class: "caption" };
    made.append(
      element("span", attributes, element("b", {}, bar.name), element("span", { class: "detail" }, detail)),
    );
  }
  made.onclick = () => open(bar);
  return made;
}

/** @param {string} text @param {number} room */
function fits(text, room) {
  return text.length * LETTER + MARGINS <= room;
}

// Draws what is free of one model as a stepped area, with its numbers where they fit.

/** @import { FreeOfModel } from "./api.js" */
/** @import { Span } from "./times.js" */
/** @typedef {Span & { free: number, firm: number }} Step */
import { element, shape } from "./dom.js";
import { percent, pixelsOf, placed, range, spanOf } from "./times.js";
import { number } from "./words.js";

const STEPS_READ_ALOUD = 12;
const DIGIT_WIDTH = 7;

/**
 * The known steps from now on that are in the period. Equal neighbours are joined.
 * @param {FreeOfModel} model @param {Span} period @param {number} knownUntil
 */
export function stepsIn(model, period, knownUntil) {
  /** @type {Step[]} */
  const steps = [];
  const from = Math.max(period.start, Date.now());
  for (const step of model.steps) {
    const span = spanOf(step);
    const start = Math.max(span.start, from);
    const end = Math.min(span.end, period.end, knownUntil);
    const last = steps.at(-1);
    if (start >= end) continue;
    if (last?.end === start && last.free === step.free && last.firm === step.firm) last.end = end;
    else steps.push({ start, end, free: step.free, firm: step.firm });
  }
  return steps;
}

/** @param {Step} step */
export function describe(step) {
  const tentative = step.free > step.firm ? ` (${number(step.firm)} firm)` : "";
  return `${number(step.free)} free${tentative}, ${range(step)}`;
}

/** @param {Step[]} steps @param {number} capacity @param {Span} period @param {number} width In pixels. */
export function drawFree(steps, capacity, period, width) {
  const unknown = { start: steps.at(-1)?.end ?? Math.max(period.start, Date.now()), end: period.end };
  const hasUnknown = unknown.start < unknown.end;
  const spoken = steps.slice(0, STEPS_READ_ALOUD).map(describe);
  if (steps.length > STEPS_READ_ALOUD) spoken.push("more in the view by day");
  if (hasUnknown) spoken.push(`unknown, ${range(unknown)}`);
  const area = (/** @type {"free" | "firm"} */ part) =>
    shape("path", { class: `area-${part}`, d: outline(steps, part, capacity, period) });
  return element(
    "div",
    { class: "curve", role: "img", "aria-label": spoken.join("; ") || "This time has passed" },
    shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, area("free"), area("firm")),
    steps.map((step) => figure(step, period, width)),
    hasUnknown &&
      element(
        "div",
        { class: "unknown", style: placed(unknown, period) },
        pixelsOf(unknown, period, width) > 60 ? "Unknown" : "?",
      ),
  );
}

/** @param {Step[]} steps @param {"free" | "firm"} part @param {number} capacity @param {Span} period */
function outline(steps, part, capacity, period) {
  const x = (/** @type {number} */ time) => percent(time, period).toFixed(3);
  const y = (/** @type {Step} */ step) => (100 - 100 * Math.min(1, step[part] / (capacity || 1))).toFixed(1);
  const first = steps[0];
  return first
    ? `M${x(first.start)} 100${steps.map((step) => `V${y(step)}H${x(step.end)}`).join("")}V100`
    : "";
}

/** @param {Step} step @param {Span} period @param {number} width */
function figure(step, period, width) {
  const room = pixelsOf(step, period, width);
  const [free, firm, rest] = [step.free, step.firm, step.free - step.firm].map(number);
  const texts = step.free > step.firm ? [`${firm} + ${rest} tentative`, `${firm}+${rest}`] : [`${free}`];
  const text = texts.find((each) => each.length * DIGIT_WIDTH + 4 <= room);
  return (
    text &&
    element("span", { class: step.free ? "figure" : "figure none", style: placed(step, period) }, text)
  );
}

// Draws what is around a view: the tabs, the toolbar and the legend.

/** @import { Session } from "./api.js" */
/** @import { Zoom } from "./times.js" */
/**
 * What the user has chosen to look at.
 * @typedef {object} Choice
 * @property {string} team
 * @property {"Calendar" | "Nodes" | "Usage"} view
 * @property {Zoom} zoom
 * @property {number} day The first that the timeline shows.
 * @property {number} usageDays
 */
/** @typedef {(change: Partial<Choice>) => void} Choose */
import { button, element } from "./dom.js";
import { DAYS_IN, forInput, midnight, periodFrom, timeZone, title } from "./times.js";

/** @param {Choice} choice @param {Session} session @param {Choose} choose */
export function drawTabs(choice, session, choose) {
  return /** @type {const} */ (["Calendar", "Nodes", "Usage"])
    .filter((view) => view !== "Nodes" || session.seesNodes)
    .map((view) => button(view, () => choose({ view }), { "aria-current": view === choice.view && "page" }));
}

/** @param {Choice} choice @param {Choose} choose */
export function drawPeriodControls({ view, zoom, day, usageDays }, choose) {
  if (view === "Usage") {
    const lengths = [7, 30, 90].map((days) =>
      toggle(`${days} days`, days === usageDays, () => choose({ usageDays: days })),
    );
    return [element("h2", {}, "Limits and usage"), segments("Period", lengths)];
  }
  const step = (/** @type {number} */ sign) => () => choose({ day: midnight(day, sign * DAYS_IN[zoom]) });
  const steps = [
    button("‹", step(-1), { "aria-label": "Previous", class: "arrow" }),
    button("Today", () => choose({ day: midnight(Date.now()) })),
    button("›", step(1), { "aria-label": "Next", class: "arrow" }),
  ];
  const zooms = /** @type {const} */ (["Day", "Week", "Month"]).map((each) =>
    toggle(each, each === zoom, () => choose({ zoom: each })),
  );
  const heading = element(
    "h2",
    { "aria-live": "polite" },
    element("time", { datetime: forInput(day).slice(0, 10) }, title(periodFrom(day, zoom), zoom)),
  );
  return [
    segments("Dates", steps),
    element("div", { class: "period" }, heading, element("small", {}, timeZone)),
    segments("Zoom", zooms),
  ];
}

/** @param {Choice["view"]} view @param {boolean} mayDrag */
export function drawLegend(view, mayDrag) {
  if (view === "Usage") {
    const keys = { used: "Used by the team", lent: "Lent to others", idle: "Idle" };
    return [swatches(keys), element("p", {}, "Days are counted in UTC.")];
  }
  const bars = {
    "firm own": "Firm",
    "tentative own": "Tentative",
    unconfirmed: "Not confirmed",
    down: "Maintenance",
  };
  const free = { "free-firm": "Free", "free-tentative": "Free if pods leave" };
  const drag = view === "Nodes" ? "Drag over a node to plan maintenance. " : "Drag over free time to book. ";
  return [
    swatches(view === "Nodes" ? bars : { ...bars, ...free }),
    element("p", { id: "timeline-help" }, mayDrag && drag, "Arrow keys move between bookings."),
  ];
}

/** @param {Record<string, string>} meanings By the class that gives the look. */
function swatches(meanings) {
  const items = Object.entries(meanings).map(([look, text]) =>
    element("li", {}, element("i", { class: `swatch ${look}` }), text),
  );
  return element("ul", { "aria-label": "Legend" }, items);
}

/** @param {string} label @param {boolean} isOn @param {() => void} action */
function toggle(label, isOn, action) {
  return button(label, action, { "aria-pressed": String(isOn) });
}

/** @param {string} name @param {HTMLElement[]} buttons */
function segments(name, buttons) {
  return element("div", { class: "segments", role: "group", "aria-label": name, "data-key": name }, buttons);
}

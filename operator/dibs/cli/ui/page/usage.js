// Draws each team's limits, and its use by day and model.

/** @import { Standing } from "./api.js" */
/** @typedef {Standing["days"][number]} Use */
import { element, table } from "./dom.js";
import { DAY } from "./times.js";
import { number, unitOf } from "./words.js";

const PARTS = /** @type {const} */ (["used", "lent", "idle"]);
const AMOUNTS = /** @type {const} */ (["reserved", ...PARTS]);
const HEADINGS = ["Reserved", "Used", "Lent", "Idle"];
const DATE = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short", timeZone: "UTC" });

/** @param {Standing[]} teams @param {number} dayCount */
export function drawUsage(teams, dayCount) {
  const days = Array.from({ length: dayCount }, (_, index) =>
    new Date(Date.now() - (dayCount - 1 - index) * DAY).toISOString().slice(0, 10),
  );
  const dates = datesOf(days);
  const totals = teams.map((team) => [team.namespace, ...amountsOf(team.days)]);
  return element(
    "div",
    { class: "usage", "data-key": "usage" },
    !teams.length && element("p", { class: "empty" }, "No team has limits or usage yet."),
    teams.length > 1 &&
      card(
        "All teams",
        `${unitOf(teams[0]?.resource ?? "")}-hours, ${dates}`,
        table("All teams", ["Team", ...HEADINGS], totals),
      ),
    teams.map((team) => drawTeam(team, days)),
  );
}

/** @param {string} name @param {string} detail @param {HTMLElement} content */
function card(name, detail, content) {
  const heading = element("header", {}, element("h3", {}, name), element("small", {}, detail));
  return element("section", { class: "card", "aria-label": name, "data-key": name }, heading, content);
}

/** @param {Standing} team @param {string[]} days */
function drawTeam(team, days) {
  const unit = `${unitOf(team.resource)}-hours`;
  const limits = team.limits.map(({ name, limit, used }) => [name, limit, used]);
  const models = [
    ...Map.groupBy(
      team.days.filter((use) => use.reserved > 0),
      (use) => use.model,
    ),
  ].sort(([one], [other]) => one.localeCompare(other));
  const highest = team.days.reduce(
    (most, use) => Math.max(most, use.reserved, use.used + use.lent + use.idle),
    0,
  );
  const unnamed = models.length > 1 ? "No known model" : "All models";
  const charts = models.map(([model, uses]) =>
    drawChart(model || unnamed, uses, days, roundUp(highest), unit),
  );
  const rows = team.days.map((use) => [use.day, use.model || unnamed, ...amountsOf([use])]);
  const asTable = table(`${unit} of ${team.namespace}`, ["Day", "Model", ...HEADINGS], rows);
  const left = element(
    "div",
    { class: "limits" },
    element("h4", {}, "Limits"),
    limits.length
      ? table(`Limits of ${team.namespace}`, ["Limit", "Allowed", "In use"], limits)
      : element("p", { class: "quiet" }, "This team has no limits."),
  );
  const right = element(
    "div",
    {},
    element("h4", {}, `${unit} by day, ${datesOf(days)}`),
    charts.length
      ? [
          element("div", { class: "charts" }, charts),
          element("details", {}, element("summary", {}, "Show as a table"), asTable),
        ]
      : element("p", { class: "quiet" }, "Nothing was reserved in these days."),
  );
  return card(
    team.namespace,
    team.queue && `Queue ${team.queue}`,
    element("div", { class: "standing" }, left, right),
  );
}

/** @param {string} model @param {Use[]} uses @param {string[]} days @param {number} top @param {string} unit */
function drawChart(model, uses, days, top, unit) {
  const byDay = new Map(uses.map((use) => [use.day, use]));
  const bars = days.map((day) => {
    const use = byDay.get(day);
    const parts =
      use && PARTS.map((part) => element("i", { class: part, style: `height:${(100 * use[part]) / top}%` }));
    return element("div", { title: `${dateOf(day)}: ${inWords(use ? [use] : [])}` }, parts);
  });
  const scale = [top, top / 2, 0].map((value) => element("span", {}, number(value)));
  const dates = [days[0], days[Math.floor(days.length / 2)], days.at(-1)].map((day) =>
    element("span", {}, day && dateOf(day)),
  );
  return element(
    "figure",
    { "data-key": model },
    element("figcaption", {}, element("b", {}, model), element("small", {}, inWords(uses))),
    element(
      "div",
      { class: "chart", role: "img", "aria-label": `${unit} by day, ${model}: ${inWords(uses)}` },
      element("div", { class: "scale" }, scale),
      element("div", { class: "columns" }, bars),
      element("div", { class: "dates" }, dates),
    ),
  );
}

/** @param {string[]} days */
function datesOf(days) {
  return `${dateOf(days[0] ?? "")} to ${dateOf(days.at(-1) ?? "")} (UTC)`;
}

/** @param {string} day */
function dateOf(day) {
  return DATE.format(Date.parse(day));
}

/** @param {Use[]} uses */
function amountsOf(uses) {
  return AMOUNTS.map((amount) => {
    const hours = uses.reduce((sum, use) => sum + use[amount], 0);
    return number(hours < 10 ? hours : Math.round(hours));
  });
}

/** @param {Use[]} uses */
function inWords(uses) {
  return amountsOf(uses)
    .map((hours, index) => `${hours} ${AMOUNTS[index]}`)
    .join(", ");
}

/** A round number for the top of a chart. @param {number} value */
function roundUp(value) {
  if (value <= 0) return 1;
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

// Draws the timeline: an axis, groups of rows, and a line at the present.

/** @import { Bar, Group, Row } from "./rows.js" */
/** @import { Span, Zoom } from "./times.js" */
/**
 * @typedef {object} Frame
 * @property {Span} period
 * @property {Zoom} zoom
 * @property {number} width Of the time axis, in pixels.
 * @property {number} freeKnownUntil
 * @property {(bar: Bar) => void} open
 * @property {(day: number) => void} showDay
 */
import { drawBar } from "./bars.js";
import { element } from "./dom.js";
import { drawFree, stepsIn } from "./free.js";
import { stack } from "./lanes.js";
import { clock, columns, percent, placed, weekday } from "./times.js";

const NARROWEST_BAR = 8;

/** @param {Group[]} groups @param {Frame} frame */
export function drawTimeline(groups, frame) {
  const sections = groups.map(({ name, rows }) =>
    element(
      "section",
      { "data-key": name, "aria-label": name },
      element("h3", {}, name),
      rows.map((row) => drawRow(row, frame)),
    ),
  );
  return element(
    "section",
    {
      class: "timeline",
      "data-key": "timeline",
      "aria-label": "Timeline",
      "aria-describedby": "timeline-help",
    },
    drawAxis(frame),
    drawGrid(frame),
    sections,
    drawNow(frame),
  );
}

/** @param {Frame} frame */
function drawAxis({ period, zoom, width, showDay }) {
  const all = columns(period, zoom);
  const room = width / all.length;
  const every = Math.ceil((zoom === "Day" ? 44 : 20) / room);
  const now = Date.now();
  const labels = all.map((column, index) => {
    if (index % every) return null;
    const attributes = {
      class: column.start <= now && now < column.end && "current",
      style: placed(column, period),
    };
    if (zoom === "Day") return element("span", attributes, clock(column.start));
    const day = element("b", {}, String(new Date(column.start).getDate()));
    const name = element("small", {}, weekday(column.start).slice(0, room < 30 ? 1 : undefined));
    const label = element("span", { ...attributes, title: "Show this day" }, name, day);
    label.onclick = () => showDay(column.start);
    return label;
  });
  return element(
    "div",
    { class: `axis by-${zoom.toLowerCase()}`, "aria-hidden": "true" },
    element("div", {}, labels),
  );
}

/** @param {Frame} frame */
function drawGrid({ period, zoom }) {
  const cells = columns(period, zoom).map((column) => {
    const isWeekend = zoom !== "Day" && new Date(column.start).getDay() % 6 === 0;
    return element("div", { class: isWeekend && "weekend", style: placed(column, period) });
  });
  return element("div", { class: "layer grid", "data-key": "grid" }, cells);
}

/** @param {Frame} frame */
function drawNow({ period }) {
  const now = Date.now();
  if (now < period.start || now >= period.end) return null;
  const line = element("div", {
    class: "now",
    role: "img",
    "aria-label": "Now",
    style: `left:${percent(now, period)}%`,
  });
  return element("div", { class: "layer", "data-key": "now" }, line);
}

/** @param {Row} row @param {Frame} frame */
function drawRow(row, frame) {
  const { period, width } = frame;
  const pixel = (period.end - period.start) / width;
  const visible = row.bars.filter((bar) => bar.end > period.start && bar.start < period.end);
  const stacked = stack(visible, period, NARROWEST_BAR * pixel);
  const lanes = stacked.reduce((most, { lane }) => Math.max(most, lane + 1), 1);
  const track = element(
    "div",
    { class: row.offer ? "track offered" : "track", "data-row": row.key, style: `--lanes:${lanes}` },
    row.free && drawFree(stepsIn(row.free, period, frame.freeKnownUntil), row.free.capacity, period, width),
    stacked.map((each) => drawBar(each, frame)),
  );
  const name = element(
    "div",
    { class: "row-name" },
    element("b", {}, row.name),
    element("small", {}, row.detail),
    row.notice && element("small", { class: "notice" }, row.notice),
  );
  return element(
    "div",
    { class: "row", role: "group", "aria-label": row.name, "data-key": row.key },
    name,
    track,
  );
}

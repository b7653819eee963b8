// Times in the viewer's zone. Days are counted on the calendar, since one may have 23 or 25 hours.

/** In milliseconds since 1970. @typedef {{ start: number, end: number }} Span */
/** @typedef {keyof typeof DAYS_IN} Zoom */

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const DAYS_IN = { Day: 1, Week: 7, Month: 30 };
export const timeZone = new Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @param {Intl.DateTimeFormatOptions} options */
const format = (options) => new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
const CLOCK = format({ hour: "2-digit", minute: "2-digit" });
const DATE = format({ weekday: "short", day: "numeric", month: "short" });
const DATE_AND_YEAR = format({ weekday: "short", day: "numeric", month: "short", year: "numeric" });
const DATES = format({ day: "numeric", month: "short", year: "numeric" });
const WEEKDAY = format({ weekday: "short" });

/** The midnight that is `days` after the one before `time`. @param {number} time */
export function midnight(time, days = 0) {
  const date = new Date(time);
  return new Date(date.getFullYear(), date.getMonth(), date.getDate() + days).getTime();
}

/** @param {number} time @param {Zoom} zoom @returns {Span} */
export function periodFrom(time, zoom) {
  return { start: midnight(time), end: midnight(time, DAYS_IN[zoom]) };
}

/** @param {{ start: string, end: string }} window @returns {Span} */
export function spanOf(window) {
  return { start: Date.parse(window.start), end: Date.parse(window.end) };
}

/** @param {number} time */
export function instant(time) {
  return new Date(time).toISOString().replace(/\.\d+Z$/, "Z");
}

/** Where a time is in a period, from 0 to 100. @param {number} time @param {Span} period */
export function percent(time, period) {
  return Math.min(100, Math.max(0, (100 * (time - period.start)) / (period.end - period.start)));
}

/** How wide a span is on an axis of `width` pixels. @param {Span} span @param {Span} period @param {number} width */
export function pixelsOf(span, period, width) {
  return (width * (percent(span.end, period) - percent(span.start, period))) / 100;
}

/** The style that puts an element over a span. @param {Span} span @param {Span} period */
export function placed(span, period) {
  const left = percent(span.start, period);
  return `left:${left.toFixed(3)}%;width:${(percent(span.end, period) - left).toFixed(3)}%`;
}

/** The hours of a day, or the days of a longer period. @param {Span} period @param {Zoom} zoom */
export function columns(period, zoom) {
  /** @type {Span[]} */
  const found = [];
  for (let start = period.start; start < period.end; ) {
    const end = Math.min(period.end, zoom === "Day" ? start + HOUR : midnight(start, 1));
    found.push({ start, end });
    start = end;
  }
  return found;
}

/** The quarter of an hour, the hour or the day that a drag takes whole. @param {number} time @param {Zoom} zoom */
export function slotAt(time, zoom) {
  if (zoom === "Month") return periodFrom(time, "Day");
  const step = zoom === "Day" ? 15 * MINUTE : HOUR;
  const start = time - (wallClock(time) % step);
  return { start, end: start + step };
}

/** @param {number} time */
export function clock(time) {
  return CLOCK.format(time);
}

/** @param {number} time */
export function weekday(time) {
  return WEEKDAY.format(time);
}

/** @param {number} time */
export function moment(time) {
  const isNear = Math.abs(time - Date.now()) < 180 * DAY;
  return `${(isNear ? DATE : DATE_AND_YEAR).format(time)}, ${clock(time)}`;
}

/** @param {Span} span */
export function range({ start, end }) {
  return `${moment(start)} to ${midnight(start) === midnight(end) ? clock(end) : moment(end)}`;
}

/** @param {Span} period @param {Zoom} zoom */
export function title(period, zoom) {
  return zoom === "Day"
    ? DATE_AND_YEAR.format(period.start)
    : DATES.formatRange(period.start, period.end - 1);
}

/** As the commands take it, such as "1d 12h". @param {Span} span */
export function lengthOf({ start, end }) {
  const minutes = Math.max(1, Math.round((end - start) / MINUTE));
  const parts = [`${Math.floor(minutes / 1440)}d`, `${Math.floor(minutes / 60) % 24}h`, `${minutes % 60}m`];
  return parts.filter((part) => !part.startsWith("0")).join(" ");
}

/** As a datetime-local input holds it. @param {number} time */
export function forInput(time) {
  return new Date(wallClock(time)).toISOString().slice(0, 16);
}

/** @param {number} time */
function wallClock(time) {
  return time - new Date(time).getTimezoneOffset() * MINUTE;
}

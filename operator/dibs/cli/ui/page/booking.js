// The panel of one booking: how it stands, and what it runs.

/** @import { BookedWindow, BookingDetail, Calendar } from "./api.js" */
/** @import { Span } from "./times.js" */
import { drawSnippets } from "./answers.js";
import { element, facts, table, update } from "./dom.js";
import { Edits } from "./edits.js";
import { Reading } from "./live.js";
import { openPanel } from "./panel.js";
import { call } from "./server.js";
import { instant, lengthOf, MINUTE, range, spanOf, timeZone } from "./times.js";
import { drawWhy } from "./why.js";
import { count, number, STATES, sentence, unitOf } from "./words.js";

/**
 * @param {BookedWindow} window
 * @param {string} unit
 * @param {Calendar["may"] | null} known What the user may do in the booking's namespace, if that is known.
 * @param {() => void} changed
 */
export function openBooking(window, unit, known, changed) {
  if (!window.readable || window.kind !== "Booking") {
    openSlot(window, unit);
    return;
  }
  const { namespace, name } = window;
  const summary = element("div", { class: "stack" }, loading());
  const details = element("div", { class: "stack" });
  const edits = new Edits(changed, () => reading.forget());
  let may = known;
  const read = async () => {
    const period = { from: instant(Date.now()), to: instant(Date.now() + MINUTE) };
    may ??= (await call("GET api/calendar", { namespace, ...period })).may;
    return call("GET api/booking", { namespace, name, timeZone });
  };
  const reading = new Reading(read, () => {
    const isGone = reading.failure?.status === 404;
    const booking = isGone ? null : reading.value;
    const trouble = isGone ? "This booking no longer exists." : reading.failure?.message;
    const shown = booking && windowOf(booking, spanOf(window));
    update(summary, [
      trouble && element("p", { class: isGone ? "quiet" : "note bad" }, sentence(trouble)),
      !booking && !trouble && loading(),
      ...(booking ? drawSummary(booking, shown) : []),
    ]);
    edits.offer(booking, shown, may);
    update(details, booking ? drawDetails(booking) : []);
  });
  openPanel(name, [summary, edits.element, details], reading);
}

function loading() {
  return element("p", { class: "quiet" }, "Loading…");
}

/**
 * The server tells of the present or next window, and the user may have chosen another of the same length.
 * @param {BookingDetail} booking @param {Span} chosen
 */
function windowOf(booking, chosen) {
  const next = booking.window && spanOf(booking.window);
  if (!booking.recurs) return next;
  if (!next || chosen.start < next.start) return chosen;
  return { start: chosen.start, end: chosen.start + next.end - next.start };
}

/** @param {BookedWindow} window @param {string} unit */
function openSlot(window, unit) {
  const list = facts([
    ["Held by", window.namespace || window.name],
    ["When", range(spanOf(window))],
    ["Amount", count(window.amount, unit)],
    ["Model", window.model],
    ["State", badge(window.state)],
  ]);
  const note =
    window.kind === "Booking"
      ? "This slot is another team's. Ask them if you would like to swap."
      : "This is a ReservationSet, which an administrator manages with kubectl.";
  openPanel(window.name || `A slot of ${window.namespace}`, [list, element("p", { class: "quiet" }, note)]);
}

/** @param {BookingDetail["state"]} state */
function badge(state) {
  return element("span", { class: `badge ${state}` }, STATES[state]);
}

/** @param {BookingDetail} booking @param {Span | null} window */
function drawSummary(booking, window) {
  return [
    facts([
      ["State", badge(booking.state)],
      ["Team", booking.namespace],
      ["When", window && range(window)],
      ["Length", window && lengthOf(window)],
      ["Repeats", booking.repeats],
      ["Amount", count(booking.amounts.booked, unitOf(booking.resource))],
      ["Model", booking.model || "Any"],
    ]),
    ...booking.notices.map((notice) => element("p", { class: "note unsure" }, notice)),
  ];
}

/** @param {BookingDetail} booking */
function drawDetails({ amounts, pods, why, forPods, manifest }) {
  const tiles = Object.entries({ Used: amounts.used, Lent: amounts.lent, Idle: amounts.idle }).map(
    ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, number(value))),
  );
  const rows = pods.map((pod) => [
    element("span", {}, pod.name, pod.notice && element("small", { class: "notice" }, pod.notice)),
    pod.node || "None yet",
    pod.phase,
  ]);
  return [
    section("Use now", element("dl", { class: "tiles" }, tiles)),
    section(
      "Pods",
      rows.length
        ? table("Pods", ["Pod", "Node", "Phase"], rows)
        : element("p", { class: "quiet" }, "No pod has joined."),
    ),
    why.length > 0 && section("Why", drawWhy(why)),
    ...drawSnippets(forPods, manifest),
  ];
}

/** @param {string} title @param {HTMLElement} content */
function section(title, content) {
  return element("section", { "aria-label": title, "data-key": title }, element("h3", {}, title), content);
}

// Decides which rows the timeline has, by team or by node, and what their bars say.

/** @import { BookedWindow, Calendar, Downtime, FreeOfModel, NodeCalendar } from "./api.js" */
/** @import { Span } from "./times.js" */
import { range, spanOf } from "./times.js";
import { count, extentOf, number, STATES, unitOf } from "./words.js";

/**
 * @typedef {object} Bar
 * @property {string} key
 * @property {number} start
 * @property {number} end
 * @property {string} look
 * @property {string} name
 * @property {string[]} details The most important first.
 * @property {string} label
 * @property {BookedWindow | Downtime} subject
 */
/** What a drag over a row asks for. @typedef {{ model: string } | { nodes: string[] }} Offer */
/**
 * @typedef {object} Row
 * @property {string} key
 * @property {string} name
 * @property {string} detail
 * @property {string} [notice]
 * @property {Bar[]} bars
 * @property {FreeOfModel} [free]
 * @property {Offer | null} offer
 */
/** @typedef {{ name: string, rows: Row[] }} Group */

/** @param {Calendar} calendar @param {string} team @param {boolean} mayMaintain @returns {Group[]} */
export function byTeam(calendar, team, mayMaintain) {
  const unit = unitOf(calendar.resource);
  const teams = Map.groupBy(calendar.windows, (window) => window.namespace);
  const others = [...teams.keys()].filter((name) => name !== team).sort();
  /** @type {Row[]} */
  const rows = [...(team ? [team] : []), ...others].map((name) => ({
    key: `team ${name}`,
    name: name || "Cluster",
    detail: name === team ? "Your team" : "",
    bars: (teams.get(name) ?? []).map((window) => windowBar(window, unit, name === team)),
    offer: calendar.may.book && name === team ? { model: "" } : null,
  }));
  if (calendar.maintenance.length) {
    const bars = calendar.maintenance.map((downtime) => downtimeBar(downtime, unit));
    rows.unshift({
      key: "down",
      name: "Maintenance",
      detail: "",
      bars,
      offer: mayMaintain ? { nodes: [] } : null,
    });
  }
  return [
    { name: `Free ${unit}s`, rows: freeRows(calendar) },
    { name: "Bookings", rows },
  ];
}

/**
 * @param {NodeCalendar} calendar @param {string} resource @param {string} team @param {boolean} mayMaintain
 * @returns {Group[]}
 */
export function byNode(calendar, resource, team, mayMaintain) {
  const unit = unitOf(resource);
  const order = new Intl.Collator(undefined, { numeric: true });
  const nodes = calendar.nodes.toSorted(
    (one, other) =>
      Number(!one.model) - Number(!other.model) ||
      order.compare(one.model, other.model) ||
      order.compare(one.name, other.name),
  );
  return [...Map.groupBy(nodes, (node) => node.model)].map(([model, ofModel]) => ({
    name: model || "No known model",
    rows: ofModel.map((node) => ({
      key: `node ${node.name}`,
      name: node.name,
      detail: count(node.capacity, unit),
      notice: node.unbooked ? `Pods outside bookings take ${number(node.unbooked)} now` : "",
      bars: [
        ...node.maintenance.map((downtime) => downtimeBar(downtime, unit)),
        ...node.windows.map((window) => {
          const bar = windowBar(window, unit, window.namespace === team);
          return { ...bar, details: [count(window.amount, unit), window.namespace].filter(Boolean) };
        }),
      ],
      offer: mayMaintain ? { nodes: [node.name] } : null,
    })),
  }));
}

/** @param {Calendar} calendar @returns {Row[]} */
function freeRows({ free, may }) {
  if (!free.length) {
    const unknown = { model: "", capacity: 0, steps: [] };
    return [
      {
        key: "free ",
        name: "Any model",
        detail: "",
        bars: [],
        free: unknown,
        offer: may.book ? unknown : null,
      },
    ];
  }
  // A sum over models misleads, so it is shown only if the models leave some of the cluster out.
  const [whole, ...models] = free;
  const areComplete =
    models.length && models.reduce((sum, each) => sum + each.capacity, 0) === whole?.capacity;
  return (areComplete ? models : free).map((each) => ({
    key: `free ${each.model}`,
    name: each.model || "Any model",
    detail: `${number(each.capacity)} in all`,
    bars: [],
    free: each,
    offer: may.book ? { model: each.model } : null,
  }));
}

/** @param {BookedWindow} window @param {string} unit @param {boolean} isOwn @returns {Bar} */
function windowBar(window, unit, isOwn) {
  const span = spanOf(window);
  const amount = count(window.amount, unit);
  const words = [
    window.name,
    window.namespace,
    amount,
    window.model,
    STATES[window.state].toLowerCase(),
    range(span),
  ];
  return {
    ...span,
    key: window.recurs || !window.uid ? `${window.uid} ${window.start}` : window.uid,
    look: `${window.state} ${isOwn ? "own" : "other"}`,
    name: window.name || window.namespace,
    details: [amount, window.model, window.recurs ? "repeats" : ""].filter(Boolean),
    label: [...words, window.recurs && "repeats"].filter(Boolean).join(", "),
    subject: window,
  };
}

/** @param {Downtime} downtime @param {string} unit @returns {Bar} */
function downtimeBar(downtime, unit) {
  const span = spanOf(downtime);
  const name = downtime.name || "Maintenance";
  const detail = extentOf(downtime, unit);
  const label = [downtime.name, "maintenance", detail, range(span)].filter(Boolean).join(", ");
  return {
    ...span,
    key: `${downtime.uid} ${downtime.start}`,
    look: "down",
    name,
    details: [detail],
    label,
    subject: downtime,
  };
}

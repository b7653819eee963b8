// The page's words for amounts and states.

/** @import { Downtime } from "./api.js" */

const NUMBER = new Intl.NumberFormat(undefined, { maximumFractionDigits: 2 });

export const STATES = { firm: "Firm", tentative: "Tentative", unconfirmed: "Not confirmed", ended: "Ended" };

/** @param {number} value */
export function number(value) {
  return NUMBER.format(value);
}

/** @param {number} value @param {string} noun */
export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** What one of a resource is called. @param {string} resource */
export function unitOf(resource) {
  if (resource === "cpu") return "CPU";
  return /gpu/i.test(resource) ? "GPU" : "device";
}

/**
 * A team learns only how much is down, and not which nodes.
 * @param {Downtime} downtime @param {string} unit
 */
export function extentOf({ amount, nodeCount }, unit) {
  return amount ? count(amount, unit) : count(nodeCount, "node");
}

/** The server's messages begin as those of a command do. @param {string} message */
export function sentence(message) {
  const text = message.replace(/^[a-z]+(?=[ ,])/, (word) => word.charAt(0).toUpperCase() + word.slice(1));
  return /[.?!]$/.test(text) ? text : `${text}.`;
}

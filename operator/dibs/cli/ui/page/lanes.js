// Stacks a row's bars so that none covers another.

/** @import { Span } from "./times.js" */
/**
 * `clearUntil` is the start of the next bar in the lane, or else the end of the period.
 * @template Bar
 * @typedef {{ bar: Bar, lane: number, clearUntil: number }} Stacked
 */

/**
 * @template {Span} Bar
 * @param {Bar[]} bars
 * @param {Span} period
 * @param {number} shortest The time that even the shortest bar covers on the screen.
 * @returns {Stacked<Bar>[]} In the order of their starts.
 */
export function stack(bars, period, shortest) {
  /** @type {{ end: number, last: Stacked<Bar> }[]} */
  const lanes = [];
  return bars
    .toSorted((one, other) => one.start - other.start || other.end - one.end)
    .map((bar) => {
      const start = Math.max(bar.start, period.start);
      const free = lanes.findIndex(({ end }) => end <= start);
      const stacked = { bar, lane: free < 0 ? lanes.length : free, clearUntil: period.end };
      const before = lanes[free]?.last;
      if (before) before.clearUntil = start;
      lanes[stacked.lane] = { end: Math.max(bar.end, start + shortest), last: stacked };
      return stacked;
    });
}

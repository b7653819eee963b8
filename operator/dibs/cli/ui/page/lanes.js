// Stacks a row's bars so that none covers another.

/** @import { Span } from "./times.js" */

/**
 * @template {Span} Bar
 * @param {Bar[]} bars
 * @param {Span} period
 * @param {number} shortest The time that even the shortest bar covers on the screen.
 * @returns {{ bar: Bar, lane: number }[]} In the order of their starts.
 */
export function stack(bars, period, shortest) {
  /** @type {number[]} */
  const ends = [];
  return bars
    .toSorted((one, other) => one.start - other.start || other.end - one.end)
    .map((bar) => {
      const start = Math.max(bar.start, period.start);
      const free = ends.findIndex((end) => end <= start);
      const lane = free < 0 ? ends.length : free;
      ends[lane] = Math.max(bar.end, start + shortest);
      return { bar, lane };
    });
}

// Keeps what is shown current: follows the stream of changes, and tries again after a failure.

/** @import { Failure } from "./server.js" */
import { asFailure, readChanges } from "./server.js";

const RETRY = 2000;
const LEAST_GAP = 300;

/** @param {number} milliseconds */
export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * Follows a team's changes until `stop`.
 * @param {string} namespace
 * @param {AbortSignal} stop
 * @param {() => void} changed
 * @param {(failure: Failure | null) => void} report
 */
export async function follow(namespace, stop, changed, report) {
  while (!stop.aborted) {
    try {
      await readChanges(namespace, stop, (hasChanged) => {
        report(null);
        if (hasChanged) changed();
      });
    } catch (error) {
      if (stop.aborted) return;
      report(asFailure(error));
      // A stream cannot tell an expired login from a lost cluster, and a call can.
      changed();
    }
    await pause(RETRY);
  }
}

/**
 * Something that is read from the server again and again. A burst of changes becomes one more read, a late reply
 * to an earlier question is dropped, and the last good value outlives a failure.
 * @template Value
 */
export class Reading {
  /** @type {Value | null} */
  value = null;
  /** @type {Failure | null} */
  failure = null;
  readAt = 0;
  #read;
  #show;
  #isBusy = false;
  #isDue = false;
  #isStopped = false;
  #isOutdated = false;

  /** @param {() => Promise<Value>} read @param {() => void} show */
  constructor(read, show) {
    this.#read = read;
    this.#show = show;
    this.refresh();
  }

  refresh() {
    this.#isDue = true;
    if (!this.#isBusy) void this.#work();
  }

  /** Drops the value, and the reply that may be on its way, as both are from before a change. */
  forget() {
    this.value = null;
    this.#isOutdated = true;
    if (!this.#isStopped) this.#show();
    this.refresh();
  }

  stop() {
    this.#isStopped = true;
  }

  async #work() {
    this.#isBusy = true;
    try {
      while (this.#isDue && !this.#isStopped) await this.#readOnce();
    } finally {
      this.#isBusy = false;
    }
  }

  async #readOnce() {
    const began = performance.now();
    this.#isDue = this.#isOutdated = false;
    try {
      const value = await this.#read();
      if (this.#isOutdated) return;
      this.value = value;
      this.failure = null;
      this.readAt = Date.now();
    } catch (error) {
      this.failure = asFailure(error);
      this.#isDue ||= this.failure.status !== 404;
    }
    if (this.#isStopped) return;
    this.#show();
    // On a cluster that never rests, reading and drawing take half of the time at most.
    await pause(this.failure ? RETRY : Math.max(LEAST_GAP, performance.now() - began));
  }
}

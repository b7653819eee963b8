// Calls the page's server, and turns every way in which that can fail into one kind of error.

/** @import { Calls, Change, Refusal } from "./api.js" */

const LONGEST_CALL = 90_000;
const LONGEST_SILENCE = 25_000;

export class Failure extends Error {
  /** @param {string} message @param {number} status 0 if no reply came. @param {string} [field] */
  constructor(message, status, field) {
    super(message);
    this.status = status;
    this.field = field;
  }
}

/** @param {unknown} error */
export function asFailure(error) {
  return error instanceof Failure ? error : new Failure(String(error), 500);
}

/** Moves the launch token out of the address, where it would be bookmarked or shared. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname + location.search);
}

/**
 * @template {keyof Calls} Name
 * @param {Name} name
 * @param {Calls[Name][0]} input
 * @returns {Promise<Calls[Name][1]>}
 */
export async function call(name, input) {
  const [method, path = ""] = name.split(" ");
  const signal = AbortSignal.timeout(LONGEST_CALL);
  const reply = await (method === "GET"
    ? send(withQuery(path, input), { signal })
    : send(path, { signal, method: "POST", body: JSON.stringify(input) }));
  return reply.json().catch(noAnswer);
}

/**
 * Tells `heard` of each line of the stream of changes, until the stream ends.
 * @param {string} namespace @param {AbortSignal} stop @param {(changed: boolean) => void} heard
 */
export async function readChanges(namespace, stop, heard) {
  const silence = new AbortController();
  const watch = () => setTimeout(() => silence.abort(), LONGEST_SILENCE);
  let timer = watch();
  try {
    const signal = AbortSignal.any([stop, silence.signal]);
    const reply = await send(withQuery("api/changes", { namespace }), { signal });
    for await (const line of linesOf(reply)) {
      clearTimeout(timer);
      timer = watch();
      /** @type {Change} */
      const change = JSON.parse(line);
      if ("error" in change) throw new Failure(change.error, 502);
      heard(change.changed);
    }
  } finally {
    clearTimeout(timer);
    silence.abort();
  }
}

/** @param {Response} reply */
async function* linesOf(reply) {
  const reader = reply.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  while (reader) {
    const { done, value } = await reader.read().catch(noAnswer);
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    yield* lines.filter(Boolean);
  }
}

/** @param {string} path @param {object} input */
function withQuery(path, input) {
  const query = new URLSearchParams(Object.entries(input).map(([key, value]) => [key, String(value)]));
  return query.size ? `${path}?${query}` : path;
}

/** @param {string} address @param {RequestInit} options */
async function send(address, options) {
  const headers = new Headers({ "X-Dibs-Token": sessionStorage.getItem("token") ?? "" });
  if (options.body) headers.set("Content-Type", "application/json");
  const reply = await fetch(address, { ...options, headers, cache: "no-store", redirect: "manual" }).catch(
    noAnswer,
  );
  if (reply.ok) return reply;
  /** @type {Partial<Refusal> | null} */
  const refusal = await reply.json().catch(() => null);
  if (typeof refusal?.error === "string") throw new Failure(refusal.error, reply.status, refusal.field);
  // The reply is not the server's, but that of a login proxy before it.
  if (reply.type === "opaqueredirect" || reply.status === 401 || reply.status === 403) {
    throw new Failure("Reload the page to log in again.", 401);
  }
  throw new Failure(`The server answered with HTTP ${reply.status}.`, reply.status);
}

/** @returns {never} */
function noAnswer() {
  const local = sessionStorage.getItem("token");
  throw new Failure(`The server does not answer.${local ? " Is kubectl dibs ui still running?" : ""}`, 0);
}

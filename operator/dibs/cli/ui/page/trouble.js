// Says why the page is not current.

/** @import { Failure } from "./server.js" */
import { button, byId, element, update } from "./dom.js";
import { clock } from "./times.js";
import { sentence } from "./words.js";

/** @param {Failure | null} failure @param {number} readAt When what is still shown was read, or 0. */
export function showTrouble(failure, readAt) {
  document.body.classList.toggle("stale", Boolean(failure));
  update(byId("trouble", HTMLElement), [failure && draw(failure, readAt)]);
}

/** @param {Failure} failure @param {number} readAt */
function draw({ status, message }, readAt) {
  const [heading, advice] = explain(status);
  const age = readAt ? ` What you see is from ${clock(readAt)}.` : "";
  return element(
    "div",
    { class: "trouble", role: "alert" },
    element("p", {}, element("b", {}, heading), ` ${sentence(message)} ${advice}${age}`),
    status === 401 && button("Reload", () => location.reload(), { class: "small" }),
  );
}

/** @param {number} status @returns {[string, string]} */
function explain(status) {
  if (status === 401)
    return ["Your login has expired or is not valid.", "The page goes on once it is renewed."];
  if (status === 0 || status >= 502) return ["The connection is lost.", "Trying again."];
  if (status === 400 || status === 403)
    return ["This cannot be shown.", "If the team is not yours, type your namespace under Team."];
  return ["Something went wrong.", "Trying again."];
}

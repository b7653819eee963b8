// Lays out the words of `dibs why`, which come as the command prints them.

import { element, facts } from "./dom.js";

const LABELLED = /^([^:]+): {2,}(.*)$/;

/** Its first paragraph has the verdict. The rest has tables, which need their columns. @param {string[]} lines */
export function drawWhy(lines) {
  const end = lines.includes("") ? lines.indexOf("") : lines.length;
  const rest = lines.slice(end + 1).join("\n");
  return element(
    "div",
    { class: "why" },
    facts(lines.slice(0, end).map(asPair)),
    rest &&
      element(
        "details",
        {},
        element("summary", {}, "Members and events"),
        element("pre", { tabindex: 0 }, rest),
      ),
  );
}

/** @param {string} line @returns {[string, string]} */
function asPair(line) {
  const [, label = "", text = line.trim()] = LABELLED.exec(line) ?? [];
  return [label, text];
}

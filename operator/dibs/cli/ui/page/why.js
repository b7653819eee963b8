// Lays out the words of `dibs why`, which come as the command prints them.

import { element, facts } from "./dom.js";

const LABELLED = /^([^:]+): {2,}(.*)$/;
const TIME = /(\w{3} \d{4}-\d\d-\d\d [\d:]+)/;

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

/** @param {string} line @returns {[string, HTMLElement | null]} */
function asPair(line) {
  const [, label = "", text = line.trim()] = LABELLED.exec(line) ?? [];
  const parts = text
    .split(TIME)
    .map((part, index) => (index % 2 ? element("span", { class: "whole" }, part) : part));
  return [label, text ? element("span", {}, parts) : null];
}

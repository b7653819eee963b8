// Builds elements, and updates them in place. Text is only ever added as text.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {(Child | Child[])[]} children
 */
export function element(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children.flat());
}

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {Child[]} children */
export function shape(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} label @param {() => unknown} action @param {Attributes} [attributes] */
export function button(label, action, attributes = {}) {
  const made = element("button", { type: "button", "data-key": label, ...attributes }, label);
  made.onclick = () => void action();
  return made;
}

/** @param {string} caption @param {string[]} headings @param {Child[][]} rows The first cell names its row. */
export function table(caption, headings, rows) {
  const head = element(
    "tr",
    {},
    headings.map((text) => element("th", { scope: "col" }, text)),
  );
  const body = rows.map(([name, ...cells]) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, name),
      cells.map((cell) => element("td", {}, cell)),
    ),
  );
  return element("table", { "aria-label": caption }, element("thead", {}, head), element("tbody", {}, body));
}

/** @param {[string, Child][]} pairs Those with no value are left out. */
export function facts(pairs) {
  const items = pairs.flatMap(([name, value]) =>
    value ? [element("dt", {}, name), element("dd", {}, value)] : [],
  );
  return element("dl", { class: "facts" }, items);
}

/** @template {HTMLElement} Kind @param {string} id @param {new () => Kind} kind */
export function byId(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`The page has no ${kind.name} with the id ${id}`);
  return found;
}

/** The nearest element at or around an event's target that matches. @param {Event} event @param {string} selector */
export function around(event, selector) {
  const found = event.target instanceof Element ? event.target.closest(selector) : null;
  return found instanceof HTMLElement ? found : null;
}

/**
 * Gives `parent` these children. Those that it has already are changed in place, so that focus, scrolling, selected
 * text and a click that has begun all last. Children are matched by `data-key`, or else by their kind and order.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, children) {
  const focused = document.activeElement;
  reconcile(parent, children.flatMap(asNodes));
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    // An element loses the focus when it is moved or removed.
    const heir = focused.isConnected ? focused : parent.closest("[tabindex], dialog");
    if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
  }
}

/** @template {HTMLElement | SVGElement} Made @param {Made} made @param {Attributes} attributes @param {Child[]} children */
function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) setAttribute(made, name, value === true ? "" : String(value));
  }
  for (const child of children) if (child) made.append(child);
  return made;
}

/** @param {HTMLElement | SVGElement} target @param {string} name @param {string} value */
function setAttribute(target, name, value) {
  // The content policy refuses a style that is set as an attribute.
  if (name === "style") target.style.cssText = value;
  else target.setAttribute(name, value);
}

/** @param {Child} child @returns {Node[]} */
function asNodes(child) {
  if (!child) return [];
  return [typeof child === "string" ? document.createTextNode(child) : child];
}

/** @param {Node[]} nodes */
function keyed(nodes) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  return new Map(
    nodes.map((node) => {
      const kind = `${node.nodeName} ${node instanceof Element ? (node.getAttribute("data-key") ?? "") : ""}`;
      const count = (counts.get(kind) ?? 0) + 1;
      counts.set(kind, count);
      return [`${kind} ${count}`, node];
    }),
  );
}

/** @param {Element} parent @param {Node[]} children */
function reconcile(parent, children) {
  const present = keyed([...parent.childNodes]);
  const wanted = keyed(children);
  for (const [key, node] of present) if (!wanted.has(key)) parent.removeChild(node);
  let next = parent.firstChild;
  for (const [key, node] of wanted) {
    const kept = present.get(key);
    if (kept) patch(kept, node);
    if (kept && kept === next) next = kept.nextSibling;
    else parent.insertBefore(kept ?? node, next);
  }
}

/** @param {Node} kept @param {Node} wanted */
function patch(kept, wanted) {
  if (!(isElement(kept) && isElement(wanted))) {
    if (kept.nodeValue !== wanted.nodeValue) kept.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of kept.getAttributeNames()) {
    // The user opens and closes a <details>.
    if (name !== "open" && !wanted.hasAttribute(name)) kept.removeAttribute(name);
  }
  for (const name of wanted.getAttributeNames()) {
    const value = wanted.getAttribute(name) ?? "";
    if (kept.getAttribute(name) !== value) setAttribute(kept, name, value);
  }
  kept.onclick = wanted.onclick;
  kept.onchange = wanted.onchange;
  reconcile(kept, [...wanted.childNodes]);
}

/** @param {Node} node */
function isElement(node) {
  return node instanceof HTMLElement || node instanceof SVGElement;
}

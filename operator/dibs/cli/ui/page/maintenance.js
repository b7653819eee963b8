// Plans maintenance after a preview of whom it affects, and cancels it.

/** @import { Downtime, MaintenanceOutcome, MaintenanceRequest } from "./api.js" */
/** @import { Span } from "./times.js" */
import { announce, outcome } from "./answers.js";
import { button, element, facts } from "./dom.js";
import {
  asName,
  attempt,
  field,
  form,
  freshName,
  option,
  StartField,
  submitButton,
  textInput,
} from "./forms.js";
import { closePanel, isConfirmed, openPanel } from "./panel.js";
import { call } from "./server.js";
import { instant, lengthOf, MINUTE, range, spanOf } from "./times.js";
import { count, extentOf } from "./words.js";

/** @param {(start: number) => void} planned @param {Span & { nodes: string[] }} [chosen] */
export function openMaintenanceForm(planned, chosen) {
  const nodes = textInput("nodes", { value: chosen?.nodes.join(", ") });
  const start = new StartField("Start", chosen?.start);
  const length = textInput("length", { value: chosen ? lengthOf(chosen) : "4h" });
  const name = textInput("name", { placeholder: freshName("maintenance") });
  const result = element("div", { class: "stack" });
  const fields = [
    field("Nodes", nodes, "Their names, with commas or spaces between"),
    nodePicker(nodes),
    element("div", { class: "pair wide-first" }, start.element, field("Length", length, "As 8h or 2d")),
    field("Name", name),
  ];
  /** @returns {MaintenanceRequest} */
  const typed = () => ({
    name: asName(name.value) || name.placeholder,
    nodes: namesIn(nodes.value),
    start: start.read(),
    length: length.value,
    dryRun: true,
  });
  /** @param {MaintenanceRequest} request */
  const plan = async (request) => {
    const done = await call("POST api/maintenance", { ...request, dryRun: false });
    made.remove();
    const note = outcome("good", "Planned", `Maintenance ${done.name} is in the calendar.`);
    announce(result, note, ...drawAffected(done), button("Done", closePanel));
    planned(Date.parse(request.start));
  };
  const made = form([...fields, submitButton("Preview")], async () => {
    result.replaceChildren();
    const request = typed();
    const preview = await call("POST api/maintenance", request);
    const confirm = button("Confirm maintenance", () => attempt(made, () => plan(request)), {
      class: "primary",
    });
    announce(result, drawVerdict(preview), ...drawAffected(preview), confirm);
  });
  // A preview is true only of what was typed when it was made.
  made.oninput = () => result.replaceChildren();
  openPanel("Plan maintenance", [made, result]);
  nodes.focus();
}

/** @param {Downtime} downtime @param {string} unit @param {boolean} mayMaintain @param {() => void} changed */
export function openDowntime(downtime, unit, mayMaintain, changed) {
  const { name, uid } = downtime;
  const actions = element("div", { class: "stack" });
  const cancel = async () => {
    if (
      !(await isConfirmed(
        `Cancel ${name}?`,
        "Its nodes can then be booked for that time.",
        "Cancel maintenance",
      ))
    )
      return;
    await attempt(actions, async () => {
      const { message } = await call("POST api/cancel-maintenance", { name, uid });
      announce(actions, outcome("good", "Cancelled", message));
      changed();
    });
  };
  if (mayMaintain && uid) actions.append(button("Cancel maintenance", cancel, { class: "danger" }));
  const list = facts([
    ["When", range(spanOf(downtime))],
    ["Down", extentOf(downtime, unit)],
    ["Nodes", downtime.nodes.join(", ")],
  ]);
  openPanel(name ? `Maintenance ${name}` : "Maintenance", [list, actions]);
}

/** @param {string} text */
function namesIn(text) {
  return [
    ...new Set(
      asName(text)
        .split(/[\s,]+/)
        .filter(Boolean),
    ),
  ];
}

/** A list that adds to what is typed. It stays hidden if the nodes cannot be read. @param {HTMLInputElement} nodes */
function nodePicker(nodes) {
  const picker = element("select", { "aria-label": "Node to add" });
  const add = button("Add", () => {
    nodes.value = namesIn(`${nodes.value} ${picker.value}`).join(", ");
    nodes.dispatchEvent(new Event("input", { bubbles: true }));
  });
  const made = element("div", { class: "picker", hidden: true }, picker, add);
  call("GET api/nodes", { from: instant(Date.now()), to: instant(Date.now() + MINUTE) }).then(
    (found) => {
      for (const { name, model } of found.nodes)
        picker.append(option(name, model ? `${name} (${model})` : name));
      made.hidden = !found.nodes.length;
    },
    () => made.remove(),
  );
  return made;
}

/** @param {MaintenanceOutcome} preview */
function drawVerdict({ affected }) {
  const displaced = affected.filter((each) => each.outcome === "displaced").length;
  const moves = affected.length - displaced;
  const tentative = affected.filter((each) => each.outcome === "tentative").length;
  const harms = [
    ...(displaced ? [`displace ${count(displaced, "booking")}`] : []),
    ...(tentative ? [`leave ${count(tentative, "booking")} tentative`] : []),
  ];
  const heading = `This would ${harms.join(" and ") || "displace nobody"}`;
  const moving = moves ? `${moves} would move to other nodes. ` : "";
  return outcome(harms.length ? "unsure" : "good", heading, `${moving}Nothing is planned until you confirm.`);
}

/** @param {MaintenanceOutcome} result */
function drawAffected({ affected, warnings }) {
  const items = affected.map(({ namespace, name, outcome: fate, message }) =>
    element(
      "li",
      {},
      element("b", {}, namespace ? `${namespace}/${name}` : name),
      element(
        "span",
        { class: fate === "moves" ? "badge" : "badge unconfirmed" },
        { moves: "Moves", tentative: "Tentative", displaced: "Displaced" }[fate],
      ),
      element("small", {}, message),
    ),
  );
  const list = items.length ? [element("ul", { class: "affected", "aria-label": "Affected" }, items)] : [];
  return [...warnings.map((text) => element("p", { class: "note unsure" }, text)), ...list];
}

// Fields, and what all forms share: one request at a time, and each error beside its field.

/** @import { Attributes, Child } from "./dom.js" */
import { element } from "./dom.js";
import { asFailure, Failure } from "./server.js";
import { forInput, HOUR, instant, slotAt, timeZone } from "./times.js";
import { sentence } from "./words.js";

/** @param {string} name The key of the input in the request. @param {Attributes} [attributes] */
export function textInput(name, attributes = {}) {
  return element("input", {
    name,
    autocomplete: "off",
    autocapitalize: "none",
    spellcheck: "false",
    ...attributes,
  });
}

/** @param {string} value @param {string} [text] */
export function option(value, text = value) {
  return element("option", { value }, text);
}

/** @param {string} label @param {HTMLInputElement | HTMLSelectElement} control @param {string} [hint] */
export function field(label, control, hint = "") {
  const id = `field-${control.name}`;
  control.id = id;
  control.setAttribute("aria-describedby", `${id}-error ${id}-hint`);
  return element(
    "div",
    { class: "field" },
    element("label", { for: id }, label),
    control,
    element("div", { id: `${id}-error`, class: "error" }),
    element("small", { id: `${id}-hint` }, hint),
  );
}

/** @param {string} label */
export function submitButton(label) {
  return element("button", { type: "submit", class: "primary" }, label);
}

/** A name that is unlikely to be taken. @param {string} prefix */
export function freshName(prefix) {
  return `${prefix}-${Math.random().toString(36).slice(2, 7).padEnd(5, "0")}`;
}

/** @param {string} text */
export function asName(text) {
  return text.trim().toLowerCase();
}

/** The field for a start. It remembers the instant that it was given, which a time on the clock may not tell. */
export class StartField {
  input = element("input", { name: "start", type: "datetime-local", max: "8999-12-31T23:59" });
  #given = 0;

  /** @param {string} label */
  constructor(label, time = slotAt(Date.now() + HOUR, "Week").start) {
    this.element = field(label, this.input, `In ${timeZone}`);
    this.set(time);
  }

  /** @param {number} time */
  set(time) {
    this.#given = time;
    this.input.value = forInput(time);
  }

  read() {
    const typed = this.input.value;
    const time = typed === forInput(this.#given) ? this.#given : Date.parse(typed);
    if (Number.isNaN(time)) throw new Failure("Give a date and a time.", 400, "start");
    if (forInput(time) !== typed)
      throw new Failure(`The clocks in ${timeZone} skip that time.`, 400, "start");
    return instant(time);
  }
}

/** @param {Child[]} children @param {() => Promise<void>} send */
export function form(children, send) {
  const made = element("form", { class: "stack", novalidate: true }, children);
  made.onsubmit = (event) => {
    event.preventDefault();
    void attempt(made, send);
  };
  return made;
}

/**
 * Runs a request, unless one of `place` is under way, and shows its failure there.
 * @param {HTMLElement} place @param {() => Promise<void>} send
 */
export async function attempt(place, send) {
  if (place.ariaBusy) return;
  place.ariaBusy = "true";
  for (const old of place.querySelectorAll("[data-failure]")) old.remove();
  for (const control of place.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
  try {
    await send();
  } catch (error) {
    showFailure(place, asFailure(error));
  } finally {
    place.ariaBusy = null;
  }
}

/** @param {HTMLElement} place @param {Failure} failure */
function showFailure(place, failure) {
  const message = element("p", { role: "alert", "data-failure": true }, sentence(failure.message));
  const control = place.querySelector(`.field:not([hidden]) [name="${CSS.escape(failure.field ?? "")}"]`);
  if (control instanceof HTMLElement) {
    control.ariaInvalid = "true";
    control.nextElementSibling?.append(message);
    control.focus();
  } else {
    message.className = "note bad";
    place.append(message);
    message.scrollIntoView({ block: "nearest" });
  }
}

// Extends, moves, skips, ends and cancels a booking. Only what fits its state and the user's Role is offered.

/** @import { Answer, BookingDetail, Calendar, Done } from "./api.js" */
/** @import { Span } from "./times.js" */
import { announce, drawAnswer, outcome } from "./answers.js";
import { button, element, update } from "./dom.js";
import { attempt, field, form, StartField, submitButton, textInput } from "./forms.js";
import { isConfirmed } from "./panel.js";
import { call, Failure } from "./server.js";
import { instant, moment, range, timeZone } from "./times.js";

const NO_PODS = "No pod runs in it now.";

export class Edits {
  #buttons = element("div", { class: "buttons" });
  #editor = element("div", { class: "editor" });
  #outcome = element("div", { class: "stack" });
  element = element("div", { class: "stack" }, this.#buttons, this.#editor, this.#outcome);
  /** @type {BookingDetail | null} */
  #booking = null;
  /** The start of the window that was skipped here. */
  #skipped = 0;
  /** The generation that the last edit left, which may not have been read yet. */
  #generation = 0;
  #changed;
  #outdated;

  /** @param {() => void} changed @param {() => void} outdated What was read of the booking no longer holds. */
  constructor(changed, outdated) {
    this.#outdated = outdated;
    this.#changed = changed;
  }

  /** @param {BookingDetail | null} booking @param {Span | null} window @param {Calendar["may"] | null} may */
  offer(booking, window, may) {
    if (booking?.uid !== this.#booking?.uid) this.#generation = 0;
    this.#booking = booking;
    if (!booking) this.#editor.replaceChildren();
    const now = Date.now();
    const open = may?.edit && booking?.state !== "ended" && window && window.end > now ? window : null;
    const hasBegun = open && open.start <= now;
    const firm = open && !booking?.recurs && booking?.firstFirm;
    const offered = booking && [
      open && button("Extend", () => this.#extend()),
      open && !hasBegun && !booking.recurs && button("Move", () => this.#move(open)),
      open &&
        !hasBegun &&
        booking.recurs &&
        open.start !== this.#skipped &&
        button("Skip this window", () => this.#skip(open)),
      hasBegun && button("End early", () => this.#end(booking)),
      may?.cancel && button("Cancel booking", () => this.#cancel(booking), { class: "danger" }),
      firm && button(`Move to the first firm slot: ${moment(Date.parse(firm))}`, () => this.#moveTo(firm)),
    ];
    update(this.#buttons, offered ?? []);
  }

  #target() {
    if (!this.#booking) throw new Failure("This booking no longer exists.", 404);
    const { namespace, name, uid, generation } = this.#booking;
    return { namespace, name, uid, generation: Math.max(generation, this.#generation), timeZone };
  }

  #extend() {
    const by = textInput("by", { value: "1h" });
    const hint = this.#booking?.recurs ? "As 30m or 2h. Every window gets longer." : "As 30m, 2h or 1d";
    this.#edit(field("Extend by", by, hint), "Extend booking", async () => {
      this.#showAnswer(await call("POST api/extend", { ...this.#target(), by: by.value }), "Extended");
    });
    by.select();
  }

  /** @param {Span} window */
  #move(window) {
    const start = new StartField("New start", window.start);
    this.#edit(start.element, "Move booking", async () => {
      const answer = await call("POST api/move", { ...this.#target(), start: start.read() });
      const note = this.#showAnswer(answer, "Moved");
      if (answer.answer !== "no" || !answer.firstFree) return;
      const free = Date.parse(answer.firstFree);
      const take = () => {
        start.set(free);
        start.input.form?.requestSubmit();
      };
      note.append(button(`Move to the first free slot: ${moment(free)}`, take, { class: "primary" }));
    });
  }

  /** @param {string} start */
  #moveTo(start) {
    return attempt(this.element, async () => {
      this.#showAnswer(await call("POST api/move", { ...this.#target(), start }), "Moved");
    });
  }

  /** @param {Span} window */
  async #skip(window) {
    if (
      await isConfirmed(
        "Skip this window?",
        `Others can then book ${range(window)}. The other windows stay.`,
        "Skip window",
      )
    ) {
      await this.#finish("Skipped", async () => {
        const done = await call("POST api/skip", { ...this.#target(), start: instant(window.start) });
        this.#skipped = window.start;
        return done;
      });
    }
  }

  /** @param {BookingDetail} booking */
  async #end({ name, recurs, ifEnded }) {
    const consequence = `Others can then book the rest of its time.${recurs ? " Later windows stay." : ""} ${ifEnded || NO_PODS}`;
    if (await isConfirmed(`End ${name} now?`, consequence, "End now")) {
      await this.#finish("Ended", () => call("POST api/end", this.#target()));
    }
  }

  /** @param {BookingDetail} booking */
  async #cancel({ name, recurs, ifCancelled }) {
    const consequence = `This deletes the booking${recurs ? " with all its windows" : ""}, and others can book its time. ${ifCancelled || NO_PODS}`;
    if (await isConfirmed(`Cancel ${name}?`, consequence, "Cancel booking")) {
      await this.#finish("Cancelled", () => call("POST api/cancel", this.#target()));
    }
  }

  /** @param {HTMLElement} input @param {string} verb @param {() => Promise<void>} send */
  #edit(input, verb, send) {
    const back = button("Back", () => {
      this.#editor.replaceChildren();
      this.#buttons.querySelector("button")?.focus();
    });
    this.#outcome.replaceChildren();
    this.#editor.replaceChildren(
      form([input, element("div", { class: "buttons" }, submitButton(verb), back)], send),
    );
    input.querySelector("input")?.focus();
  }

  /** @param {Answer} answer @param {string} done */
  #showAnswer(answer, done) {
    const note = drawAnswer(answer, {
      yes: done,
      tentative: `${done}, but tentative`,
      no: `Not ${done.toLowerCase()}`,
    });
    this.#generation = answer.generation ?? 0;
    if (answer.answer !== "no") this.#outdated();
    announce(this.#outcome, note);
    this.#changed();
    return note;
  }

  /** @param {string} done @param {() => Promise<Done>} send */
  async #finish(done, send) {
    this.#editor.replaceChildren();
    this.#outcome.replaceChildren();
    await attempt(this.element, async () => {
      const { message } = await send();
      this.#outdated();
      announce(this.#outcome, outcome("good", done, message));
    });
    this.#changed();
  }
}

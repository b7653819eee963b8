// The form that books, and its answer.

/** @import { Answer, BookRequest, Calendar } from "./api.js" */
/** @import { Span } from "./times.js" */
/** @typedef {(start: number) => void} Booked Shows a new booking in the calendar. */
import { announce, drawAnswer, drawSnippets } from "./answers.js";
import { button, element } from "./dom.js";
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
import { closePanel, openPanel } from "./panel.js";
import { call, Failure } from "./server.js";
import { lengthOf, moment, timeZone } from "./times.js";
import { unitOf } from "./words.js";

const HEADINGS = { yes: "Booked", tentative: "Booked, but tentative", no: "Not booked" };
const REPEATS = /** @type {const} */ (["daily", "weekdays", "weekly"]);

/** The form outlives its panel until it has booked, so that nothing typed is lost. @type {BookForm | null} */
let draft = null;

/** @param {string} team @param {Calendar} calendar @param {Booked} booked @param {Span & { model: string }} [chosen] */
export function openBookForm(team, calendar, booked, chosen) {
  if (draft?.team !== team) draft = new BookForm(team, calendar.resource, booked);
  draft.open(calendar.free.map((each) => each.model).filter(Boolean), chosen);
}

class BookForm {
  #freshName = freshName("booking");
  #gpus = textInput("gpus", { inputmode: "numeric", value: "1" });
  #nodes = textInput("nodes", { inputmode: "numeric", placeholder: "1" });
  #model = element("select", { name: "model" });
  #start = new StartField("Start");
  #length = textInput("length", { value: "4h" });
  #repeat = element(
    "select",
    { name: "repeat" },
    option("", "Never"),
    option("daily", "Every day"),
    option("weekdays", "Every weekday"),
    option("weekly", "Every week"),
  );
  #until = element("input", { name: "until", type: "date", max: "8999-12-31" });
  #job = textInput("job", { list: "jobs", placeholder: "None" });
  #jobs = element("datalist", { id: "jobs" });
  #name = textInput("name", { placeholder: this.#freshName });
  #answer = element("div", { class: "stack" });
  #form;
  #title;
  #resource;
  #booked;

  /** @param {string} team @param {string} resource @param {Booked} booked */
  constructor(team, resource, booked) {
    const unit = unitOf(resource);
    this.#resource = resource;
    this.team = team;
    this.#title = `Book ${unit}s for ${team}`;
    this.#booked = booked;
    const until = field("Until", this.#until, "The last day, if there is one");
    const amounts = [
      field(`${unit.charAt(0).toUpperCase()}${unit.slice(1)}s`, this.#gpus, "In all"),
      field("Nodes", this.#nodes, "Split evenly"),
    ];
    const fields = [
      element("div", { class: "pair" }, amounts),
      field("Model", this.#model),
      element(
        "div",
        { class: "pair wide-first" },
        this.#start.element,
        field("Length", this.#length, "As 8h or 2d"),
      ),
      element("div", { class: "pair" }, field("Repeat", this.#repeat), until),
      field("Job", this.#job, "dibs books what the Job needs, and starts it on time"),
      field("Name", this.#name),
    ];
    this.#form = form([...fields, this.#jobs, submitButton("Book")], () => this.#send());
    until.hidden = true;
    this.#form.oninput = () => {
      until.hidden = !this.#repeat.value;
      this.#gpus.disabled = this.#nodes.disabled = Boolean(this.#job.value.trim());
      this.#answer.replaceChildren();
    };
  }

  /** @param {string[]} models @param {Span & { model: string }} [chosen] */
  open(models, chosen) {
    const model = chosen?.model ?? this.#model.value;
    this.#model.replaceChildren(option("", "Any model"), ...models.map((each) => option(each)));
    this.#model.value = models.includes(model) ? model : "";
    if (chosen) {
      this.#start.set(chosen.start);
      this.#length.value = lengthOf(chosen);
    }
    this.#answer.replaceChildren();
    openPanel(this.#title, [this.#form, this.#answer]);
    this.#gpus.focus();
    this.#gpus.select();
    // The list only suggests: a user who may not list Jobs can still type a name.
    call("GET api/jobs", { namespace: this.team }).then(
      ({ jobs }) => this.#jobs.replaceChildren(...jobs.map((job) => option(job))),
      () => this.#jobs.replaceChildren(),
    );
  }

  #request() {
    const name = asName(this.#name.value) || this.#freshName;
    /** @type {BookRequest} */
    const request = {
      namespace: this.team,
      name,
      resource: this.#resource,
      start: this.#start.read(),
      length: this.#length.value,
      timeZone,
    };
    const job = asName(this.#job.value);
    const repeat = REPEATS.find((each) => each === this.#repeat.value);
    if (job) request.job = job;
    else request.gpus = this.#gpus.value;
    if (!job && this.#nodes.value.trim()) request.nodes = this.#nodes.value;
    if (this.#model.value) request.model = this.#model.value;
    if (repeat) request.repeat = repeat;
    if (repeat && this.#until.validity.badInput)
      throw new Failure("Give a whole date, or none.", 400, "until");
    if (repeat && this.#until.value) request.until = this.#until.value;
    return request;
  }

  async #send() {
    this.#answer.replaceChildren();
    const request = this.#request();
    const answer = await call("POST api/book", request);
    if (answer.answer === "no") this.#showNo(answer);
    else this.#showYes(answer, Date.parse(request.start));
    if (answer.aboutNodes) throw new Failure(answer.aboutNodes, 409, "nodes");
  }

  /** @param {Answer} answer */
  #showNo(answer) {
    const note = drawAnswer(answer, HEADINGS);
    if (answer.firstFree) {
      const start = Date.parse(answer.firstFree);
      const take = () => {
        this.#start.set(start);
        this.#form.requestSubmit();
      };
      note.append(button(`Book the first free slot: ${moment(start)}`, take, { class: "primary" }));
    }
    announce(this.#answer, note);
  }

  /** @param {Answer} answer @param {number} start */
  #showYes(answer, start) {
    if (draft === this) draft = null;
    this.#form.remove();
    const note = drawAnswer(answer, HEADINGS);
    const firm = answer.answer === "tentative" && !this.#repeat.value && answer.firstFree;
    if (firm) {
      const move = () => attempt(note, () => this.#move(answer, firm));
      note.append(button(`Move to the first firm slot: ${moment(Date.parse(firm))}`, move));
    }
    announce(
      this.#answer,
      note,
      ...drawSnippets(answer.forPods, answer.manifest),
      button("Done", closePanel),
    );
    this.#booked(start);
  }

  /** @param {Answer} booked @param {string} start */
  async #move({ namespace, name }, start) {
    const { uid, generation } = await call("GET api/booking", { namespace, name });
    const answer = await call("POST api/move", { namespace, name, uid, generation, start, timeZone });
    if (answer.answer === "no") throw new Failure(answer.message, 409);
    this.#showYes(answer, Date.parse(start));
  }
}

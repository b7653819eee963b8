// Holds what the user has chosen, reads what that needs, and draws it.

/** @import { Calendar, NodeCalendar, Session, Standing } from "./api.js" */
/** @import { Choice } from "./controls.js" */
/** @import { Drawn } from "./pointer.js" */
/** @import { Bar, Offer } from "./rows.js" */
/** @import { Failure } from "./server.js" */
/** @import { Span } from "./times.js" */
/** @typedef {{ calendar?: Calendar, nodes?: NodeCalendar, teams?: Standing[] }} Found */
import { openBookForm } from "./book.js";
import { openBooking } from "./booking.js";
import { drawLegend, drawPeriodControls, drawTabs } from "./controls.js";
import { button, byId, element, update } from "./dom.js";
import { keepTabStop } from "./keys.js";
import { follow, Reading } from "./live.js";
import { openDowntime, openMaintenanceForm } from "./maintenance.js";
import { closePanel, refreshPanel } from "./panel.js";
import { byNode, byTeam } from "./rows.js";
import { call } from "./server.js";
import { drawTimeline } from "./timeline.js";
import { instant, midnight, periodFrom } from "./times.js";
import { showTrouble } from "./trouble.js";
import { drawUsage } from "./usage.js";
import { unitOf } from "./words.js";

const view = byId("view", HTMLElement);

export class App {
  /** @type {Drawn | null} */
  drawn = null;
  #session;
  /** @type {Choice} */
  #choice;
  /** @type {Reading<Found> | null} */
  #reading = null;
  /** The team's latest calendar, which keeps the toolbar steady while another period is read. @type {Calendar | null} */
  #calendar = null;
  #following = new AbortController();
  /** @type {Failure | null} */
  #streamFailure = null;

  /** @param {Session} session @param {string} team */
  constructor(session, team) {
    this.#session = session;
    const zoom = innerWidth < 600 ? "Day" : "Week";
    this.#choice = { team, view: "Calendar", zoom, day: midnight(Date.now()), usageDays: 7 };
    this.choose({});
    this.followChanges();
  }

  /** @param {Partial<Choice>} change */
  choose(change) {
    const before = this.#choice;
    const choice = { ...before, ...change };
    this.#choice = choice;
    if (choice.view !== before.view) view.scrollTop = 0;
    if (choice.team !== before.team) {
      this.#calendar = null;
      closePanel();
      this.followChanges();
    }
    // On a narrow window the panel covers the view.
    if (change.view && getComputedStyle(view).visibility === "hidden") closePanel();
    this.#reading?.stop();
    this.#reading = this.#hasTeam()
      ? new Reading(
          () => this.#read(choice),
          () => this.draw(),
        )
      : null;
    this.draw();
  }

  /** A hidden tab gives its stream up, since a browser has only six connections to a server for all tabs. */
  followChanges() {
    this.#following.abort();
    this.#following = new AbortController();
    this.#streamFailure = null;
    if (document.hidden || !this.#hasTeam()) return;
    const report = (/** @type {Failure | null} */ failure) => {
      this.#streamFailure = failure;
      this.#showTrouble();
    };
    void follow(this.#choice.team, this.#following.signal, this.refresh, report);
  }

  refresh = () => {
    this.#reading?.refresh();
    refreshPanel();
  };

  /** @param {Offer} offer @param {Span} span */
  accept(offer, span) {
    if ("nodes" in offer) openMaintenanceForm(this.#reveal, { ...span, ...offer });
    else if (this.#calendar)
      openBookForm(this.#choice.team, this.#calendar, this.#reveal, { ...span, ...offer });
  }

  draw() {
    const choice = this.#choice;
    const choose = this.choose.bind(this);
    const found = this.#reading?.value;
    this.#calendar = found?.calendar ?? this.#calendar;
    const mayDrag = choice.view === "Nodes" ? this.#session.mayMaintain : Boolean(this.#calendar?.may.book);
    const warnings = found?.calendar?.warnings ?? [];
    update(byId("views", HTMLElement), drawTabs(choice, this.#session, choose));
    update(byId("toolbar", HTMLElement), [
      ...drawPeriodControls(choice, choose),
      choice.view !== "Usage" && this.#drawActions(),
    ]);
    update(
      byId("warnings", HTMLElement),
      warnings.map((text) => element("p", { class: "note unsure" }, text)),
    );
    update(byId("legend", HTMLElement), drawLegend(choice.view, mayDrag));
    this.#showTrouble();
    this.drawn = null;
    view.ariaBusy = this.#reading && !found && !this.#reading.failure ? "true" : null;
    update(view, [this.#drawView(found)]);
    keepTabStop(view);
  }

  #hasTeam() {
    return Boolean(this.#choice.team) || this.#session.seesAllTeams;
  }

  /** @param {Choice} choice @returns {Promise<Found>} */
  async #read({ team, view: chosen, day, zoom, usageDays }) {
    if (chosen === "Usage") {
      return call("GET api/standing", { namespace: this.#session.seesAllTeams ? "" : team, days: usageDays });
    }
    const { start, end } = periodFrom(day, zoom);
    const period = { from: instant(start), to: instant(end) };
    const readCalendar = () => call("GET api/calendar", { namespace: team, ...period });
    if (chosen === "Calendar") return { calendar: await readCalendar() };
    const [nodes, calendar] = await Promise.all([call("GET api/nodes", period), readCalendar()]);
    return { nodes, calendar };
  }

  #showTrouble() {
    showTrouble(this.#reading?.failure ?? this.#streamFailure, this.#reading?.readAt ?? 0);
  }

  #drawActions() {
    const { team } = this.#choice;
    const calendar = this.#calendar;
    return element(
      "div",
      { class: "buttons", "data-key": "actions" },
      this.#session.mayMaintain && button("Plan maintenance", () => openMaintenanceForm(this.#reveal)),
      team &&
        calendar?.may.book &&
        button("New booking", () => openBookForm(team, calendar, this.#reveal), { class: "primary" }),
    );
  }

  /** @param {Found | null | undefined} found */
  #drawView(found) {
    const { team, day, zoom, usageDays } = this.#choice;
    if (found?.teams) return drawUsage(found.teams, usageDays);
    if (!found?.calendar) return element("p", { class: "empty" }, this.#whyEmpty());
    const { calendar, nodes } = found;
    const { mayMaintain } = this.#session;
    const groups = nodes
      ? byNode(nodes, calendar.resource, team, mayMaintain)
      : byTeam(calendar, team, mayMaintain);
    const frame = {
      period: periodFrom(day, zoom),
      zoom,
      width: Math.max(
        200,
        view.clientWidth - Number.parseFloat(getComputedStyle(view).getPropertyValue("--names")),
      ),
      freeKnownUntil: calendar.freeKnownUntil
        ? Date.parse(calendar.freeKnownUntil)
        : Number.POSITIVE_INFINITY,
      showDay: (/** @type {number} */ shown) => this.choose({ day: shown, zoom: "Day" }),
      open: (/** @type {Bar} */ bar) => this.#open(bar, calendar),
    };
    this.drawn = { rows: groups.flatMap((group) => group.rows), frame };
    return drawTimeline(groups, frame);
  }

  #whyEmpty() {
    if (!this.#reading) return "Type your team's namespace under Team, and press Enter.";
    return this.#reading.failure ? "Nothing could be read, so nothing is known of this time." : "Loading…";
  }

  /** @param {Bar} bar @param {Calendar} calendar */
  #open({ subject }, calendar) {
    if ("nodes" in subject) {
      openDowntime(subject, unitOf(calendar.resource), this.#session.mayMaintain, this.refresh);
    } else {
      const may = subject.namespace === this.#choice.team ? calendar.may : null;
      openBooking(subject, unitOf(calendar.resource), may, this.refresh);
    }
  }

  /** Brings something new into view. @param {number} start */
  #reveal = (start) => {
    const period = periodFrom(this.#choice.day, this.#choice.zoom);
    const time = Math.max(start, Date.now());
    if (period.start <= time && time < period.end) this.refresh();
    else this.choose({ day: midnight(time) });
  };
}

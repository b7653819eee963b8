// Starts the page: finds out who the user is, and connects the browser's events to the app.

/** @import { Session } from "./api.js" */
import { App } from "./app.js";
import { byId } from "./dom.js";
import { asName, option } from "./forms.js";
import { listenForKeys } from "./keys.js";
import { pause } from "./live.js";
import { listenForPanel } from "./panel.js";
import { listenForPointer } from "./pointer.js";
import { asFailure, call, takeToken } from "./server.js";
import { showTrouble } from "./trouble.js";

// Time passes, and use changes, with no word from the stream.
const REFRESH = 30_000;

async function readSession() {
  for (;;) {
    try {
      return await call("GET api/session", {});
    } catch (error) {
      showTrouble(asFailure(error), 0);
      await pause(2000);
    }
  }
}

/** @param {Session} session */
function start(session) {
  const view = byId("view", HTMLElement);
  const input = byId("team", HTMLInputElement);
  // A team that was typed lasts for this tab, or for later visits if the login names none.
  const storage = session.namespace ? sessionStorage : localStorage;
  const key = `team of ${session.user} in ${session.context}`;
  let team = storage.getItem(key) || session.namespace;
  const app = new App(session, team);

  const user = byId("user", HTMLElement);
  user.title = [session.user, session.context].filter(Boolean).join(" · ");
  user.textContent = user.title.replace("system:serviceaccount:", "");
  byId("teams", HTMLElement).replaceChildren(...session.namespaces.map((name) => option(name)));
  const takeTeam = () => {
    input.value = asName(input.value) || team;
    if (input.value === team) return;
    team = input.value;
    storage.setItem(key, team);
    app.choose({ team });
  };
  input.value = team;
  input.onchange = input.onblur = takeTeam;
  // A browser suggests only the teams that match what is in the field.
  input.onpointerdown = () => {
    if (document.activeElement !== input && session.namespaces.length > 1) input.value = "";
  };
  byId("team-form", HTMLFormElement).addEventListener("submit", takeTeam);
  if (!team) input.focus();

  listenForPanel();
  listenForKeys(view);
  listenForPointer(
    view,
    () => app.drawn,
    (offer, span) => app.accept(offer, span),
  );
  document.addEventListener("visibilitychange", () => app.followChanges());
  setInterval(() => document.hidden || app.refresh(), REFRESH);
  onNewWidth(view, () => app.draw());
}

/** @param {HTMLElement} watched @param {() => void} action */
function onNewWidth(watched, action) {
  let width = watched.offsetWidth;
  new ResizeObserver(() => {
    if (watched.offsetWidth !== width) requestAnimationFrame(action);
    width = watched.offsetWidth;
  }).observe(watched);
}

takeToken();
addEventListener("hashchange", takeToken);
byId("team-form", HTMLFormElement).onsubmit = (event) => event.preventDefault();
start(await readSession());

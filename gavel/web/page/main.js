// Signs in, and shows the view that the address names.

import { forgetFiles } from "./compose/inputs.js";
import { connection } from "./shared/api.js";
import { h } from "./shared/dom.js";
import * as kept from "./shared/kept.js";
import { Resource } from "./shared/live.js";
import { colourModels, loaded } from "./shared/parts.js";
import { showGoal } from "./views/goal.js";
import { showMarket } from "./views/market.js";
import { showNewGoal } from "./views/new-goal.js";
import { showQuestions } from "./views/questions.js";
import { showSidebar } from "./views/sidebar.js";
import { isToken, REFUSED, signInForm } from "./views/sign-in.js";

const ME_EVERY_MS = 30_000;
const app = document.getElementById("app");
const offline = document.getElementById("offline");
let session = new AbortController();

function leave() {
  session.abort();
  Object.assign(connection, { token: null, isDown: false });
  offline.hidden = true;
  forgetFiles();
}

function askForToken(message) {
  leave();
  document.title = "Gavel";
  app.replaceChildren(signInForm(message, signIn));
  app.querySelector("input").focus();
}

function signIn(token) {
  if (!isToken(token)) return askForToken(REFUSED);
  enter(token, () => kept.keepToken(token));
}

function signOut() {
  kept.forgetEverything();
  askForToken();
}

/** `accepted` is called once the server has taken the token. */
function enter(token, accepted = () => {}) {
  if (!token) return askForToken();
  leave();
  session = new AbortController();
  connection.token = token;
  let entered = false;
  const me = new Resource("me", session.signal, () => {
    if (entered) return;
    entered = Boolean(me.data);
    if (entered) accepted();
    app.replaceChildren(loaded(me, () => frame(me)));
  });
  app.replaceChildren(loaded(me));
  me.every(ME_EVERY_MS);
}

function frame(me) {
  const [nav, main] = [h("nav.sidebar", { "aria-label": "Gavel" }), h("main", { tabindex: -1 })];
  const { signal } = session;
  colourModels(me.data.models);
  kept.keepFor(me.data);
  let view = new AbortController();
  let goal = null;

  function route() {
    const [, page, id, tab] = location.hash.split("/");
    if (page === "goals" && goal?.id === id) return goal.showTab(tab);
    view.abort();
    view = new AbortController();
    const root = h("div.view");
    const context = { me: me.data, signal: AbortSignal.any([signal, view.signal]), sidebar };
    main.replaceChildren(root);
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
    goal = null;
    if (page === "goals" && id) (goal = showGoal(root, id, context)).showTab(tab);
    else if (page === "questions") showQuestions(root, context);
    else if (page === "market") showMarket(root, context);
    else showNewGoal(root, context);
  }

  addEventListener("hashchange", route, { signal });
  const sidebar = showSidebar(nav, me, signal, signOut);
  // Only what is in the document can take the focus.
  queueMicrotask(route);
  const skip = h("button.skip", { onclick: () => main.focus() }, "Skip to the content");
  return h("div.frame", skip, nav, main);
}

/** Takes the token out of the address, so that it is neither bookmarked nor passed on. */
function signInByLink() {
  const linked = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (linked === null) return false;
  history.replaceState(null, "", location.pathname);
  signIn(linked);
  return true;
}

/** The first click may have moved another button under the pointer. */
function dropSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("button:not(.pager button)")) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("click", dropSecondClick, { capture: true });
connection.addEventListener("online", () => (offline.hidden = true));
connection.addEventListener("offline", () => (offline.hidden = !connection.token));
connection.addEventListener("refused", () => {
  if (kept.keptToken() === connection.token) kept.forgetToken();
  askForToken(REFUSED);
});
addEventListener("hashchange", signInByLink);
addEventListener("storage", ({ key }) => {
  if (key === kept.TOKEN && kept.keptToken() !== connection.token) enter(kept.keptToken());
});

if (!signInByLink()) enter(kept.keptToken());

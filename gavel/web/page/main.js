// Signs in, and shows the view that the address names.

import { connection, token } from "./api.js";
import { h } from "./dom.js";
import { showGoal } from "./goal.js";
import { Resource } from "./live.js";
import { showMarket } from "./market.js";
import { showNewGoal } from "./new-goal.js";
import { colourModels, loaded } from "./parts.js";
import { showSidebar } from "./sidebar.js";
import { isToken, REFUSED, signInForm } from "./sign-in.js";

const ME_EVERY_MS = 30_000;
const app = document.getElementById("app");
const offline = document.getElementById("offline");
let session = new AbortController();

function signOut(message) {
  session.abort();
  token.forget();
  document.title = "Gavel";
  app.replaceChildren(signInForm(message, signIn));
  app.querySelector("input").focus();
}

function signIn(value) {
  if (!isToken(value)) return signOut(REFUSED);
  session.abort();
  session = new AbortController();
  token.set(value);
  let entered = false;
  const me = new Resource("me", session.signal, () => {
    if (entered) return;
    entered = Boolean(me.data);
    app.replaceChildren(loaded(me, () => frame(me)));
  });
  app.replaceChildren(loaded(me));
  me.every(ME_EVERY_MS);
}

function frame(me) {
  const [nav, main] = [h("nav.sidebar", { "aria-label": "Goals" }), h("main", { tabindex: -1 })];
  const { signal } = session;
  colourModels(me.data.models);
  const refreshSidebar = showSidebar(nav, me, signal, () => signOut());
  let view = new AbortController();

  function route() {
    view.abort();
    view = new AbortController();
    const [, page, id] = location.hash.split("/");
    const root = h("div.view");
    const context = { me: me.data, signal: AbortSignal.any([signal, view.signal]), refreshSidebar };
    main.replaceChildren(root);
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
    if (page === "goals" && id) showGoal(root, id, context);
    else if (page === "market") showMarket(root, context);
    else showNewGoal(root, context);
  }

  addEventListener("hashchange", route, { signal });
  route();
  const skip = h("button.skip", { onclick: () => main.focus() }, "Skip to the content");
  return h("div.frame", skip, nav, main);
}

/** Takes the token out of the address, so that it is neither bookmarked nor passed on. */
function linkedToken() {
  const linked = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (linked !== null) history.replaceState(null, "", location.pathname);
  return linked;
}

connection.addEventListener("online", () => (offline.hidden = true));
connection.addEventListener("offline", () => (offline.hidden = false));
connection.addEventListener("refused", () => signOut(REFUSED));
addEventListener("hashchange", () => {
  const linked = linkedToken();
  if (linked !== null) signIn(linked);
});

const known = linkedToken() ?? token.get();
if (known) signIn(known);
else signOut();

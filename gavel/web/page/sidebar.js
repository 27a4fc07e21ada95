// The links, the list of goals, and who is signed in.

import { h, patch } from "./dom.js";
import { cost, joined, when } from "./format.js";
import { Resource } from "./live.js";
import { brand, loaded, status } from "./parts.js";

const EVERY_MS = 5000;
const FIRST_GOALS = 50;
const MAX_GOALS = 1000;

/** Returns a function that reads the list again. */
export function showSidebar(nav, me, signal, signOut) {
  const goals = new Resource(`goals?limit=${FIRST_GOALS}`, signal, draw).every(EVERY_MS);
  let unfolded = false;

  function showOlder() {
    goals.path = `goals?limit=${MAX_GOALS}`;
    goals.refresh();
  }

  function unfold(value) {
    unfolded = value;
    draw();
  }

  function draw() {
    const { name, admin, today, default_budget } = me.data;
    const spent_usd = default_budget.usd === null ? null : today.usd;
    patch(
      nav,
      h(
        "div.top",
        brand(),
        link("#/", "New goal"),
        link("#/market", "Market"),
        h("button.fold", { "aria-expanded": unfolded, onclick: () => unfold(!unfolded) }, "Goals"),
      ),
      h(
        "div.goals",
        h("h2", "Goals"),
        loaded(goals, ({ goals: found, next }) => [
          found.length
            ? found.map((goal) => entry(goal, admin))
            : h("p.quiet", "None yet. Your first will be listed here."),
          next !== null &&
            (found.length < MAX_GOALS
              ? h("button.link", { onclick: showOlder }, "Show older goals")
              : h("p.quiet", "The API lists the older ones.")),
        ]),
      ),
      h(
        "footer",
        h("div", h("strong", name), h("button.link", { onclick: signOut }, "Sign out")),
        h("p.quiet", `Today: ${cost({ spent_usd, tokens: today.tokens })}`),
      ),
    );
  }

  addEventListener("hashchange", () => unfold(false), { signal });
  draw();
  return () => {
    goals.refresh();
    me.refresh();
  };
}

function link(href, ...body) {
  return h(
    "a.entry",
    { href, "aria-current": (location.hash || "#/") === href ? "page" : null },
    body,
  );
}

function entry(goal, admin) {
  const facts = joined(when(goal.submitted_at), admin && goal.owner);
  return link(
    `#/goals/${goal.id}`,
    h("span.clamp", goal.goal),
    h("small", status(goal.status), facts),
    goal.status === "running" && goal.reason && h("span.clamp.quiet", goal.reason),
  );
}

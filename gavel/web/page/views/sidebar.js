// The links, the list of goals with its search, and who is signed in.

import { h, patch } from "../shared/dom.js";
import { cost, joined, when } from "../shared/format.js";
import { goalLink, isStaying, stay } from "../shared/kept.js";
import { Resource } from "../shared/live.js";
import { brand, icon, loaded, status } from "../shared/parts.js";

const EVERY_MS = 5000;
const FIRST_GOALS = 50;
const MAX_GOALS = 1000;

/** Returns the user's open `questions`, whose changes it tells of, and `refresh` to read all again. */
export function showSidebar(nav, me, signal, signOut) {
  const news = new EventTarget();
  const goals = new Resource(`goals?limit=${FIRST_GOALS}`, signal, draw).every(EVERY_MS);
  const questions = new Resource("questions", signal, () => {
    draw();
    news.dispatchEvent(new Event("questions"));
  }).every(EVERY_MS);
  let unfolded = false;
  let words = "";

  function look(wanted, limit) {
    words = wanted;
    goals.path = `goals?${new URLSearchParams({ limit, ...(words.trim() && { q: words }) })}`;
    goals.refresh();
  }

  function unfold(value) {
    unfolded = value;
    draw();
  }

  function listing({ goals: found, next }) {
    const asking = new Set(questions.data?.questions.map((question) => question.goal));
    const none = words.trim() ? "No goal has these words." : "Your goals will be listed here.";
    return [
      found.map((goal) => entry(goal, asking.has(goal.id), me.data)),
      !found.length && h("p.quiet", { role: "status" }, none),
      next !== null &&
        (found.length < MAX_GOALS
          ? h("button.link", { onclick: () => look(words, MAX_GOALS) }, "Show older goals")
          : h("p.quiet", "Search to find older ones.")),
    ];
  }

  function draw() {
    const { name, today, default_budget } = me.data;
    const spent_usd = default_budget.usd === null ? null : today.usd;
    const waiting = questions.data?.questions.length;
    const badge = () => waiting > 0 && h("span.badge", waiting);
    const fold = { "aria-label": joined("Menu", waiting), "aria-expanded": unfolded };
    const oninput = ({ target }) => stay(target.checked);
    const staying = { type: "checkbox", checked: isStaying(), oninput };
    patch(
      nav,
      h(
        "div.top",
        brand(),
        h(
          "button.fold.plain",
          { ...fold, onclick: () => unfold(!unfolded) },
          badge(),
          icon("menu"),
        ),
      ),
      h(
        "div.links",
        link("#/", icon("plus"), "New goal"),
        link("#/questions", icon("question"), "Questions", badge()),
        link("#/market", icon("chart"), "Market"),
        h("input", {
          type: "search",
          "aria-label": "Search goals",
          placeholder: "Search goals",
          maxlength: 200,
          oninput: ({ target }) => look(target.value, FIRST_GOALS),
        }),
      ),
      h("div.goals", loaded(goals, listing)),
      h(
        "footer",
        h("div", h("strong", name), h("button.link", { onclick: signOut }, "Sign out")),
        h("p.quiet", `Today: ${cost({ spent_usd, tokens: today.tokens })}`),
        h("label.tick", h("input", staying), "Stay signed in"),
      ),
    );
  }

  addEventListener("hashchange", () => unfold(false), { signal });
  // The link to the view that is open changes no address.
  nav.onclick = ({ target }) => {
    if (target.closest("a")) unfold(false);
  };
  draw();
  const refresh = () => [goals, questions, me].forEach((resource) => resource.refresh());
  return Object.assign(news, { questions, refresh });
}

const place = (href) => href.split("/", 3).join("/");

function link(href, ...body) {
  const isHere = place(location.hash || "#/") === place(href);
  return h(
    "a.entry",
    { href, "data-key": place(href), "aria-current": isHere ? "page" : null },
    body,
  );
}

function entry(goal, isAsking, me) {
  return link(
    goalLink(goal.id),
    h("span.clamp", goal.goal),
    h(
      "small",
      isAsking ? status("asking", "needs you") : status(goal.status),
      joined(when(goal.submitted_at), goal.owner !== me.name && goal.owner),
    ),
    goal.status === "running" && goal.reason && h("span.clamp.quiet", goal.reason),
  );
}

// The top of a goal: its text, what it has spent, and what it needs from its user.

import { h } from "./dom.js";
import { compact, duration, joined, usd, when, whole } from "./format.js";
import { budgetFields, budgetOf, meter, status } from "./parts.js";

const TITLE_CHARS = 200;

export const isOpen = (goal) => goal.status === "running" || goal.status === "paused";

export function goalHead(goal, page) {
  const priority = goal.priority !== 0 && `priority ${goal.priority}`;
  const long = goal.goal.length > TITLE_CHARS;
  return h(
    "header.goal",
    h(
      "div.spread",
      h(
        "p.facts",
        h("span", { role: "status" }, status(goal.status)),
        h("span", joined(goal.owner, when(goal.submitted_at), priority)),
        h("code", goal.id),
        goal.parent && h("a", { href: `#/goals/${goal.parent}` }, `from ${goal.parent}`),
      ),
      isOpen(goal) && controls(goal, page),
    ),
    h("h1", long ? `${goal.goal.slice(0, TITLE_CHARS)}…` : goal.goal),
    long && h("details", h("summary", "The whole goal"), h("p.verbatim", goal.goal)),
    gauges(goal, page),
    h(
      "div.asks",
      { "aria-live": "polite" },
      goal.questions.map((question) => asking(question, goal, page)),
      standing(goal, page),
    ),
  );
}

function controls(goal, page) {
  const cancel = () => confirm("Cancel this goal? It cannot be resumed.") && page.command("cancel");
  return h(
    "div.buttons",
    goal.status === "running" && h("button", { onclick: () => page.command("pause") }, "Pause"),
    h("button", { onclick: cancel }, "Cancel"),
  );
}

function gauges(goal, page) {
  const { budget, spent_usd, tokens } = goal;
  // The graph is read apart from the goal, and this count must agree with it.
  const tasks = page.graph.data?.tasks.filter((task) => task.role === "work") ?? goal.tasks;
  const done = tasks.filter((task) => task.status === "done").length;
  const ticking = goal.status === "running" && page.graph.data;
  const seconds = goal.seconds + (ticking ? Math.max(page.now - goal.updated_at, 0) : 0);
  const gauge = (name, value, total, share) =>
    h("div", h("dt", name), h("dd", h("strong", value), total && ` of ${total}`, meter(share)));
  return h(
    "dl.gauges",
    gauge("Tasks done", whole(done), whole(tasks.length), done / tasks.length),
    gauge(
      goal.estimated ? "Spent, estimated" : "Spent",
      usd(budget.usd === null && !tokens ? null : spent_usd),
      budget.usd !== null && usd(budget.usd),
      budget.usd && spent_usd / budget.usd,
    ),
    gauge(
      "Tokens",
      compact(tokens),
      budget.tokens && compact(budget.tokens),
      budget.tokens && tokens / budget.tokens,
    ),
    gauge(
      "Time",
      duration(seconds),
      duration(60 * budget.minutes),
      seconds / (60 * budget.minutes),
    ),
  );
}

function asking({ id, task, text, approvers }, goal, page) {
  const whose = approvers.length ? `the approval of ${approvers.join(" or ")}` : "your approval";
  const mayAnswer =
    !approvers.length ||
    (goal.owner !== page.me.name &&
      approvers.some((name) => [page.me.name, ...page.me.groups].includes(name)));
  const answer = (name) => ({
    "aria-disabled": !page.takesAnswers,
    onclick: ({ detail: clicks }) =>
      clicks < 2 && page.takesAnswers && page.command(name, { question: id }),
  });
  return h(
    "div.notice.warn",
    { "data-key": id },
    h("h3", task ? `Task ${task} needs ${whose}` : "The plan needs your approval"),
    h("pre", text),
    mayAnswer &&
      h(
        "div.buttons",
        h("button.primary", answer("approve"), "Approve"),
        h("button", answer("deny"), "Deny"),
      ),
  );
}

function standing(goal, page) {
  if (goal.questions.length) return null;
  if (goal.status !== "paused" || goal.pending.length) {
    return goal.reason && h(goal.status === "failed" ? "p.notice.bad" : "p.notice", goal.reason);
  }
  const onsubmit = (event) => {
    event.preventDefault();
    page.command("resume", { budget: budgetOf(event.target) });
  };
  return h(
    "form.notice.warn",
    { onsubmit },
    h("h3", "Paused"),
    h("p", goal.reason, " A number below is a new total for the budget."),
    h("div.fields", budgetFields(goal.budget, page.me.limits), h("button.primary", "Resume")),
  );
}

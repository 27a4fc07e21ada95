// The bar above a goal, with its tabs and controls, and the gauges of its budget.

import { h } from "../shared/dom.js";
import { compact, costOf, duration, usd, whole } from "../shared/format.js";
import { isOpen, meter, status } from "../shared/parts.js";

export const TABS = { "": "Thread", work: "Work", board: "Board", events: "Events" };

/** With the calls that are under way, if the live progress has come. */
const spentOn = ({ spent_usd, tokens }, { progress }) =>
  progress?.spent ?? { usd: spent_usd, tokens, priced: spent_usd !== null };

export function goalHead(goal, page) {
  const tab = ([name, title]) => {
    const href = ["#/goals", goal.id, name].filter(Boolean).join("/");
    return h("a", { href, "aria-current": name === page.tab ? "page" : null }, title);
  };
  const cancel = () => confirm("Cancel this goal? It cannot be resumed.") && page.command("cancel");
  const spent = spentOn(goal, page);
  const pause = () => page.command("pause");
  return h(
    "header.goal",
    h("h1", { dir: "auto" }, goal.goal.slice(0, 200)),
    h(
      "p.facts",
      h("span", { role: "status" }, status(goal.status)),
      spent.tokens > 0 && h("span.cost", costOf({ spent })),
    ),
    h(
      "div.buttons",
      goal.status === "running" && h("button.plain", { onclick: pause }, "Pause"),
      isOpen(goal) && h("button.plain", { onclick: cancel }, "Cancel"),
    ),
    h("nav.tabs", { "aria-label": "Views of the goal" }, Object.entries(TABS).map(tab)),
  );
}

export function gauges(goal, page) {
  const { budget } = goal;
  const spent = spentOn(goal, page);
  const [done, total] = page.tally;
  const gauge = (name, format, value, limit, shown = format(value)) =>
    h(
      "div",
      h("dt", name),
      h(
        "dd",
        h("strong", shown),
        limit > 0 && ` of ${format(limit)}`,
        meter(limit && value / limit),
      ),
    );
  const isPriced = spent.priced && (budget.usd !== null || spent.tokens > 0);
  return [
    h(
      "dl.gauges",
      gauge(goal.rows ? "Rows done" : "Tasks done", whole, done, total),
      gauge(
        goal.estimated ? "Spent, estimated" : "Spent",
        usd,
        spent.usd,
        budget.usd,
        usd(isPriced ? spent.usd : null),
      ),
      gauge("Tokens", compact, spent.tokens, budget.tokens),
      gauge("Time", duration, page.seconds, 60 * budget.minutes),
    ),
    h(
      "p.facts.about",
      h("code", goal.id),
      goal.priority !== 0 && h("span", `priority ${goal.priority}`),
      goal.parent && h("a", { href: `#/goals/${goal.parent}` }, `from ${goal.parent}`),
    ),
  ];
}

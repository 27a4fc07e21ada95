// A goal that is paused, and the budget with which it would go on.

import { h } from "../shared/dom.js";
import { duration, usd, whole } from "../shared/format.js";
import { BUDGET, budgetFields, budgetOf, explained, NO_BUDGET } from "../shared/parts.js";

const AMOUNTS = {
  usd,
  tokens: (number) => `${whole(number)} tokens`,
  minutes: (number) => duration(60 * number),
};

export function pauseView(goal, page) {
  const { status, pending, questions, budget } = goal;
  // Nobody knows how long the rest will take, so as much time again is offered.
  const minutes = goal.seconds >= 60 * budget.minutes ? 2 * budget.minutes : null;
  const needed = { ...goal.needed, minutes };
  const short = Object.keys(BUDGET).filter((name) => needed[name]);
  if (status !== "paused" || pending.length || (questions.length && !short.length)) return null;
  const totals = Object.fromEntries(short.map((name) => [name, String(needed[name])]));
  const draft = page.draft(`budget ${JSON.stringify(totals)}`, { ...NO_BUDGET, ...totals });
  const onsubmit = (event) => {
    event.preventDefault();
    page.command("resume", { budget: budgetOf(draft) }, draft);
  };
  const lack = (name) => {
    const [amount, total] = [AMOUNTS[name], needed[name]];
    const more = `${amount(total - budget[name])} more, which makes ${amount(total)} in all.`;
    return h(
      "p",
      name === "minutes" ? `Its time is up. Give it ${more}` : `Its next steps need ${more}`,
    );
  };
  const fields = h("div.fields.totals", budgetFields(draft, budget, page.me.limits));
  return h(
    "form.question",
    { onsubmit, "data-key": "paused" },
    h("h2", short.length ? "It needs more budget" : "Paused"),
    short.length
      ? [
          short.map(lack),
          h("small", "Each number is a new total. Give more, and it need not stop again so soon."),
          fields,
          h("details", h("summary", "Why it stopped"), goal.reason && explained(goal.reason)),
        ]
      : [
          goal.reason && explained(goal.reason),
          h("details", h("summary", "Change the budget"), fields),
        ],
    page.problemAt(draft),
    h("div.buttons", h("button.primary", { "aria-disabled": page.sending }, "Resume")),
  );
}

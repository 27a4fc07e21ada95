// How the work stands, in a few lines, with what is being written.

import { h } from "../shared/dom.js";
import { count, duration, joined, whole } from "../shared/format.js";
import { isOpen, status } from "../shared/parts.js";
import { tailView } from "./writing.js";

const MAX_ROWS = 8;
const MAX_TAILS = 3;
const URGENCY = ["running", "failed", "waiting", "done", "skipped"];
const ROLES = { plan: "Planning", check: "Final checks" };

export function progressView(goal, page) {
  const [done, total] = page.tally;
  const own = (page.progress?.tasks ?? []).filter(
    ({ role, status }) => status === "running" || (role === "work" && page.isCounted(status)),
  );
  const urgent = own.toSorted((a, b) => URGENCY.indexOf(a.status) - URGENCY.indexOf(b.status));
  const isShownBelow = goal.rows || goal.questions.some(({ kind }) => kind === "plan");
  const chosen = new Set(isShownBelow ? [] : urgent.slice(0, MAX_ROWS));
  const writing = [...chosen].filter((task) => task.role === "work" && page.tails.of(task));
  const noun = goal.rows ? "row" : "task";
  const headline = isOpen(goal)
    ? joined(doing(goal, total), total > 0 && `${whole(done)} of ${count(total, noun)} done`)
    : joined(`Worked for ${duration(goal.seconds)}`, total > 0 && count(total, noun));
  const row = (task) =>
    h(
      "li",
      { "data-key": task.id },
      h(
        "button",
        { onclick: () => page.openTask(task.id) },
        h("span.name", nameOf(task)),
        h("span.quiet", joined(task.total > 0 && `${task.done} of ${task.total}`, task.text)),
        status(task.status),
      ),
      writing.slice(0, MAX_TAILS).includes(task) && tailView(task, page),
    );
  return [
    h(
      chosen.size ? "details.progress" : "div.progress",
      { "data-key": `progress ${isOpen(goal)}`, open: isOpen(goal) },
      h(
        `${chosen.size ? "summary" : "p"}.headline${goal.status === "running" ? ".busy" : ""}`,
        headline,
      ),
      chosen.size > 0 && h("ul", own.filter((task) => chosen.has(task)).map(row)),
    ),
    goal.status === "running" && !goal.pending.length && goal.reason && h("p.quiet", goal.reason),
  ];
}

const nameOf = (task) => ROLES[task.role] ?? (task.reviews ? `Review of ${task.reviews}` : task.id);

function doing(goal, total) {
  if (goal.status === "running") return total ? "Working" : "Getting started";
  if (goal.pending.length) return "Going on";
  return goal.questions.length ? "Waiting for an answer" : "Paused";
}

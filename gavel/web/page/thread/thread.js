// A goal as a conversation: the goals before it, its request, its work, and a box to go on.

import { goalPath, post } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { cost, duration, joined } from "../shared/format.js";
import { explained, icon, isOpen, loaded, problem, status } from "../shared/parts.js";
import { deliverableView } from "./deliverable.js";
import { pauseView } from "./pause.js";
import { progressView } from "./progress.js";
import { conversationView, requestView } from "./turn.js";

const ENDS = {
  failed: ["div.notice.bad", "This goal failed"],
  partial: ["div.notice.warn", "Not all of the work passed its checks"],
  cancelled: ["div.notice", "This goal was cancelled"],
};
const REASON_CHARS = 250;

export function threadView(goal, page) {
  const { turn, earlier, asking } = page;
  const owned = goal.questions.map((each) => ({ ...each, goal: goal.id, owner: goal.owner }));
  const questions = asking.still(owned);
  const more = { onclick: () => page.showEarlier() };
  return [
    h(
      "div.flow",
      page.hasEarlier && h("button.link.centred", more, "Show earlier goals"),
      earlier.map((each, at) => earlierView(each, earlier[at - 1], page)),
    ),
    h(
      "article.turn.flow.latest",
      requestView(turn, earlier.at(-1)),
      conversationView(goal),
      progressView(goal, page),
      h(
        "div.asks.flow",
        { "aria-live": "polite", tabindex: -1 },
        problem(asking.refusal),
        questions.map((question) => asking.card(question)),
        pauseView(goal, page),
      ),
      page.batch?.view(goal, page),
      outcomeView(turn, page),
      !isOpen(goal) && !goal.rows && retryView(goal, page),
    ),
    boxView(goal, questions, page),
  ];
}

function outcomeView(turn, page) {
  const goal = turn.goal.data;
  if (isOpen(goal)) return h("div.flow", goal.rows && deliverableView(turn, page));
  const [selector, title] = ENDS[goal.status] ?? [];
  const reason = goal.reason && explained(goal.reason, REASON_CHARS);
  return h(
    "div.flow",
    title && h(selector, h("strong", title), reason),
    deliverableView(turn, page),
  );
}

function earlierView(turn, before, page) {
  const body = (goal) => [
    requestView(turn, before),
    conversationView(goal),
    h(
      "p.facts",
      status(goal.status),
      joined(duration(goal.seconds), cost(goal)),
      h("a", { href: `#/goals/${goal.id}` }, "Open this goal"),
    ),
    outcomeView(turn, page),
  ];
  const isGone = turn.goal.error?.status === 404;
  return h(
    "article.turn.flow",
    { "data-key": turn.id },
    isGone ? h("p.quiet.centred", "An earlier goal was deleted.") : loaded(turn.goal, body),
  );
}

function retryView(goal, page) {
  const draft = page.draft("retry", {});
  const retry = { "aria-disabled": page.sending, onclick: () => page.fork({}, draft) };
  return [
    h(
      "div.buttons",
      h(goal.status === "done" ? "button.plain" : "button", retry, icon("again"), "Retry"),
    ),
    page.problemAt(draft),
  ];
}

function noteFor(goal, questions) {
  if (questions.length) return "A message does not answer a question.";
  return goal.status === "paused" ? "It is read once you resume." : "It is read at the next step.";
}

function boxView(goal, questions, page) {
  const { composer } = page;
  const tell = async (message) => {
    try {
      await post(goalPath(goal.id, "tell"), { message });
      if (composer.draft.fields.text === message) composer.draft.set({ text: "" });
    } finally {
      page.refresh();
    }
  };
  const message = {
    label: "Message",
    hint: "Add something, or change course",
    action: "Send",
    note: noteFor(goal, questions),
    send: tell,
  };
  const revision = {
    label: "Revision",
    hint: "Ask for changes, or a follow-up",
    action: "Revise",
    isRevision: true,
    send: () => composer.submit({ from: goal.id }),
  };
  const afresh = {
    label: "Goal",
    hint: "There is nothing to revise here. Start a new goal",
    action: "Start",
    send: () => composer.submit(),
  };
  const purpose = isOpen(goal) ? message : goal.may_revise ? revision : afresh;
  // Docked, it would lie over what the goal waits for.
  const isWaiting = questions.length > 0 || goal.status === "paused";
  return h(isWaiting ? "div.box" : "div.box.docked", composer.view(purpose));
}

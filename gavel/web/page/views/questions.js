// The questions that wait for this user, who as an approver may not see their goals.

import { h, patch } from "../shared/dom.js";
import { joined } from "../shared/format.js";
import { empty, loaded, problem, some } from "../shared/parts.js";
import { Asking } from "../thread/asking.js";

const MAX_SHOWN = 100;

export function showQuestions(root, { me, signal, sidebar }) {
  const { questions } = sidebar;
  const asking = new Asking(me, signal, draw, () => {
    sidebar.refresh();
    root.closest("main")?.focus({ preventScroll: true });
  });

  function card(question) {
    const { goal, owner, metadata } = question;
    const about = h(
      "p.facts",
      joined(`For ${owner}`, ...Object.entries(metadata).map((pair) => pair.join(": "))),
      me.admin || owner === me.name
        ? h("a", { href: `#/goals/${goal}` }, "Open the goal")
        : h("code", goal),
    );
    return asking.card(question, about);
  }

  function draw() {
    const cards = (data) => {
      const open = asking.still(data.questions);
      return open.length
        ? h("div.stack", some(open, MAX_SHOWN, card))
        : empty("Nothing waits for you", "Questions and approvals that you may answer come here.");
    };
    const body = loaded(questions, cards);
    patch(root, h("div.page.column.stack", h("h1", "Questions"), problem(asking.refusal), body));
  }

  sidebar.addEventListener("questions", draw, { signal });
  questions.refresh();
  document.title = "Questions · Gavel";
  draw();
}

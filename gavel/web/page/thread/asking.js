// Questions, each whole and with the means to answer it.

import { afterOutage, goalPath, post } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { valueText, when } from "../shared/format.js";
import { Draft } from "../shared/kept.js";
import { markdown } from "../shared/markdown.js";
import { problem, sendOnEnter } from "../shared/parts.js";

// Longer than any double click.
const SETTLE_MS = 1000;
const MAX_REASON_CHARS = 1000;
const CALL = /^Run [^(]*\((?:"[^"\\]*(?:\\.[^"\\]*)*"|[^")])*\)\?\s*/s;
// A list inside a task's text is no task.
const PLANNED = /\n {2}(?![\s*-])(.+? \([^()\n]+\)): /;
// These could hide or reorder a part of what is approved.
const UNSEEN = /(?![\n\t])[\p{Cc}\p{Cf}]/gu;

const keyOf = ({ goal, id }) => `${goal} ${id}`;
const spelt = (text) => text.replace(UNSEEN, (sign) => `\\u{${sign.codePointAt(0).toString(16)}}`);

export class Asking {
  #drafts = new Map();
  #answered = new Set();
  #shown = [];
  #unsettled = null;
  #isSending = false;
  #failed = null;
  /** Why an answer came too late. Its question has gone, so it is shown apart, until the next. */
  refusal = null;

  /** `answered()` is called after each answer. */
  constructor(me, signal, draw, answered) {
    Object.assign(this, { me, signal, answered, draw: () => signal.aborted || draw() });
    afterOutage(signal, this.#forgetFailure);
  }

  #forgetFailure = () => {
    this.#failed = null;
    this.draw();
  };

  /** Those to draw now. Once they have moved, a click may be meant for the one that was there. */
  still(questions) {
    const open = questions.filter((question) => !this.#answered.has(keyOf(question)));
    const keys = open.map(keyOf);
    if (keys.some((key) => !this.#shown.includes(key))) this.refusal = null;
    if (this.#shown.some((key, place) => keys[place] !== key)) {
      clearTimeout(this.#unsettled);
      this.#unsettled = setTimeout(() => {
        this.#unsettled = null;
        this.draw();
      }, SETTLE_MS);
    }
    this.#shown = keys;
    return open;
  }

  #draft(question) {
    const key = keyOf(question);
    if (!this.#drafts.has(key))
      this.#drafts.set(key, new Draft(key, { text: "" }, this.#forgetFailure));
    return this.#drafts.get(key);
  }

  async #send(question, verb, body) {
    if (this.#isSending) return;
    [this.#isSending, this.#failed, this.refusal] = [true, null, null];
    this.draw();
    try {
      await post(goalPath(question.goal, verb), { question: question.id, ...body });
      this.#answered.add(keyOf(question));
      this.#draft(question).clear();
    } catch ({ status, message }) {
      if (status === 409) this.refusal = message;
      else this.#failed = { key: keyOf(question), message };
    }
    this.#isSending = false;
    this.draw();
    if (!this.#failed) this.answered();
  }

  #button(selector, label, act) {
    const onclick = () => !this.#unsettled && act();
    const isHeld = this.#isSending || Boolean(this.#unsettled);
    return h(selector, { type: "button", "aria-disabled": isHeld, onclick }, label);
  }

  /** `question` has its `goal` and `owner`, as those of GET /questions do. */
  card(question, about) {
    const { kind, approvers, owner, expires_at } = question;
    const { name, groups } = this.me;
    const mayAnswer =
      !approvers.length || (owner !== name && approvers.some((n) => [name, ...groups].includes(n)));
    const title = titleOf(question, mayAnswer);
    return h(
      "section.question",
      { "data-key": keyOf(question), "aria-label": title },
      h("h2", title),
      about,
      bodyOf(question),
      expires_at && h("small", `Without an answer by ${when(expires_at, true)}, it is denied.`),
      mayAnswer && (kind === "ask" ? this.#answering(question) : this.#approving(question)),
      this.#failed?.key === keyOf(question) && problem(this.#failed.message),
    );
  }

  #answering(question) {
    const draft = this.#draft(question);
    const answer = (text) => text.trim() && this.#send(question, "answer", { answer: text });
    const onsubmit = (event) => {
      event.preventDefault();
      answer(draft.fields.text);
    };
    const choices = question.choices.map((text) =>
      this.#button("button", text, () => answer(text)),
    );
    return [
      choices.length > 0 && h("div.choices", choices),
      h(
        "form.reply",
        { onsubmit },
        h("textarea", {
          ...draft.bound("text"),
          "aria-label": "Your answer",
          placeholder: choices.length ? "Or answer in your own words" : "Your answer",
          onkeydown: sendOnEnter,
        }),
        h("button.primary", { "aria-disabled": !draft.fields.text.trim() }, "Answer"),
        this.#button("button.plain", "Skip", () => this.#send(question, "deny")),
      ),
    ];
  }

  #approving(question) {
    const draft = this.#draft(question);
    const reason = draft.fields.text.trim();
    const isPlan = question.kind === "plan";
    const label = isPlan ? "What should change" : "Reason";
    const denial = isPlan ? (reason ? "Plan again" : "Cancel the goal") : "Deny";
    const act = (verb) => () => this.#send(question, verb, { reason });
    return h(
      "div.reply",
      h("textarea", {
        ...draft.bound("text"),
        "aria-label": label,
        maxlength: MAX_REASON_CHARS,
        placeholder: isPlan ? "Or say what should change" : "A reason, if you deny it",
      }),
      this.#button(reason ? "button" : "button.primary", "Approve", act("approve")),
      this.#button(reason ? "button.primary" : "button", denial, act("deny")),
    );
  }
}

function titleOf({ kind, approvers }, mayAnswer) {
  if (!mayAnswer) return `Waiting for the approval of ${approvers.join(" or ")}`;
  return (
    { ask: "A question for you", plan: "The plan needs your approval" }[kind] ??
    "Your approval is needed"
  );
}

function bodyOf({ kind, text, tool, specialist, arguments: given }) {
  if (kind === "ask") return markdown(text);
  if (kind === "plan") {
    const [first, ...rest] = text.split(PLANNED);
    const step = (name, at) =>
      at % 2 === 0 && h("li", h("p.verbatim", rest[at + 1]), h("small", name));
    return [h("p.verbatim", first), h("ol.plan", rest.map(step))];
  }
  if (!given || !CALL.test(text)) return h("pre", spelt(text));
  const argument = ([name, value]) => [h("dt", spelt(name)), h("dd", spelt(valueText(value)))];
  return [
    h(
      "p",
      `${specialist ?? "An agent"} wants to run `,
      h("code", tool),
      ". ",
      text.replace(CALL, ""),
    ),
    Object.keys(given).length > 0 && h("dl.arguments", Object.entries(given).map(argument)),
  ];
}

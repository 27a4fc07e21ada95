// What a goal can say beside its text: files to deliver, checks, a batch, its budget and its ways.

import { h } from "../shared/dom.js";
import { budgetFields, budgetOf, icon, NO_BUDGET } from "../shared/parts.js";

const STRATEGIES = {
  auto: "Auto: what works best",
  solo: "Solo: one bidder",
  reviewed: "Reviewed by a critic",
  swarm: "Swarm: best of three",
};
const CHECKS = {
  contains: ["The answer contains", "recommend"],
  matches: ["It matches the pattern", String.raw`\d+ EUR`],
  max_words: ["It has at most (words)", "300"],
  file: ["This file is delivered", "notes.txt"],
  run: ["This command passes", "python -m pytest -q"],
};
const TABLE = /\.(csv|tsv|jsonl?|ndjson|xls[xm]?)$/i;

export const DEFAULTS = {
  ...NO_BUDGET,
  deliver: "",
  checks: [],
  for_each: "",
  strategy: "auto",
  ask: true,
  approve_plan: false,
  web: false,
};

/** Those that a goal's revision starts with, since the server gives it the defaults. */
export function lasting({ fields: { usd, tokens, minutes, strategy, ask, approve_plan, web } }) {
  return { usd, tokens, minutes, strategy, ask, approve_plan, web };
}

const options = (labels) =>
  Object.entries(labels).map(([value, label]) => h("option", { value }, label));

export const countChosen = ({ fields }) =>
  Object.keys(DEFAULTS).filter((name) => String(fields[name]) !== String(DEFAULTS[name])).length;

export function optionsView(draft, inputs, me, { isRevision }) {
  const tick = (name, label) =>
    h("label.tick", h("input", { type: "checkbox", ...draft.bound(name) }), label);
  const deliver = { ...draft.bound("deliver"), placeholder: "report.docx, slides.pptx" };
  return h(
    "div.options",
    h(
      "div.ticks",
      tick("ask", "Ask me when something is unclear"),
      tick("approve_plan", "Show me the plan first"),
      tick("web", "Allow the web"),
    ),
    h(
      "div.fields",
      h("label.field", "Files to deliver", h("input", deliver)),
      !isRevision && batchField(draft, inputs),
      h("label.field", "Strategy", h("select", draft.bound("strategy"), options(STRATEGIES))),
    ),
    h(
      "fieldset",
      h("legend", "Budget"),
      h("div.fields.totals", budgetFields(draft, me.default_budget, me.limits)),
    ),
    checksView(draft),
  );
}

function batchField(draft, inputs) {
  const sources = [...inputs.picks].flatMap(([name, { files }]) => {
    if (!files.has(name)) return [[`${name}/`, `Each file in ${name}`]];
    return TABLE.test(name) ? [[name, `Each row of ${name}`]] : [];
  });
  const { for_each } = draft.fields;
  const labels = {
    "": sources.length ? "No, do it once" : "Needs a table or folder",
    ...(for_each && { [for_each]: `${for_each}, which is not added` }),
    ...Object.fromEntries(sources),
  };
  return h("label.field", "Repeat for each", h("select", draft.bound("for_each"), options(labels)));
}

function checksView(draft) {
  const { checks } = draft.fields;
  const row = (check, at) => {
    const bound = (name, label) => ({
      "aria-label": `${label} ${at + 1}`,
      value: check[name],
      oninput: ({ target }) =>
        draft.set({ checks: checks.with(at, { ...check, [name]: target.value }) }),
    });
    const kinds = Object.entries(CHECKS).map(([value, [label]]) => h("option", { value }, label));
    const kind = check.kind === "max_words" ? { type: "number", min: 1 } : {};
    const remove = {
      type: "button",
      "aria-label": `Remove check ${at + 1}`,
      onclick: () => draft.set({ checks: checks.toSpliced(at, 1) }),
    };
    return h(
      "div.check",
      h("select", bound("kind", "Kind of check"), kinds),
      h("input", { ...bound("text", "Check"), ...kind, placeholder: CHECKS[check.kind][1] }),
      h("button.plain", remove, icon("cross")),
    );
  };
  const add = ({ target }) => {
    const fieldset = target.closest("fieldset");
    draft.set({ checks: [...checks, { kind: "contains", text: "" }] });
    fieldset.querySelector(".check:last-child select").focus();
  };
  return h(
    "fieldset",
    h("legend", "Checks"),
    h("div.stack", checks.map(row)),
    h(
      "p.facts",
      h("button.link", { type: "button", onclick: add }, "Add a check"),
      "Code runs each on the result. Work that fails one is done again.",
    ),
  );
}

/** The fields of a submission. */
export function chosen(draft) {
  const { deliver, checks, for_each, strategy, ask, approve_plan, web } = draft.fields;
  const check = ({ kind, text }) => ({ [kind]: kind === "max_words" ? Number(text) : text });
  return {
    deliver: deliver.split(",").flatMap((name) => name.trim() || []),
    checks: checks.filter(({ text }) => text.trim()).map(check),
    budget: budgetOf(draft),
    ...(for_each && { for_each }),
    strategy,
    ask,
    approve_plan,
    web,
  };
}

// The answer with its files, what was checked and read, and the passage behind a citation.

import { fixed, h } from "../shared/dom.js";
import { count, joined, whole } from "../shared/format.js";
import { markdown } from "../shared/markdown.js";
import { Letters, mark } from "../shared/marking.js";
import { fold, list, some, status } from "../shared/parts.js";
import { claimsView, verdictOf } from "./claims.js";
import { isWorthShowing } from "./previews.js";

const MAX_LISTED = 200;
const MAX_OPEN = 3;
const MAX_CAUTIONS = 5;

const label = (source) => joined(source.source, source.place);

export function deliverableView(turn, page) {
  const goal = turn.goal.data;
  const { sources, claims, effects } = goal;
  const open = (source, claim) => page.openPanel({ source, claim });
  const sourceRow = (source) =>
    h(
      "button.source",
      { onclick: () => open(source) },
      h("span.cite", source.number),
      label(source),
    );
  const cautions = [
    ...goal.tasks.flatMap((task) =>
      task.objections.map((text) => `The critic objects to ${task.id}: ${text}`),
    ),
    ...goal.warnings,
  ];
  const effect = ({ tool, arguments: given, status: outcome, approved_by }) =>
    h(
      "p.input",
      status(outcome),
      h(
        "span",
        h("code", `${tool}(${JSON.stringify(given)})`),
        approved_by && h("small", ` approved by ${approved_by}`),
      ),
    );
  return [
    goal.answer &&
      !goal.rows &&
      h("div.answer", { dir: "auto" }, markdown(ownText(goal), { claims, sources, open })),
    cautions.length > 0 && cautionsView(cautions),
    filesView(turn, turn === page.turn),
    h(
      "div.folds",
      claimsView(turn, page),
      checksView(goal.checks),
      sources.length > 0 &&
        fold("Sources", count(sources.length, "passage"), some(sources, MAX_LISTED, sourceRow)),
      inputsView(goal.documents),
      effects.length > 0 &&
        fold("Actions", count(effects.length, "call"), some(effects, MAX_LISTED, effect)),
    ),
  ];
}

/** The answer ends with its sources as plain lines, and the page has a better list. */
function ownText({ answer, sources }) {
  const end = sources.length ? answer.lastIndexOf("\n\nSources:\n[1] ") : -1;
  return end < 0 ? answer : answer.slice(0, end);
}

function filesView({ goal: { data: goal }, files: { data: listed }, previews }, isLatest) {
  const { files, deleted, in_repository, rows } = goal;
  if (!files.length && !deleted.length) return null;
  const opened = isLatest && !in_repository && !rows ? files.filter(isWorthShowing) : [];
  const file = (name, at) => {
    const bytes = listed?.delivered[name]?.size;
    // A batch's first file is its table of results, which changes and is shown above.
    if (rows && at === 0) return previews.view({ name, isOpen: false, mayOpen: false });
    const isOpen = opened.slice(0, MAX_OPEN).includes(name);
    return (bytes !== undefined || !isOpen) && previews.view({ name, bytes, isOpen });
  };
  return h(
    "div.stack.files",
    in_repository && previews.view({ name: "changes.patch", isPatch: true, isOpen: isLatest }),
    some(files, MAX_LISTED, file),
    deleted.length > 0 && h("p.quiet", `Deleted: ${deleted.join(", ")}`),
  );
}

function cautionsView(cautions) {
  const rest = cautions.slice(MAX_CAUTIONS);
  return h(
    "div.cautions",
    list("Before you rely on it", cautions.slice(0, MAX_CAUTIONS)),
    rest.length > 0 && h("details", h("summary", `${whole(rest.length)} more`), list("", rest)),
  );
}

function checksView(checks) {
  const groups = [...Map.groupBy(checks, (check) => check.after)];
  const tally = ([after, own]) =>
    status(after === "passed" ? "done" : after, `${own.length} ${after}`);
  const row = ({ command, summary }) => h("p", h("code", command), ` ${summary}`);
  return checks.length > 0 && fold("Checks", groups.map(tally), checks.map(row));
}

function inputsView({ used, unused, unreadable, skipped }) {
  const groups = [
    ["unreadable", "failed", Object.entries(unreadable)],
    ["skipped", "partial", Object.entries(skipped)],
    ["used", "done", used.map((name) => [name])],
    ["unused", "waiting", unused.map((name) => [name])],
  ].filter(([, , entries]) => entries.length);
  const rows = ([title, tone, entries]) =>
    some(entries, MAX_LISTED, ([name, why]) =>
      h("p.input", status(tone, title), h("span", name, why && h("span.quiet", `: ${why}`))),
    );
  const tally = ([title, tone, entries]) => status(tone, `${entries.length} ${title}`);
  return groups.length > 0 && fold("Inputs", groups.map(tally), groups.map(rows));
}

/** The words that the citing claim rests on are marked. An unsupported one rests on none. */
export function passageView({ number, source, place, passage, recalled }, claim) {
  const isLink = /^https?:\/\/\S+$/i.test(source);
  const evidence = claim?.verdict === "unsupported" ? [] : (claim?.evidence ?? []);
  const marked = () => {
    const quotation = h("blockquote.passage", { dir: "auto" }, passage);
    const letters = new Letters(quotation);
    const own = evidence.filter((words) => words.source === source);
    const spans = own.map(({ quote }) => letters.find(quote)).filter(Boolean);
    mark(
      "mark",
      spans.flatMap((span) => letters.pieces(span)),
    );
    return quotation;
  };
  return [
    h("p.facts", joined(`Source ${number}`, place, recalled && `from memory, read on ${recalled}`)),
    h(
      "h2",
      isLink
        ? h("a", { href: source, target: "_blank", rel: "noopener noreferrer" }, source)
        : source,
    ),
    claim && h("div.claim", verdictOf(claim)),
    fixed([passage, claim], marked),
    h("p.quiet", "The passage as the agent read it."),
  ];
}

// The answer with its citations and files, and the passage behind a citation.

import { claimsView } from "./claims.js";
import { h } from "./dom.js";
import { joined } from "./format.js";
import { isOpen } from "./goal-head.js";
import { markdown } from "./markdown.js";
import { empty, list, section } from "./parts.js";

const FIGURE = /(\d+(?:[.,]\d+)*)/;
const MAX_LISTED = 200;

export function deliverableView(goal, page) {
  const { answer, sources, files, deleted } = goal;
  const hasPatch = goal.in_repository && files.length + deleted.length > 0;
  if (!answer && !files.length && !hasPatch && !goal.claims.length) {
    return isOpen(goal)
      ? empty(
          "Nothing is delivered yet",
          "The deliverable appears here once it has passed its checks.",
        )
      : empty("Nothing was delivered", "The tasks under Work show how far it came.");
  }
  const opening = (source, claim) => ({
    "aria-current": page.panel?.source?.number === source.number,
    onclick: () => page.openPanel({ source, claim }),
  });
  const cite = (number, claim) => {
    const source = sources[number - 1];
    return (
      source &&
      h(
        "button.cite",
        { ...opening(source, claim), "aria-label": `Source ${number}`, title: label(source) },
        number,
      )
    );
  };
  const sourceRow = (source) =>
    h("button.source", opening(source, ""), h("span.cite", source.number), label(source));
  const file = (name, route) =>
    h(
      "button",
      { "aria-label": `Download ${name}`, onclick: () => page.download(name, route) },
      `↓ ${name}`,
    );
  const cautions = [
    ...goal.warnings,
    ...goal.tasks.flatMap((task) =>
      task.objections.map((text) => `The critic objects to ${task.id}: ${text}`),
    ),
  ];
  return [
    cautions.length > 0 && h("div.notice.warn", list("Before you rely on it", cautions)),
    answer && h("article.card.paper.prose", body(goal, cite)),
    hasPatch && section("Patch", null, h("div.chips", file("changes.patch", ["diff"]))),
    files.length > 0 && section("Files", null, h("div.chips", files.map((name) => file(name)))),
    deleted.length > 0 && section("Deleted", null, h("p.quiet", deleted.join(", "))),
    list(
      "Checks",
      goal.checks.map((check) => `${check.command}: ${check.summary}`),
    ),
    claimsView(goal.claims, page),
    sources.length > 0 && section("Sources", null, h("div.sources", sources.map(sourceRow))),
    documents(goal.documents),
  ];
}

const label = (source) => joined(source.source, source.place);

function body({ answer, sources }, cite) {
  if (/^\s*(\{|\[\{)/.test(answer)) return h("pre", answer);
  // The answer ends with its sources as plain lines, and the page has a better list.
  const end = sources.length ? answer.lastIndexOf("\n\nSources:\n[1] ") : -1;
  return markdown(end < 0 ? answer : answer.slice(0, end), cite);
}

function documents({ unused, unreadable, skipped }) {
  const lines = [
    ...[...Object.entries(unreadable), ...Object.entries(skipped)].map(
      ([name, why]) => `${name}: ${why}`,
    ),
    ...unused.map((name) => `${name}: not cited`),
  ];
  const more = lines.length > MAX_LISTED ? [`and ${lines.length - MAX_LISTED} more`] : [];
  return list("Inputs that were not used", [...lines.slice(0, MAX_LISTED), ...more]);
}

/** Figures that the citing text shares with the passage are marked. */
export function passageView({ number, source, place, passage, recalled }, claim) {
  const figures = new Set(
    claim
      .replace(/\[[\d, ]+\]/g, "")
      .split(FIGURE)
      .filter((_, index) => index % 2),
  );
  const isLink = /^https?:\/\/\S+$/i.test(source);
  return [
    h("p.facts", joined(`Source ${number}`, place, recalled && `from memory, read on ${recalled}`)),
    h(
      "h2",
      isLink
        ? h("a", { href: source, target: "_blank", rel: "noopener noreferrer" }, source)
        : source,
    ),
    h(
      "blockquote.passage",
      passage.split(FIGURE).map((piece) => (figures.has(piece) ? h("mark", piece) : piece)),
    ),
    h("p.quiet", "The passage as the agent read it."),
  ];
}

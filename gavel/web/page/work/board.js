// A goal's board: topics with their conflicts first, then notes and posted results.

import { h } from "../shared/dom.js";
import { count, whole } from "../shared/format.js";
import { markdown } from "../shared/markdown.js";
import { empty, list, section, status } from "../shared/parts.js";

const MAX_SHOWN = 200;

export function boardView({ topics, notes, results, repairs }, page) {
  if (!topics.length && !notes.length && !results.length) {
    return empty("The board is empty", "Agents post their notes and results here for each other.");
  }
  const note = ({ text, task }) =>
    h(
      "blockquote.note",
      h("p", text.replace(` (from task ${task})`, "")),
      task && h("button.link", { onclick: () => page.openTask(task) }, task),
    );
  const topic = ({ name, conflict, values }) =>
    h(
      conflict ? "article.card.topic.conflict" : "article.card.topic",
      h("header.spread", h("h3", name), conflict && status("conflict")),
      conflict &&
        h("p.quiet", "These were written unaware of each other. Agents are shown all of them."),
      h("div.cards", values.map(note)),
    );
  return [
    repairs > 0 &&
      h("p.notice", `A damaged copy of this board was repaired ${count(repairs, "time")}.`),
    part(
      "Topics",
      "div.stack",
      topics.toSorted((a, b) => b.conflict - a.conflict),
      topic,
    ),
    part("Notes", "div.cards", notes, note),
    part("Results", "div.card.results", results, result),
  ];
}

function part(title, container, items, view) {
  const cut =
    items.length > MAX_SHOWN && h("small", `the first ${MAX_SHOWN} of ${whole(items.length)}`);
  return items.length > 0 && section(title, cut, h(container, items.slice(0, MAX_SHOWN).map(view)));
}

function result({ award, task, phase, answer, files, findings }) {
  return h(
    "details",
    { "data-key": award },
    h(
      "summary",
      h("strong", task ?? "The earlier goal"),
      " ",
      status(phase),
      h("span.quiet", " ", answer.slice(0, 160)),
    ),
    markdown(answer),
    list("Files", files),
    list(
      "Checked findings",
      findings.map(({ text, label }) => [text, " ", h("small", label)]),
    ),
  );
}

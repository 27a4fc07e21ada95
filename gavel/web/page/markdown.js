// A small part of Markdown, built as nodes. HTML, images and links stay the text that they are.

import { h } from "./dom.js";
import { table } from "./parts.js";

// Each span is bounded, so that no text takes long to read.
const INLINE =
  /(`[^`\n]{1,500}`|\*\*[^*\n]{1,500}\*\*|\B\*[^*\s][^*\n]{0,500}\*\B|\[\d{1,4}(?:, ?\d{1,4}){0,50}\](?!\())/;
const FENCE = /^\s*```/;
const HEADING = /^(#{1,6}) +(.*)/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +(.*)/;
const QUOTE = /^> ?/;
const RULE = /^(?:-{3,}|\*{3,})$/;
const isDivider = (line = "") => /^[-|: ]+$/.test(line) && line.includes("|") && line.includes("-");

/** `cite(number, text around it)` gives a citation's node, or nothing if there is no such source. */
export function markdown(text, cite = () => null) {
  const lines = text.split(/\r?\n/);
  const blocks = [];
  let at = 0;
  const take = (belongs) => {
    const from = at;
    while (at < lines.length && belongs(lines[at])) at += 1;
    return lines.slice(from, at);
  };
  const startsTable = () => lines[at].includes("|") && isDivider(lines[at + 1]);
  const isPlain = (line) =>
    line.trim() &&
    !startsTable() &&
    ![FENCE, HEADING, ITEM, QUOTE, RULE].some((kind) => kind.test(line));
  const spans = (text) => inline(text, cite);

  while (at < lines.length) {
    const line = lines[at];
    if (isPlain(line)) {
      blocks.push(h("p", spans(take(isPlain).join("\n"))));
    } else if (FENCE.test(line)) {
      at += 1;
      blocks.push(h("pre", take((line) => !FENCE.test(line)).join("\n")));
      at += 1;
    } else if (startsTable()) {
      const [head, , ...rows] = take((line) => line.includes("|")).map((line) => cells(line, cite));
      blocks.push(table(head, rows));
    } else if (ITEM.test(line)) {
      blocks.push(
        items(
          take((line) => ITEM.test(line)),
          spans,
        ),
      );
    } else if (QUOTE.test(line)) {
      const quoted = take((line) => QUOTE.test(line)).map((line) => line.replace(QUOTE, ""));
      blocks.push(h("blockquote", spans(quoted.join("\n"))));
    } else {
      const heading = HEADING.exec(line);
      if (heading) blocks.push(h(`h${Math.min(heading[1].length + 1, 4)}`, spans(heading[2])));
      else if (RULE.test(line)) blocks.push(h("hr"));
      at += 1;
    }
  }
  return blocks;
}

function cells(line, cite) {
  const texts = line
    .trim()
    .replace(/^\||\|$/g, "")
    .split(/(?<!\\)\|/);
  return texts.map((text) => inline(text.trim().replaceAll("\\|", "|"), cite, line));
}

function items(lines, spans) {
  const item = ([, indent, number, text]) =>
    h(
      number ? "li.numbered" : "li",
      { value: number, style: { "--depth": Math.min(indent.length >> 1, 6) } },
      spans(text),
    );
  return h(
    ITEM.exec(lines[0])[2] ? "ol" : "ul",
    lines.map((line) => item(ITEM.exec(line))),
  );
}

function inline(text, cite, around = text) {
  return text.split(INLINE).map((piece, index, pieces) => {
    // A citation stays on the line of the word before it.
    if (index % 2 === 0)
      return pieces[index + 1]?.startsWith("[") ? piece.replace(/ $/, "\u00a0") : piece;
    if (piece.startsWith("`")) return h("code", piece.slice(1, -1));
    if (piece.startsWith("**")) return h("strong", inline(piece.slice(2, -2), cite, around));
    if (piece.startsWith("*")) return h("em", inline(piece.slice(1, -1), cite, around));
    const citations = piece.match(/\d+/g).map((number) => cite(Number(number), around));
    return citations.every(Boolean) ? h("span.cites", "\u2060", citations) : piece;
  });
}

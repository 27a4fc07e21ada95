// Finds a claim or a quotation in what is drawn, whatever markup and citations lie between its words.

import { h } from "./dom.js";

const LETTER = /[\p{L}\p{N}]/gu;
const REFUTED = /The (?:figure|operand) \D{0,4}?(\d+(?:[.,]\d+)*)/g;
const FIGURE = /\d+(?:[.,]\d+)*/g;

const lettersOf = (text) => (text.match(LETTER) ?? []).join("");

/** The letters and digits under an element, each with its place. */
export class Letters {
  #text = "";
  #places = [];
  #from = 0;
  /** How many letters stand before each citation. */
  cites = new Map();

  constructor(root) {
    this.#read(root);
  }

  #read(node) {
    if (node instanceof Text) {
      for (const { 0: letter, index } of node.data.matchAll(LETTER)) this.#add(letter, node, index);
    } else if (node.matches(".cite")) {
      this.cites.set(node, this.#text.length);
    } else if (!node.matches(".bracketed")) {
      // The claim of a table's row has each cell after the name of its column.
      if (node.dataset.name && node.textContent) this.#add(lettersOf(node.dataset.name), null, 0);
      for (const child of node.childNodes) this.#read(child);
    }
  }

  #add(letters, node, index) {
    this.#text += letters;
    for (let at = 0; at < letters.length; at++) this.#places.push([node, index + at]);
  }

  /** `[start, end]` among the letters, or null. Of equal ones, each call finds the next. */
  find(text) {
    const wanted = lettersOf(text);
    let start = this.#text.indexOf(wanted, this.#from);
    if (start < 0) start = this.#text.indexOf(wanted);
    if (start < 0 || !wanted) return null;
    return [start, (this.#from = start + wanted.length)];
  }

  /** The `{node, from, to}` of each text node that the span touches. */
  pieces([start, end]) {
    const placed = this.#places.slice(start, end).filter(([node]) => node);
    return [...Map.groupBy(placed, ([node]) => node)].map(([node, own]) => ({
      node,
      from: own[0][1],
      to: own.at(-1)[1] + 1,
    }));
  }
}

/** Of a claim's pieces, the figures that its verdict names, or else all of it. */
export function refuted(claim, pieces) {
  const named = new Set([...claim.reason.matchAll(REFUTED)].map(([, figure]) => figure));
  const figures = pieces.flatMap(({ node, from, to }) =>
    [...node.data.slice(from, to).matchAll(FIGURE)]
      .filter(([figure]) => named.has(figure))
      .map(({ 0: figure, index }) => ({
        node,
        from: from + index,
        to: from + index + figure.length,
      })),
  );
  return (figures.length ? figures : pieces).map((piece) => ({ ...piece, title: claim.reason }));
}

export function mark(selector, pieces) {
  // From the back, since marking splits a node and only what stands before stays in place.
  for (const { node, from, to, title } of pieces.toSorted((a, b) => b.from - a.from)) {
    if (from >= node.length) continue;
    const range = new Range();
    range.setStart(node, from);
    range.setEnd(node, Math.min(to, node.length));
    range.surroundContents(h(selector, { title }));
  }
}

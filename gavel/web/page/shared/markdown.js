// A model's Markdown. HTML, pictures and links stay text, so nothing is ever fetched because of it.

import purifier from "../vendor/dompurify.js";
import markdownIt from "../vendor/markdown-it.js";
import { fixed, h } from "./dom.js";
import { Letters, mark, refuted } from "./marking.js";
import { fitted } from "./parts.js";

const CITATION = /( ?\[\d{1,5}(?:\s*,\s*\d{1,5})*\])/;
const JSON_START = /^\s*(\{|\[\s*\{)/;
const ALLOWED = {
  ALLOWED_TAGS:
    "p br hr h2 h3 h4 h5 ul ol li blockquote pre code em strong s table thead tbody tr th td".split(
      " ",
    ),
  ALLOWED_ATTR: ["start", "align"],
  ALLOW_ARIA_ATTR: false,
  ALLOW_DATA_ATTR: false,
  RETURN_DOM_FRAGMENT: true,
};

// A line like `[1]: offer.pdf` would vanish as a reference, and take every [1] with it.
const parser = markdownIt({ html: false, breaks: true }).disable(["reference", "autolink"]);
const { escapeHtml } = parser.utils;
parser.normalizeLink = (address) => address;

const heading = (tokens, at) =>
  `<${tokens[at].nesting < 0 ? "/" : ""}h${Math.min(Number(tokens[at].tag[1]) + 1, 5)}>`;
// The content security policy forbids the style attribute.
const cell = (tokens, at) =>
  `<${tokens[at].tag} align="${tokens[at].attrGet("style")?.split(":")[1] ?? "left"}">`;
Object.assign(parser.renderer.rules, {
  heading_open: heading,
  heading_close: heading,
  th_open: cell,
  td_open: cell,
  link_open(tokens, at, _, env) {
    env.address = tokens[at].attrGet("href");
    return "";
  },
  link_close: (_tokens, _at, _options, env) => escapeHtml(` (${env.address})`),
  image: (tokens, at) => escapeHtml(`${tokens[at].content} (${tokens[at].attrGet("src")})`),
});

/**
 * What the unsupported ones among `claims` got wrong is marked. A citation of one of `sources` is a
 * button, which calls `open(source, the claim that it stands in)`.
 */
export function markdown(text, { claims = [], sources = [], open } = {}) {
  const verdicts = claims.map((claim) => claim.verdict).join();
  return fixed([text, verdicts, sources.length], () => {
    if (JSON_START.test(text)) return h("pre", text);
    const root = h("div.prose", purifier.sanitize(parser.render(text, {}), ALLOWED));
    for (const table of root.querySelectorAll("table")) {
      const place = new Text();
      table.replaceWith(place);
      place.replaceWith(fitted(table));
    }
    const cited = withCitations(root, sources);
    const letters = new Letters(root);
    const found = claims.flatMap((claim) => {
      const span = letters.find(claim.text);
      return span ? [{ claim, span }] : [];
    });
    for (const [button, at] of letters.cites) {
      const around = ({ span: [start, end] }) => start < at && at <= end;
      button.onclick = () => open(cited.get(button), found.find(around)?.claim);
    }
    const wrong = found.filter(({ claim }) => claim.verdict === "unsupported");
    mark(
      "mark.wrong",
      wrong.flatMap(({ claim, span }) => refuted(claim, letters.pieces(span))),
    );
    return root;
  });
}

/** Returns each button's source. */
function withCitations(root, sources) {
  const cited = new Map();
  const button = (source) => {
    const names = { "aria-label": `Source ${source.number}`, title: source.source };
    const made = h("button.cite", names, source.number);
    cited.set(made, source);
    return made;
  };
  const citation = (written) => {
    const own = written.match(/\d+/g).map((number) => sources[number - 1]);
    // The joiner keeps it on the line of the word before it.
    if (own.every(Boolean)) return h("span.cites", "\u2060", own.map(button));
    return h("span.bracketed", written);
  };
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  for (const text of texts.filter((text) => !text.parentElement.closest("code"))) {
    const pieces = text.data.split(CITATION).map((piece, at) => (at % 2 ? citation(piece) : piece));
    if (pieces.length > 1) text.replaceWith(...pieces);
  }
  return cited;
}

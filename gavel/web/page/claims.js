// The verdict on each claim, beside the words that it rests on.

import { h } from "./dom.js";
import { count, joined, whole } from "./format.js";
import { section } from "./parts.js";

const TITLES = { unsupported: "unsupported", unjudged: "not checked", supported: "supported" };
const AT_ONCE = 50;

const badge = (verdict, text) => h("span.status", { "data-status": verdict }, text);

export function claimsView(claims, page) {
  if (!claims.length) return false;
  const groups = Object.groupBy(claims, (claim) => claim.verdict);
  const { verdict, start } = page.claims;
  const all = Object.keys(TITLES).flatMap((name) => groups[name] ?? []);
  const chosen = groups[verdict] ?? all;
  const end = Math.min(start + AT_ONCE, chosen.length);
  const show = (verdict, start) => () => page.set({ claims: { verdict, start } });
  const filter = ([name, title]) =>
    groups[name] &&
    h(
      "button",
      { "aria-pressed": name === verdict, onclick: show(name === verdict ? null : name, 0) },
      badge(name, `${whole(groups[name].length)} ${title}`),
    );
  const pager = [
    h("span.quiet", `${whole(start + 1)} to ${whole(end)}`),
    start > 0 && h("button", { onclick: show(verdict, start - AT_ONCE) }, "Previous"),
    end < chosen.length && h("button", { onclick: show(verdict, end) }, "Next"),
  ];
  const filters = h("div.chips", Object.entries(TITLES).map(filter));
  return section(
    "Claims",
    h("span.quiet", count(claims.length, "claim")),
    h("div.spread", filters, chosen.length > AT_ONCE && h("div.chips", pager)),
    chosen.slice(start, end).map(claimView),
  );
}

function claimView({ text, verdict, by, reason, evidence, dissent, file, place }) {
  const quoted = (role) => (words) => [
    h("blockquote.passage", words.quote),
    h("p.facts", h("strong", role), joined(words.source, words.place)),
  ];
  const agrees = (a) => !dissent.some((b) => a.source === b.source && a.quote === b.quote);
  const facts = joined((verdict !== "unjudged" || by !== "code") && `by ${by}`, file, place);
  return h(
    "div.card.claim",
    h(
      "div",
      h("p.facts", badge(verdict, TITLES[verdict]), facts),
      h("p.said", text),
      h("small", reason),
    ),
    h(
      "div",
      evidence.filter(agrees).map(quoted(verdict === "supported" ? "Evidence" : "Nearest")),
      dissent.map(quoted("Dissent")),
    ),
  );
}

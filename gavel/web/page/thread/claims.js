// The verdict on each claim, beside the words that it rests on.

import { h } from "../shared/dom.js";
import { joined, whole } from "../shared/format.js";
import { fold, pager, status } from "../shared/parts.js";

const TITLES = { unsupported: "unsupported", unjudged: "not checked", supported: "supported" };
const FEW = 10;
const AT_ONCE = 50;

export function claimsView(turn, page) {
  const { claims } = turn.goal.data;
  if (!claims.length) return false;
  const groups = Object.groupBy(claims, (claim) => claim.verdict);
  const verdicts = Object.keys(TITLES).filter((name) => groups[name]);
  const { verdict, start } = turn.claims;
  const chosen = groups[verdict] ?? verdicts.flatMap((name) => groups[name]);
  const show = (verdict, start) => {
    turn.claims = { verdict, start };
    page.paint();
  };
  const tally = (name) => status(name, `${whole(groups[name].length)} ${TITLES[name]}`);
  const filter = (name) =>
    h(
      "button",
      { "aria-pressed": name === verdict, onclick: () => show(name === verdict ? null : name, 0) },
      tally(name),
    );
  const body = [
    claims.length > FEW &&
      h(
        "div.spread.wrapping",
        h("div.chips", verdicts.map(filter)),
        pager(start, AT_ONCE, chosen.length, (start) => show(verdict, start)),
      ),
    chosen.slice(start, start + AT_ONCE).map(claimView),
  ];
  return fold("Claims", verdicts.map(tally), body, "unsupported" in groups && turn === page.turn);
}

export function verdictOf({ text, verdict, by, reason, file, place }) {
  const facts = joined((verdict !== "unjudged" || by !== "code") && `by ${by}`, file, place);
  return h(
    "div",
    h("p.facts", status(verdict, TITLES[verdict]), facts),
    h("p.words", { dir: "auto" }, text),
    h("small", reason),
  );
}

function claimView(claim) {
  const { verdict, evidence, dissent } = claim;
  const quoted = (role) => (words) => [
    h("blockquote.passage", { dir: "auto" }, words.quote),
    h("p.facts", h("strong", role), joined(words.source, words.place)),
  ];
  const agrees = (a) => !dissent.some((b) => a.source === b.source && a.quote === b.quote);
  return h(
    "div.claim",
    verdictOf(claim),
    h(
      "div",
      evidence.filter(agrees).map(quoted(verdict === "supported" ? "Evidence" : "Nearest")),
      dissent.map(quoted("Dissent")),
    ),
  );
}

// The market: each bidder's track record, and the live agents.

import { h, patch } from "../shared/dom.js";
import { compact, count, duration, usd, whole } from "../shared/format.js";
import { Resource } from "../shared/live.js";
import { empty, loaded, meter, model, section, status, table } from "../shared/parts.js";

const EVERY_MS = 5000;
const HEADS = [
  "Skill",
  "Specialist",
  "Model",
  "Attempts",
  "Passed, of those verified",
  "Cost each",
  "Time each",
  "Tokens",
];

export function showMarket(root, { signal }) {
  const draw = () =>
    patch(
      root,
      h(
        "div.page",
        h("h1", "The market"),
        h(
          "p.lead",
          "A bidder is a specialist with one model. Its record counts in every later bid.",
        ),
        loaded(market, ({ agents, bidders }) => [bidderTable(bidders), agentCards(agents)]),
      ),
    );
  const market = new Resource("agents", signal, draw).every(EVERY_MS);
  document.title = "Market · Gavel";
  draw();
}

function bidderTable(bidders) {
  const rows = bidders.toSorted((a, b) => b.attempts - a.attempts).map(row);
  const none = empty("No bidders yet", "They are listed once an agent has started.");
  return section("Bidders", null, rows.length ? h("div.card.bidders", table(HEADS, rows)) : none);
}

function row({ skill, specialist, live, attempts, passed, failed, success, ...bidder }) {
  const none = () => h("span.quiet", "–");
  return [
    skill,
    [h("strong", specialist), !live && h("span.quiet", " (not running)")],
    model(bidder.model),
    whole(attempts),
    success === null
      ? none()
      : h("span.share", meter(success), `${whole(passed)} of ${whole(passed + failed)}`),
    attempts ? usd(bidder.spent_usd === null ? null : bidder.spent_usd / attempts) : none(),
    attempts ? duration(bidder.seconds / attempts) : none(),
    attempts ? compact(bidder.tokens) : none(),
  ];
}

function agentCards(agents) {
  const card = (agent) =>
    h(
      "article.card.seat",
      h(
        "header.spread",
        h("h3", agent.name),
        status(agent.draining ? "draining" : agent.busy ? "running" : "idle"),
      ),
      h("p.quiet.clamp", agent.description),
      meter(agent.busy / agent.slots),
      h("small", `${agent.busy} of ${count(agent.slots, "slot")} busy`),
    );
  const none = empty(
    "No agent is running",
    "Goals wait until one starts. gavel doctor may say why.",
  );
  return section("Agents", null, agents.length ? h("div.cards", agents.map(card)) : none);
}

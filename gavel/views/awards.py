"""One award in a trace: the bids, why the winner won, its steps and how it ended."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gavel.coordinator.tasks import Holding
from gavel.protocols import award as ends
from gavel.protocols import events as ev
from gavel.protocols.cost import FREE, NANO
from gavel.protocols.steps import Entry, Prompts
from gavel.views.shape import Shape
from gavel.views.steps import Labelled, Spent, Step, spent_of, steps_of

TERMS = {
    "capability": "stated capability",
    "success": "track record",
    "idleness": "free capacity",
    "cheapness": "price",
    "exploration": "being less tried",
    "quickness": "speed",
}


class Bid(Shape):
    specialist: str
    model: str
    won: bool
    score: float
    terms: dict[str, float]
    """The weighted parts that add up to the score."""
    expected_usd: float | None
    passed_over: str


class Award(Shape):
    award: str
    agent: str
    specialist: str
    model: str
    allowance: Spent
    output_cap: int | None
    at: float
    """When it was made. While it is open, later by any time for which Gavel has been stopped."""
    why: str
    bids: list[Bid]
    """The best first."""
    steps: list[Step]
    spent: Spent
    ended_at: float | None
    """`at` plus its working time, which leaves out a stop of Gavel and a sleep of the machine."""
    outcome: str | None
    reason: str | None
    """Why it failed, or was put off."""
    end: list[Labelled]
    """How it ended, in words."""


@dataclass
class Recorded:
    """What is stored about an award."""

    awarded: ev.Awarded
    at: float
    holding: Holding
    seconds_before: float
    """Those of its attempt's earlier awards."""
    tally: ends.Tally | None = None
    ended_at: float | None = None


def award_of(recorded: Recorded, log: Sequence[Entry], prompts: Prompts) -> Award:
    awarded, tally = recorded.awarded, recorded.tally
    bids = [
        Bid(
            specialist=bid.specialist,
            model=bid.model,
            won=(bid.specialist, bid.model) == (awarded.specialist, awarded.model),
            score=bid.score,
            terms={term: getattr(bid, term) for term in TERMS},
            expected_usd=None if bid.expected_nano_usd is None else bid.expected_nano_usd / NANO,
            passed_over=bid.passed_over,
        )
        for bid in sorted(awarded.bids, key=lambda bid: -bid.score)
    ]
    return Award(
        **awarded.model_dump(include={"award", "agent", "specialist", "model", "output_cap"}),
        allowance=spent_of(awarded.allowance, awarded.priced),
        at=recorded.holding.since if recorded.ended_at is None else recorded.at,
        why=_why(bids),
        bids=bids,
        steps=steps_of(log, awarded.priced, prompts),
        spent=spent_of(tally.spent if tally else FREE, awarded.priced),
        ended_at=recorded.ended_at,
        outcome=tally.outcome.kind if tally else None,
        reason=getattr(tally.outcome, "reason", None) if tally else None,
        end=[Labelled(label=a, text=b) for a, b in _end(tally.outcome)] if tally else [],
    )


def _end(outcome: ends.Outcome) -> Iterator[tuple[str, str]]:
    match outcome:
        case ends.Delivered(product=product):
            yield "delivered", product.text
            if product.files:
                yield "files", ", ".join(product.files)
            yield from (("check failed", failure) for failure in outcome.failures)
            if outcome.checked and not outcome.failures:
                yield "checks passed", ""
        case ends.Split():
            yield "split into", ", ".join(task.id for task in outcome.tasks)
        case ends.Delegating():
            yield from (("delegated", f"{job.skill}: {job.do}") for job in outcome.jobs)
        case ends.Failed():
            yield "failed", outcome.reason
        case ends.Short(needs=needs):
            usd = f", ${needs.usd:.4f}" if needs.nano_usd else ""
            yield "stopped for budget", f"the next call may take {needs.tokens:,} tokens{usd}"
        case ends.Asking():
            yield "asked", outcome.question.text
        case ends.Deferred():
            yield f"put off ({outcome.why})", outcome.reason
        case ends.Sealed():
            yield "sealed for a hand-over", "the next holder continues from the last step"


def _why(bids: list[Bid]) -> str:
    won = next((bid for bid in bids if bid.won), None)
    others = [bid for bid in bids if bid is not won]
    if won is None or not others:
        return "the only bid"
    second = next((bid for bid in others if not bid.passed_over), None)
    if second is None:
        reasons = dict.fromkeys(bid.passed_over for bid in others)
        return f"the other bids were passed over: {', '.join(reasons)}"
    name = f"{second.specialist} on {second.model}"
    if won.score <= second.score:
        return f"level with {name}; a tie goes by price, then by order"
    term = max(TERMS, key=lambda term: won.terms[term] - second.terms[term])
    return f"{won.score - second.score:.3f} ahead of {name}, mostly on {TERMS[term]}"

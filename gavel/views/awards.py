"""One award in a trace: the bids, why the winner won, its steps and how it ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, PlainSerializer

from gavel.protocols import events as ev
from gavel.protocols.award import Tally
from gavel.protocols.cost import FREE, NANO, Cost
from gavel.protocols.steps import Entry, Prompts
from gavel.views.shape import Shape
from gavel.views.steps import Spent, Step, spent_of, steps_of

TERMS = {
    "capability": "stated capability",
    "success": "track record",
    "idleness": "free capacity",
    "cheapness": "price",
    "exploration": "being less tried",
    "quickness": "speed",
}


def _as_json(value: object) -> object:
    """On the wire a named tuple is a bare list, which would tell a reader nothing."""
    if isinstance(value, Cost):
        return {"usd": value.usd, "tokens": value.tokens}
    if isinstance(value, BaseModel):
        value = dict(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: _as_json(item) for name, item in value.items()}
    return [_as_json(item) for item in value] if isinstance(value, list | tuple) else value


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
    why: str
    bids: list[Bid]
    """The best first."""
    steps: list[Step]
    spent: Spent
    ended_at: float | None
    outcome: str | None
    reason: str | None
    """Why it failed, or was put off."""
    end: Annotated[Tally | None, PlainSerializer(_as_json)]


@dataclass
class Recorded:
    """What is stored about an award."""

    awarded: ev.Awarded
    at: float
    tally: Tally | None = None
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
        at=recorded.at,
        why=_why(bids),
        bids=bids,
        steps=steps_of(log, awarded.priced, prompts),
        spent=spent_of(tally.spent if tally else FREE, awarded.priced),
        ended_at=recorded.ended_at,
        outcome=tally.outcome.kind if tally else None,
        reason=getattr(tally.outcome, "reason", None) if tally else None,
        end=tally,
    )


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

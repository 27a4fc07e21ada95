"""`gavel agents`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from gavel.cli.call import Call
from gavel.cli.figures import dollars, table
from gavel.coordinator.record import BidderRecord, TrackRecord
from gavel.protocols.messages import Heartbeat

_HEADER = ("SPECIALIST", "MODEL", "SKILL", "LOAD", "ATTEMPTS", "PASSED", "FAILED", "SUCCESS")


@dataclass
class Standing:
    specialist: str
    model: str
    skill: str
    replicas: int
    busy: int
    """The awards that the specialist's agents hold, on any model."""
    slots: int
    attempts: int
    passed: int
    failed: int
    success: float | None
    """The share of its verified attempts that passed."""
    tokens: int
    spent_usd: float | None
    seconds: float


async def agents(call: Call) -> int:
    record, live = TrackRecord(), list[Heartbeat]()
    if call.settings.is_used:
        async with call.session() as session:
            record, live = await session.goals.track_record(), await session.roll_call()
    standings = _standings(record, live)
    rows = [(*_HEADER, "TOKENS", "SPENT"), *map(_row, standings)]
    facts = {
        "up": bool(live),
        "bidders": [asdict(standing) for standing in standings],
        "agents": [
            {"name": a.agent, "specialist": a.profile.specialist, "busy": len(a.awards)}
            | {"slots": a.profile.slots, "draining": a.draining}
            for a in sorted(live, key=lambda agent: agent.agent)
        ],
    }
    call.output.report(facts, "\n".join(table(rows)) if standings else "No bidder has a record.")
    if not live:
        call.output.note("No agents are running, so this is the record alone. See: gavel up")
    return 0


def _standings(record: TrackRecord, live: Sequence[Heartbeat]) -> list[Standing]:
    bidders = {
        (specialist, model, skill)
        for skill, specialists in record.bidders.items()
        for specialist, models in specialists.items()
        for model, own in models.items()
        if own.attempts
    }
    bidders |= {
        (agent.profile.specialist, offer.model, skill)
        for agent in live
        for offer in agent.profile.offers
        for skill in agent.profile.skills
        if not skill.startswith("@")
    }
    return [
        _standing(specialist, model, skill, record.bidder(skill, specialist, model), live)
        for specialist, model, skill in sorted(bidders)
    ]


def _standing(
    specialist: str, model: str, skill: str, own: BidderRecord, live: Sequence[Heartbeat]
) -> Standing:
    prices = {
        agent.agent: offer.price
        for agent in live
        for offer in agent.profile.offers
        if (agent.profile.specialist, offer.model) == (specialist, model)
    }
    hosts = [agent for agent in live if agent.agent in prices]
    is_priced = own.spent.nano_usd or not own.spent.tokens or any(prices.values())
    return Standing(
        specialist,
        model,
        skill,
        replicas=len(hosts),
        busy=sum(len(agent.awards) for agent in hosts),
        slots=sum(agent.profile.slots for agent in hosts),
        attempts=own.attempts,
        passed=own.passed,
        failed=own.failed,
        success=own.passed / (own.passed + own.failed) if own.passed or own.failed else None,
        tokens=own.spent.tokens,
        spent_usd=own.spent.usd if is_priced else None,
        seconds=round(own.seconds, 3),
    )


def _row(standing: Standing) -> tuple[str, ...]:
    return (
        standing.specialist,
        standing.model,
        standing.skill,
        f"{standing.busy}/{standing.slots}" if standing.replicas else "off",
        *(f"{count:,}" for count in (standing.attempts, standing.passed, standing.failed)),
        "-" if standing.success is None else f"{standing.success:.0%}",
        f"{standing.tokens:,}",
        "-" if standing.spent_usd is None else dollars(standing.spent_usd),
    )

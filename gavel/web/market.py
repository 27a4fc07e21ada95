"""The routes about the deployment: its agents, and who is asking."""

import asyncio

from fastapi import APIRouter

from gavel.cluster.post import each_message
from gavel.coordinator.record import BidderRecord
from gavel.protocols import messages as msg
from gavel.protocols import subjects
from gavel.protocols.config.limits import LimitsConfig
from gavel.protocols.goal import Budget
from gavel.web.desk import Desk, TheDesk, TheUser
from gavel.web.shapes import Allowed, Shape, allowed

router = APIRouter(tags=["market"])

_ROLL_CALL_SECONDS = 0.3


class Agent(Shape):
    name: str
    specialist: str
    description: str
    skills: list[str]
    models: list[str]
    slots: int
    busy: int
    draining: bool


class Bidder(Shape):
    skill: str
    specialist: str
    model: str
    live: bool
    attempts: int
    passed: int
    failed: int
    success: float
    """The chance that auctions give its first attempts now."""
    spent_usd: float | None
    tokens: int
    seconds: float


class Market(Shape):
    agents: list[Agent]
    bidders: list[Bidder]


class Me(Shape):
    name: str
    admin: bool
    limits: LimitsConfig
    default_budget: Allowed
    models: list[str]
    max_body_mb: float


async def live_agents(desk: Desk) -> list[msg.Heartbeat]:
    heard: dict[str, msg.Heartbeat] = {}

    def hear(message: msg.ToCoordinator) -> None:
        if isinstance(message, msg.Heartbeat):
            heard[message.agent] = message

    bus = desk.link.bus
    unsubscribe = await bus.subscribe(subjects.COORDINATOR, each_message(msg.TO_COORDINATOR, hear))
    try:
        bus.publish(subjects.ALL_AGENTS, msg.TO_AGENT.encode([msg.RollCall()]))
        await asyncio.sleep(_ROLL_CALL_SECONDS)
    finally:
        await unsubscribe()
    return [heard[name] for name in sorted(heard)]


@router.get("/agents")
async def agents(desk: TheDesk) -> Market:
    """The live agents, and each bidder's track record. It names no goal and no user."""
    beats, record = await asyncio.gather(live_agents(desk), desk.goals.track_record())
    live = {
        (skill, beat.profile.specialist, offer.model)
        for beat in beats
        for skill in beat.profile.skills
        for offer in beat.profile.offers
    }
    known = {
        (skill, specialist, model)
        for skill, specialists in record.bidders.items()
        for specialist, models in specialists.items()
        for model in models
        if model
    }
    return Market(
        agents=[_agent(beat) for beat in beats],
        bidders=[
            _bidder(desk, *key, record.bidder(*key), key in live) for key in sorted(live | known)
        ],
    )


def _agent(beat: msg.Heartbeat) -> Agent:
    profile = beat.profile
    return Agent(
        name=beat.agent,
        specialist=profile.specialist,
        description=profile.description,
        skills=list(profile.skills),
        models=[offer.model for offer in profile.offers],
        slots=profile.slots,
        busy=len(beat.awards),
        draining=beat.draining,
    )


def _bidder(
    desk: Desk, skill: str, specialist: str, model: str, record: BidderRecord, live: bool
) -> Bidder:
    config = desk.config.models.get(model)
    unpriced = config is not None and config.input_usd_per_mtok is None
    return Bidder(
        **record.model_dump(include={"attempts", "passed", "failed", "seconds"}),
        skill=skill,
        specialist=specialist,
        model=model,
        live=live,
        success=record.success(retry=False),
        spent_usd=None if unpriced else record.spent.usd,
        tokens=record.spent.tokens,
    )


@router.get("/me")
async def me(desk: TheDesk, user: TheUser) -> Me:
    """Whose token this is, and what they may spend."""
    config = desk.config
    return Me(
        name=user.name,
        admin=user.admin,
        limits=config.limits,
        default_budget=allowed(config.limits.lowered(Budget())),
        models=list(config.models) or ["local"],
        max_body_mb=config.server.max_body_mb,
    )

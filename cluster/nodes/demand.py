"""How many slots each specialist could fill, as the leading coordinator sees it."""

import asyncio
from collections import Counter
from itertools import chain

from gavel.cluster.nodes.coordinator_node import CoordinatorNode
from gavel.coordinator.core import Coordinator
from gavel.coordinator.goal import Goal
from gavel.coordinator.market.roster import Seat
from gavel.protocols import subjects
from gavel.protocols.codec import Codec

DEMAND: Codec[dict[str, int]] = Codec(dict[str, int])
"""Slots, by specialist."""
_REPORT_SECONDS = 0.5


async def report_demand(node: CoordinatorNode) -> None:
    """Runs until cancelled, if any specialist can scale."""
    while any(settings.max_replicas for settings in node.deployment.config.specialists.values()):
        await asyncio.sleep(_REPORT_SECONDS)
        if node.term:
            node.bus.publish(subjects.DEMAND, DEMAND.encode(wanted_slots(node.term.core)))


def wanted_slots(core: Coordinator) -> dict[str, int]:
    """Its busy slots, and one for each task that waits for nothing but a slot."""
    by_specialist: dict[str, list[Seat]] = {}
    for seat in core.roster.seats.values():
        if not seat.draining:
            by_specialist.setdefault(seat.profile.specialist, []).append(seat)
    wanted = {}
    for specialist, seats in by_specialist.items():
        wanted[specialist] = sum(core.roster.agent_load[seat.agent] for seat in seats)
        if all(core.roster.free_slots(seat) <= 0 or seat.silent for seat in seats):
            wanted[specialist] += _runnable(core, seats[0])
    return wanted


def _runnable(core: Coordinator, seat: Seat) -> int:
    roster, skills = core.roster, seat.profile.skills
    room = Counter(
        {
            offer.model: max(offer.max_concurrency - roster.model_load[offer.model], 0)
            for offer in seat.profile.offers
            if not roster.resting(offer.model)[0]
        }
    )
    before = room.total()
    seen: set[str] = set()
    for goal in chain.from_iterable(map(core.lines.goals, skills)):
        if not room.total():
            break
        if goal.state.id in seen:
            continue
        seen.add(goal.state.id)
        queues = [goal.queues[skill] for skill in skills if skill in goal.queues]
        left = _affordable(goal, sum(map(len, queues)))
        for queue in queues:
            # The task at the head stands for its queue, which may hold thousands.
            spec, waiting = queue[0][-1].task.spec, min(len(queue), left)
            for model in [spec.model] if spec and spec.model else list(room):
                taken = min(waiting, room[model])
                room[model] -= taken
                waiting, left = waiting - taken, left - taken
    return before - room.total()


def _affordable(goal: Goal, waiting: int) -> int:
    """How many more awards the budget covers at once, going by those that are open."""
    held = len(goal.state.holdings)
    amounts = zip(goal.uncommitted, goal.state.escrow, strict=True)
    return max(min([waiting, *(left * held // escrow for left, escrow in amounts if escrow)]), 0)

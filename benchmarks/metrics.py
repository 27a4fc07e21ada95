"""What counting costs for each task: the real coordinator's turns, shown to the real watch."""

import time

from gavel.cluster.telemetry import metrics
from gavel.cluster.telemetry.market_watch import MarketWatch
from gavel.coordinator.core import Coordinator
from gavel.coordinator.market.track_record import TrackRecord
from gavel.coordinator.state import GoalState
from gavel.protocols import messages as msg
from gavel.protocols.award import Award, Delivered, Tally
from gavel.protocols.board import Dot
from gavel.protocols.commands import Submit
from gavel.protocols.config import Config
from gavel.protocols.cost import Cost, Price
from gavel.protocols.goal import GoalSpec
from gavel.protocols.product import Product

TASKS = 5000
SLOTS = 32


def coordinator() -> Coordinator:
    core = Coordinator("coordinator", Config(), TrackRecord(), 0)
    offers = (msg.Offer("cheap", Price(1, 1), 100, 64), msg.Offer("dear", Price(9, 9), 100, 64))
    profile = msg.Profile(specialist="s", description="", skills=("w",), slots=SLOTS, offers=offers)
    core.receive(msg.Heartbeat(agent="agent", profile=profile, awards=()), 0)
    tasks = [{"id": f"t{n}", "skill": "w", "do": "Do it."} for n in range(TASKS)]
    spec = GoalSpec.model_validate({"goal": "Goal", "strategy": "solo", "tasks": tasks})
    core.adopt(GoalState("g"), None, {}, 0)
    core.command("g", 1, Submit(spec=spec, owner="local", at=0), 0)
    return core


def answer(message: msg.ToAgent) -> msg.ToCoordinator:
    if isinstance(message, msg.CallForBids):
        return msg.Bid(auction=message.auction, agent="agent", free_slots=SLOTS)
    assert isinstance(message, Award)
    delivered = Delivered(product=Product(answer="Done."), dot=Dot(message.id, 1))
    return msg.Report(goal="g", award=message.id, tally=Tally(outcome=delivered, spent=Cost(9, 9)))


def main() -> None:
    core, sheet, seconds = coordinator(), metrics.Sheet(), 0.0
    watch = MarketWatch(sheet, time.time)
    while core.goals:
        turn = core.turn(0)
        began = time.process_time()
        watch.on_turn(core, turn)
        seconds += time.process_time() - began
        for _, message in (*turn.calls, *turn.sends):
            core.receive(answer(message), 0)
    assert sum(s.value for s in sheet.samples() if s.name == metrics.WINS.name) == TASKS
    began = time.process_time()
    for _ in range(TASKS):
        sheet.observe(metrics.MODEL_CALL, "cheap", value=1.0)
    call_seconds = time.process_time() - began
    print(f"CPU for each task: {seconds / TASKS * 1e6:.0f} µs")
    print(f"CPU for each model call: {call_seconds / TASKS * 1e6:.1f} µs")


if __name__ == "__main__":
    main()

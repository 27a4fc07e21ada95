"""Scores the bids for one attempt and picks the winner."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, sqrt
from typing import NamedTuple

from gavel.coordinator.briefs import prompt_bytes
from gavel.coordinator.goal import Goal
from gavel.coordinator.record import TrackRecord
from gavel.coordinator.roster import Roster, Seat
from gavel.coordinator.tasks import Attempt
from gavel.protocols.config.market import Weights
from gavel.protocols.cost import FREE, Cost, Price, cost_of
from gavel.protocols.events import Terms
from gavel.protocols.messages import Offer

_BYTES_PER_TOKEN = 4
_TYPICAL_OUTPUT_TOKENS = 300
# When the best bidder is full, one that scores less than this below it takes the work instead.
_WORTH_WAITING_FOR = 0.15
_NO_MODEL = Offer("", Price(0, 0), 0, 1_000_000)


@dataclass(slots=True)
class Bidder:
    seat: Seat
    offer: Offer
    free: bool
    allowance: Cost = FREE
    passed_over: str = ""


class Winner(NamedTuple):
    bidder: Bidder
    bids: tuple[Terms, ...]


class Blocked(NamedTuple):
    """No bidder can take the attempt until the user does something."""

    reason: str


class Bidding:
    def __init__(self, roster: Roster, record: TrackRecord, weights: Weights) -> None:
        self._roster = roster
        self._record = record
        self._weights = weights

    def choose(
        self, goal: Goal, attempt: Attempt, seats: Sequence[tuple[Seat, bool]]
    ) -> Winner | Blocked | None:
        """`seats` has one agent for each specialist, and whether it has a slot. None means wait."""
        size = prompt_bytes(goal.state, attempt.task)
        bidders = [
            Bidder(seat, offer, has_slot and self._can_call(offer, goal.now))
            for seat, has_slot in seats
            for offer in ((_NO_MODEL,) if attempt.task.role == "check" else seat.profile.offers)
        ]
        obstacles = [self._rule_out(goal, attempt, bidder, size) for bidder in bidders]
        if all(obstacles):
            return Blocked(
                " ".join(dict.fromkeys(o for o in obstacles if o and o.strip()))
                or f"No agent that may do task {attempt.task.id} is running."
            )
        self._pass_over(goal, attempt, bidders)
        bids = self._score(goal, attempt, bidders, size)
        # Between equal scores price decides: the cheaper at first, the dearer after a failure.
        sign = 1 if attempt.number > 1 else -1
        ranked = sorted(
            (pair for pair in zip(bids, bidders, strict=True) if not pair[1].passed_over),
            key=lambda pair: (pair[0].score, sign * (pair[0].expected_nano_usd or 0)),
            reverse=True,
        )
        for terms, bidder in ranked:
            if bidder.free and terms.score >= ranked[0][0].score - _WORTH_WAITING_FOR:
                marked = (
                    bid if b.free or b.passed_over else bid._replace(passed_over="full")
                    for bid, b in zip(bids, bidders, strict=True)
                )
                return Winner(bidder, tuple(marked))
        return None

    def _can_call(self, offer: Offer, now: float) -> bool:
        roster = self._roster
        resting = roster.resting_until.get(offer.model, 0.0) > now
        return not resting and roster.model_load[offer.model] < offer.max_concurrency

    def _rule_out(self, goal: Goal, attempt: Attempt, bidder: Bidder, size: int) -> str:
        """Set the bidder's allowance, or pass it over and return what the user can do about it."""
        state, task = goal.state, attempt.task
        offer, profile = bidder.offer, bidder.seat.profile
        pinned = task.spec and task.spec.model
        least = attempt.short.get(offer.model) or cost_of(offer.price, 0, offer.max_output_tokens)
        unspent = goal.unspent
        if pinned and offer.model != pinned:
            bidder.passed_over, fix = "another model was asked for", " "
        elif task.subject and task.subject.specialist == profile.specialist:
            bidder.passed_over = "the author"
            fix = "Only its author offers to review the work. Switch on a critic, then resume."
        elif task.arm == "swarm" and profile.has_effects:
            bidder.passed_over, fix = "its tools have effects", " "
        elif offer.model in state.denied:
            bidder.passed_over, fix = "refused by its endpoint", state.denied[offer.model]
        elif offer.price is None and state.budget.usd is not None:
            bidder.passed_over = "no known price"
            fix = (
                f"The dollar budget cannot be kept: the model {offer.model} has no known price. "
                "Set its input_usd_per_mtok and output_usd_per_mtok, then resume."
            )
        elif offer is _NO_MODEL:
            return ""
        elif not least.within(unspent):
            bidder.passed_over, fix = "over budget", _over_budget(goal, least)
        else:
            first = cost_of(offer.price, size + profile.prompt_bytes, offer.max_output_tokens)
            bidder.allowance = Cost(*map(min, map(max, first, least), unspent))
            return ""
        return fix

    def _pass_over(self, goal: Goal, attempt: Attempt, bidders: list[Bidder]) -> None:
        """Preferences, each of which gives way if it would leave no bidder."""
        if len(bidders) == 1:
            return
        others = [other for other in attempt.task.attempts if other is not attempt]
        tried = {
            (other.specialist, other.model)
            for other in others
            if other.judged is None
            or (other.phase == "rejected" and other.judged.success is not None)
        }
        for reason, applies in (
            ("not answering", lambda b: self._roster.is_benched(b.offer.model, goal.now)),
            ("not answering", lambda b: attempt.outages and b.offer.model == attempt.model),
            ("has tried this task", lambda b: (b.seat.profile.specialist, b.offer.model) in tried),
        ):
            left = [bidder for bidder in bidders if not bidder.passed_over]
            hit = [bidder for bidder in left if applies(bidder)]
            for bidder in hit if len(hit) < len(left) else ():
                bidder.passed_over = reason

    def _score(self, goal: Goal, attempt: Attempt, bidders: list[Bidder], size: int) -> list[Terms]:
        weights, retry = self._weights, attempt.number > 1
        skill = attempt.task.skill
        records = [
            self._record.bidder(skill, b.seat.profile.specialist, b.offer.model) for b in bidders
        ]
        costs = [_expected_nano_usd(bidder, size) for bidder in bidders]
        times = [r.seconds / r.attempts if r.attempts else None for r in records]
        running = [not bidder.passed_over for bidder in bidders]
        outcomes = sum(record.recent(retry).count for record in records)
        # Price matters less with each attempt, and not at all in the last.
        thrift = max(1 - (attempt.number - 1) / max(goal.state.spec.attempts - 1, 1), 0.0)
        return [
            Terms(
                bidder.seat.profile.specialist,
                bidder.offer.model,
                cost,
                weights.capability * bidder.seat.profile.capability,
                weights.success * record.success(retry),
                weights.idleness * self._idleness(bidder),
                weights.cheapness * thrift * _lowest_over(cost, costs, running),
                weights.exploration
                * sqrt(2 * log(outcomes + 1) / (record.recent(retry).count + 1)),
                weights.quickness * _lowest_over(time, times, running),
                bidder.passed_over,
            )
            for bidder, record, cost, time in zip(bidders, records, costs, times, strict=True)
        ]

    def _idleness(self, bidder: Bidder) -> float:
        agent = self._roster.agent_load[bidder.seat.agent] / bidder.seat.profile.slots
        model = self._roster.model_load[bidder.offer.model] / bidder.offer.max_concurrency
        return max(1 - max(agent, model), 0.0)


def _expected_nano_usd(bidder: Bidder, size: int) -> int | None:
    offer = bidder.offer
    input_tokens = (size + bidder.seat.profile.prompt_bytes) // _BYTES_PER_TOKEN
    return offer.price and cost_of(offer.price, input_tokens, _TYPICAL_OUTPUT_TOKENS).nano_usd


def _lowest_over(own: float | None, values: Sequence[float | None], running: list[bool]) -> float:
    """The lowest value in the running over this one; 1 for the lowest, zero or unknown."""
    known = [value for value, on in zip(values, running, strict=True) if on and value is not None]
    return min(min(known) / own, 1.0) if own and known else 1.0


def _over_budget(goal: Goal, needed: Cost) -> str:
    budget, spent = goal.state.budget.cost, goal.state.spent
    if needed.nano_usd > goal.unspent.nano_usd:
        used, flag = f"${spent.usd:.4f} of ${budget.usd:.4f}", "--budget-usd"
    else:
        used, flag = f"{spent.tokens:,} of {budget.tokens:,} tokens", "--budget-tokens"
    return (
        f"The budget does not cover the worst case of the next call, with {used} spent. "
        f"Resume with a larger {flag}."
    )

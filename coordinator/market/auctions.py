"""The contract net: a call for bids, the bids, and the awards that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass, field

from gavel.coordinator.goal import Goal
from gavel.coordinator.market.bidding import Bidding, Blocked, Winner
from gavel.coordinator.market.lines import Lines
from gavel.coordinator.market.roster import Roster, Seat
from gavel.coordinator.tasks import Attempt
from gavel.protocols.award import CHECK_SKILL
from gavel.protocols.messages import Bid, CallForBids

DEADLINE_SECONDS = 0.5
# Work that follows at once needs no new call. An agent that dies meanwhile can still win, so its
# tasks wait for a hand-over; that keeps this short.
BIDS_STAND_SECONDS = 0.1
# Keeps the messages of an auction from growing with the cluster.
MAX_ASKED_PER_SPECIALIST = 8
LOSSES_TO_RUN_ALONE = 2
_MAX_PASSED_BY = 8


@dataclass(slots=True)
class _Auction:
    skill: str
    deadline: float
    asked: dict[str, Seat]
    awaited: set[str]
    most_load: dict[str, int] = field(default_factory=dict)
    """By agent: the awards that it held when it bid, plus the slots that it offered."""
    closed_at: float = 0.0


class Auctions:
    def __init__(
        self,
        roster: Roster,
        lines: Lines,
        bidding: Bidding,
        award: Callable[[Goal, Attempt, Winner], None],
    ) -> None:
        self._roster = roster
        self._lines = lines
        self._bidding = bidding
        self._award = award
        self._open: dict[int, _Auction] = {}
        self._standing: dict[str, _Auction] = {}
        """By skill, the last auction, while its bids stand."""
        self._count = 0
        self._settled: set[str] = set()
        """Skills for which nothing has changed since their last call."""
        self._short: set[str] = set()
        """Skills whose first goal waits for room in the daily limit that all users share."""

    def stir(self) -> None:
        """There may be new work, or new room for it."""
        self._settled.clear()

    def reopen(self) -> None:
        """Agents have come or gone, so the bids that stand are not all that there are."""
        self._standing.clear()
        for id, auction in list(self._open.items()):
            # Without a specialist's bid, work that only it may do would seem to have no taker.
            asked = {seat.profile.specialist for seat in auction.asked.values()}
            if self._roster.specialists(auction.skill) - asked:
                del self._open[id]
        self.stir()

    def call(self, now: float) -> list[tuple[str, CallForBids]]:
        """Open an auction for each skill that has work waiting and room for it."""
        calls = []
        busy = {auction.skill for auction in self._open.values()}
        for skill in self._lines.skills:
            if skill in self._settled or skill in busy:
                continue
            self._settled.add(skill)
            asked = self._idlest(skill)
            if any(self._has_room(seat, skill) for seat in asked.values()):
                self._standing.pop(skill, None)
                self._count += 1
                awaited = {name for name, seat in asked.items() if not seat.silent} or set(asked)
                self._open[self._count] = _Auction(skill, now + DEADLINE_SECONDS, asked, awaited)
                call = CallForBids(auction=self._count, skill=skill)
                calls += [(agent, call) for agent in asked]
        return calls

    def _idlest(self, skill: str) -> dict[str, Seat]:
        groups: dict[str, list[Seat]] = {}
        for seat in self._roster.by_skill.get(skill, ()):
            groups.setdefault(seat.profile.specialist, []).append(seat)
        for seats in groups.values():
            seats.sort(key=lambda seat: (seat.silent, -self._roster.free_slots(seat)))
        return {s.agent: s for seats in groups.values() for s in seats[:MAX_ASKED_PER_SPECIALIST]}

    def _has_room(self, seat: Seat, skill: str) -> bool:
        load = self._roster.model_load
        has_model = any(load[offer.model] < offer.max_concurrency for offer in seat.profile.offers)
        return self._roster.free_slots(seat) > 0 and (has_model or skill == CHECK_SKILL)

    def bid(self, bid: Bid) -> None:
        auction = self._open.get(bid.auction)
        if auction and bid.agent in auction.asked:
            auction.asked[bid.agent].silent = False
            auction.awaited.discard(bid.agent)
            auction.most_load[bid.agent] = self._roster.agent_load[bid.agent] + bid.free_slots

    def close(self, now: float) -> None:
        """Award work on the bids that stand, and where all have answered or the time is up."""
        for skill, auction in list(self._standing.items()):
            if not 0 <= now - auction.closed_at < BIDS_STAND_SECONDS:
                del self._standing[skill]
        due = {id: a for id, a in self._open.items() if not a.awaited or now >= a.deadline}
        ready = {skill: a for skill, a in self._standing.items() if skill not in self._settled}
        for auction in due.values():
            ready[auction.skill] = auction
            for agent in auction.awaited:
                auction.asked[agent].silent = True
        held = self._share_out(ready, now) if ready else ()
        for id, auction in due.items():
            if auction.skill not in held:
                del self._open[id]
                if auction.asked.keys() <= auction.most_load.keys():
                    auction.closed_at, self._standing[auction.skill] = now, auction

    def _share_out(self, ready: dict[str, _Auction], now: float) -> list[str]:
        """Serve the lines in one order, since skills share agents and models.

        Returns the skills that hold back, because it is the turn of one whose bids are to come.
        """
        called = {auction.skill for auction in self._open.values()}
        skills = [
            s for s in self._lines.skills if s in ready or s in called or s not in self._settled
        ]
        held: list[str] = []
        passed_by: dict[str, set[str]] = {}
        while ready.keys() & skills and (first := self._lines.first(skills, passed_by)):
            skill, goal = first
            auction = ready.get(skill)
            if auction and not any(self._is_free(auction, s) for s in auction.asked.values()):
                skills.remove(skill)
            elif not auction or (
                now < auction.deadline and any(self._crowds_out(auction, other) for other in held)
            ):
                skills.remove(skill)
                held.append(skill)
            else:
                is_served = False
                self._short.discard(skill)
                with goal.contained():
                    is_served = self._serve(auction, goal)
                if not is_served:
                    passed_by.setdefault(skill, set()).add(goal.state.id)
                self._lines.file(goal)
                if skill in self._short:
                    skills = [s for s in skills if s == CHECK_SKILL]
        return held

    def _crowds_out(self, auction: _Auction, skill: str) -> bool:
        """Whether an award could take the money or the last slot that the skill needs."""
        load = self._roster.model_load
        models = {offer.model for seat in auction.asked.values() for offer in seat.profile.offers}
        return any(
            skill in self._short
            or (self._roster.free_slots(seat) == 1 and seat.agent in auction.asked)
            or any(
                offer.model in models and offer.max_concurrency - load[offer.model] == 1
                for offer in seat.profile.offers
            )
            for seat in self._roster.by_skill.get(skill, ())
            if self._has_room(seat, skill)
        )

    def _is_free(self, auction: _Auction, seat: Seat) -> bool:
        offered = self._roster.agent_load[seat.agent] < auction.most_load.get(seat.agent, 0)
        return offered and not seat.draining and self._has_room(seat, auction.skill)

    def _serve(self, auction: _Auction, goal: Goal) -> bool:
        """Award the goal's best attempt that can run now. Returns whether there was one."""
        passed_by: list[Attempt] = []
        served = False
        while not served and auction.skill in goal.queues and len(passed_by) < _MAX_PASSED_BY:
            attempt = goal.pop(auction.skill)
            alone = attempt.losses >= LOSSES_TO_RUN_ALONE
            seats = self._one_each(auction, alone)
            choice = self._bidding.choose(goal, attempt, seats) if seats else None
            if isinstance(choice, Blocked):
                goal.blocked[attempt] = choice.reason
                if choice.lacking:
                    goal.lacking[attempt] = choice.lacking
                # So that those behind it, which may be thousands, hear the same.
                self.stir()
            elif choice and choice.bidder.allowance.within(goal.uncommitted):
                self._award(goal, attempt, choice)
                if alone:
                    self._roster.alone.add(choice.bidder.seat.agent)
                served = True
            else:
                passed_by.append(attempt)
                for seat, _ in seats if alone else ():
                    # Give it nothing more, so that it empties for the repeat offender.
                    auction.most_load[seat.agent] = 0
                if choice:
                    # It waits for allowances to return, which smaller tasks must not snatch.
                    if goal.is_crowded_out(choice.bidder.allowance):
                        self._short.add(auction.skill)
                    break
        for attempt in passed_by:
            goal.push(attempt)
        return served

    def _one_each(self, auction: _Auction, alone: bool) -> list[tuple[Seat, bool]]:
        """Each specialist's idlest agent, and whether it can take the attempt now."""
        best: dict[str, tuple[bool, int, Seat]] = {}
        for seat in auction.asked.values():
            load = self._roster.agent_load[seat.agent]
            free = self._is_free(auction, seat) and not (alone and load)
            other = best.get(seat.profile.specialist)
            if other is None or (free, -load) > other[:2]:
                best[seat.profile.specialist] = (free, -load, seat)
        return [(seat, free) for free, _, seat in best.values()]

"""The live agents, and how busy they and their models are."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from gavel.coordinator.clock import Clock
from gavel.protocols import limits
from gavel.protocols.award import CHECK_SKILL, OWN_SKILLS
from gavel.protocols.messages import Heartbeat, Profile

_CRITIC = "critic"
_OUTAGES_TO_BENCH = 3
_BENCH_SECONDS = 10.0
# For this long past its lease a missing specialist is taken to be restarting, and is planned for.
_RESTART_SECONDS = 15.0
# Long enough for a dead or frozen agent to be replaced.
NO_AGENT_SECONDS = 30.0


@dataclass(eq=False, slots=True)
class Seat:
    agent: str
    profile: Profile
    heard: float
    draining: bool = False
    silent: bool = False
    """It missed an auction's deadline, so none waits for it until it is heard again."""


class Roster:
    def __init__(self, clock: Clock, model_patience_seconds: float) -> None:
        self._clock = clock
        self.model_patience_seconds = model_patience_seconds
        self.seats: dict[str, Seat] = {}
        self.by_skill: dict[str, list[Seat]] = {}
        self.agent_load: Counter[str] = Counter()
        self.model_load: Counter[str] = Counter()
        self._taken: dict[tuple[str, str], tuple[str, str]] = {}
        self.alone: set[str] = set()
        """Agents that run a repeat offender, and so take nothing else."""
        self.answered: set[str] = set()
        """The models that have completed a call."""
        self._rests: dict[str, tuple[float, str]] = {}
        """By model, until when and why."""
        self._outages: Counter[str] = Counter()
        self._benched_until: dict[str, float] = {}
        self.replacement_seconds = 0.0
        """How much longer than on one machine a missing agent is worth waiting for."""
        self._absent: dict[str, tuple[float, tuple[str, ...], str]] = {}
        """By specialist that cannot start: when that was last said, its skills, and why."""
        self._awaited: set[str] = set()
        self._last_seats: dict[str, Seat] = {}
        """By specialist, one that was heard lately, even if it has since gone."""
        self._hoped_for: dict[str, tuple[float, tuple[str, ...] | None]] = {}
        """By specialist that is not given up: when it was last heard, and its skills if known."""

    @property
    def patience_seconds(self) -> float:
        return NO_AGENT_SECONDS + self.replacement_seconds

    def expect(self, specialists: Iterable[str]) -> None:
        """Planning waits a while for these to be heard."""
        self._awaited.update(specialists)
        self._hoped_for |= dict.fromkeys(sorted(self._awaited), (0.0, None))

    def hear_absent(self, specialist: str, skills: tuple[str, ...], reason: str) -> None:
        """Its supervisor cannot start it, so nothing waits for it."""
        self._absent[specialist] = (self._clock.steady, skills, reason)
        self._hoped_for.pop(specialist, None)
        if specialist in self._awaited:
            self._awaited.discard(specialist)
            self._index()

    @property
    def absent(self) -> list[str]:
        lately = self._clock.steady - limits.LEASE_SECONDS
        return [name for name, (at, _, _) in self._absent.items() if at >= lately]

    def why_absent(self, skill: str) -> str | None:
        said = (self._absent[name] for name in self.absent)
        return next((why for _, skills, why in said if skill in skills), None)

    def specialists(self, skill: str) -> set[str]:
        return {seat.profile.specialist for seat in self.by_skill.get(skill, ())}

    def missing(self, skill: str) -> set[str]:
        """The specialists that may offer the skill, and whose agents are worth waiting for."""
        known, here = self._hoped_for.items(), self.specialists(skill)
        return {name for name, (_, skills) in known if skills is None or skill in skills} - here

    def hear(self, heartbeat: Heartbeat, heard: float) -> bool:
        """Returns whether the market has changed."""
        seat = self.seats.get(heartbeat.agent)
        changed = seat is None or (heartbeat.draining and not seat.draining)
        if seat is None:
            seat = self.seats[heartbeat.agent] = Seat(heartbeat.agent, heartbeat.profile, heard)
        self._absent.pop(seat.profile.specialist, None)
        seat.heard, seat.silent = heard, False
        seat.draining |= heartbeat.draining
        self._last_seats[seat.profile.specialist] = seat
        self._hoped_for[seat.profile.specialist] = (heard, seat.profile.skills)
        self._awaited.discard(seat.profile.specialist)
        if changed:
            self._index()
        return changed

    def forget_unheard_since(self, heard: float) -> None:
        long_ago = heard - _RESTART_SECONDS
        self._last_seats = {name: s for name, s in self._last_seats.items() if s.heard >= long_ago}
        given_up = heard - self.patience_seconds
        self._hoped_for = {
            name: last for name, last in self._hoped_for.items() if last[0] >= given_up
        }
        if self._awaited and long_ago > 0:
            self._awaited.clear()
            self._index()
        if any(seat.heard < heard for seat in self.seats.values()):
            self.seats = {name: seat for name, seat in self.seats.items() if seat.heard >= heard}
            self._index()

    def _index(self) -> None:
        self.by_skill = {}
        for seat in self.seats.values():
            if not seat.draining:
                for skill in (*seat.profile.skills, CHECK_SKILL):
                    self.by_skill.setdefault(skill, []).append(seat)
        if self._awaited:
            self.by_skill.pop("plan", None)

    def work_skills(self, barred: Collection[str] = ()) -> dict[str, str]:
        """What a plan may use, with descriptions."""
        seats = sorted(self._last_seats.items(), reverse=True)
        profiles = [seat.profile for name, seat in seats if name not in barred]
        offered = {skill: profile.description for profile in profiles for skill in profile.skills}
        return {skill: offered[skill] for skill in sorted(offered) if skill not in OWN_SKILLS}

    def reviewers(self) -> set[str]:
        """The specialists that offer review, also while their agents start or restart."""
        heard = {name for name, seat in self._last_seats.items() if "review" in seat.profile.skills}
        return heard | (self._awaited & {_CRITIC})

    def free_slots(self, seat: Seat) -> int:
        return 0 if seat.agent in self.alone else seat.profile.slots - self.agent_load[seat.agent]

    def take(self, goal: str, award: str, agent: str, model: str) -> None:
        self._taken[goal, award] = agent, model
        self.agent_load[agent] += 1
        self.model_load[model] += 1

    def release(self, goal: str, award: str | None = None) -> None:
        """Free the slot of one award, or of all that a goal has."""
        for key in [(goal, award)] if award else [key for key in self._taken if key[0] == goal]:
            agent, model = self._taken.pop(key)
            self.model_load[model] -= 1
            self.agent_load[agent] -= 1
            if not self.agent_load[agent]:
                del self.agent_load[agent]
                self.alone.discard(agent)

    def note_outage(self, model: str) -> None:
        self._outages[model] += 1
        if self._outages[model] >= _OUTAGES_TO_BENCH:
            self._benched_until[model] = self._clock.steady + _BENCH_SECONDS

    def note_answer(self, model: str) -> None:
        self.answered.add(model)
        self._outages.pop(model, None)
        self._benched_until.pop(model, None)

    def rest(self, model: str, seconds: float, reason: str) -> None:
        if seconds > self.resting(model)[0]:
            self._rests[model] = (self._clock.steady + seconds, reason)

    def resting(self, model: str) -> tuple[float, str]:
        """For how many more seconds, and why."""
        until, reason = self._rests.get(model, (0.0, ""))
        return max(until - self._clock.steady, 0.0), reason

    def end_long_rests(self) -> list[str]:
        """Those that pause goals. A user who resumes one may have raised their quota."""
        long = [m for m in self._rests if self.resting(m)[0] > self.model_patience_seconds]
        for model in long:
            del self._rests[model]
        return long

    def is_benched(self, model: str) -> bool:
        """Whether the model is out for long enough that another should take its work."""
        long_rest = self.resting(model)[0] > _BENCH_SECONDS
        return long_rest or self._benched_until.get(model, 0.0) > self._clock.steady

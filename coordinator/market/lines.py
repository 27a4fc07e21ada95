"""The goals that wait for a slot, in the order in which they get one.

The user with the fewest open awards goes first. Of a user's goals the one with the highest priority
does, then the one with the fewest open awards, then the one that has waited longest.
"""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from gavel.coordinator.goal import Goal

# If this many idle goals in a row can use no free slot, nor is one behind them likely to.
_MAX_PASSED_BY = 8
# If more of a user's goals wait, each keeps its place for several awards, so that they end one
# after another and a daily limit does not leave thousands of them half done.
_SHORT_LINE, _AWARDS_A_PLACE = 32, 16


class _Kind(NamedTuple):
    """Work that wants different bidders has different lines, so that neither holds up the other."""

    user: str
    model: str | None
    is_retry: bool


class _Place(NamedTuple):
    lateness: int
    holdings: int
    since: float
    id: str
    goal: Goal


class Lines:
    def __init__(self) -> None:
        self._lines: dict[str, dict[_Kind, list[_Place]]] = {}
        """By skill; none is empty."""
        self._filed: dict[str, tuple[_Place, dict[str, _Kind]]] = {}
        self._waiting: Counter[str] = Counter()
        """Goals, by user."""
        self._awards: dict[tuple[str, str], tuple[str, str]] = {}
        self._held: Counter[str] = Counter()
        self._held_in: Counter[tuple[str, str]] = Counter()
        """By user and skill."""
        self._served: dict[str, int] = {}
        self._count = 0

    @property
    def skills(self) -> Collection[str]:
        return self._lines.keys()

    def goals(self, skill: str) -> Iterable[Goal]:
        return (place.goal for line in self._lines.get(skill, {}).values() for place in line)

    def file(self, goal: Goal) -> None:
        """Follow a change in a goal."""
        state = goal.state
        self.remove(state.id)
        if not (goal.queues and goal.is_active):
            return
        since = goal.in_line_since or state.submit.at
        place = _Place(-state.spec.priority, len(state.holdings), since, state.id, goal)
        kinds = {}
        for skill, queue in goal.queues.items():
            attempt = queue[0][-1]
            model = attempt.task.spec.model if attempt.task.spec else None
            kind = kinds[skill] = _Kind(state.submit.owner, model, attempt.number > 1)
            insort(self._lines.setdefault(skill, {}).setdefault(kind, []), place)
        self._filed[state.id] = place, kinds
        self._waiting[state.submit.owner] += 1

    def remove(self, goal: str) -> None:
        if goal not in self._filed:
            return
        place, kinds = self._filed.pop(goal)
        self._waiting[place.goal.state.submit.owner] -= 1
        for skill, kind in kinds.items():
            line = self._lines[skill][kind]
            del line[bisect_left(line, place)]
            if not line:
                del self._lines[skill][kind]
            if not self._lines[skill]:
                del self._lines[skill]

    def take(self, goal: Goal, award: str, skill: str) -> None:
        state, user = goal.state, goal.state.submit.owner
        self._awards[state.id, award] = user, skill
        self._held[user] += 1
        self._held_in[user, skill] += 1
        self._served[user] = self._count = self._count + 1
        is_over = self._waiting[user] <= _SHORT_LINE or not state.awards_made % _AWARDS_A_PLACE
        # An award that an earlier coordinator made costs no place.
        if is_over and state.id in self._filed:
            goal.in_line_since = goal.now

    def release(self, goal: str, award: str | None = None) -> None:
        """One award, or all that a goal has."""
        for key in [(goal, award)] if award else [key for key in self._awards if key[0] == goal]:
            user, skill = self._awards.pop(key)
            self._held[user] -= 1
            self._held_in[user, skill] -= 1

    def first(
        self, skills: Iterable[str], passed_by: Mapping[str, Collection[str]]
    ) -> tuple[str, Goal] | None:
        """Whose turn it is, and in which skill. `passed_by` are the goals to leave out, by skill.

        Within a skill a user's awards in that skill count, so that much work of one kind does not
        starve their other work. Between skills, which may share a model, all their awards do.
        """
        firsts = []
        for skill in skills:
            heads = [
                (self._held_in[kind.user, skill], self._served.get(kind.user, 0), head, kind.user)
                for kind, line in self._lines.get(skill, {}).items()
                if (head := _head(line, passed_by.get(skill, ())))
            ]
            if heads:
                _, served, head, user = min(heads)
                firsts.append((self._held[user], served, head, skill))
        if not firsts:
            return None
        *_, head, skill = min(firsts)
        return skill, head.goal


def _head(line: list[_Place], passed_by: Collection[str]) -> _Place | None:
    idle = 0
    for place in line:
        if place.id not in passed_by:
            return place
        # One with open awards may only be waiting for its own allowances to return.
        idle += not place.holdings
        if idle >= _MAX_PASSED_BY:
            break
    return None

"""A goal's journal and step logs, sorted by task and attempt."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gavel.client.service import Archive
from gavel.coordinator.state import GoalState
from gavel.coordinator.tasks import Attempt
from gavel.protocols import events as ev
from gavel.protocols import steps
from gavel.protocols.award import Tally
from gavel.protocols.chat import Message
from gavel.views.events import Event, Narrator
from gavel.views.result import Result, result_of

TERMS = {
    "capability": "stated capability",
    "success": "track record",
    "idleness": "free capacity",
    "cheapness": "price",
    "exploration": "being less tried",
    "quickness": "speed",
}


@dataclass
class Spell:
    """One award, from its auction to its close."""

    awarded: ev.Awarded
    at: float
    log: list[steps.Entry]
    tally: Tally | None = None
    ended_at: float | None = None

    @property
    def winning_bid(self) -> ev.Terms | None:
        winner = (self.awarded.specialist, self.awarded.model)
        return next((b for b in self.awarded.bids if (b.specialist, b.model) == winner), None)

    @property
    def why(self) -> str:
        won = self.winning_bid
        others = [bid for bid in self.awarded.bids if bid is not won]
        if won is None or not others:
            return "the only bid"
        rivals = [bid for bid in others if not bid.passed_over]
        if not rivals:
            reasons = dict.fromkeys(bid.passed_over for bid in others)
            return f"the other bids were passed over: {', '.join(reasons)}"
        second = max(rivals, key=lambda bid: bid.score)
        name = f"{second.specialist} on {second.model}"
        if won.score <= second.score:
            return f"level with {name}; a tie goes by price, then by order"
        term = max(TERMS, key=lambda term: getattr(won, term) - getattr(second, term))
        return f"{won.score - second.score:.3f} ahead of {name}, mostly on {TERMS[term]}"

    def entries(self) -> Iterator[steps.Entry]:
        """With every prompt whole. A log stores only what a prompt adds to the one before."""
        messages: tuple[Message, ...] = ()
        for entry in self.log:
            if isinstance(entry, steps.Reserved) and (entry.shared or entry.messages):
                messages = messages[: entry.shared] + entry.messages
                yield entry.model_copy(update={"messages": messages, "shared": 0})
            else:
                yield entry


@dataclass
class Story:
    state: GoalState
    spells: dict[Attempt, list[Spell]] = field(default_factory=dict)
    timeline: list[Event] = field(default_factory=list)
    repairs: list[ev.Repaired] = field(default_factory=list)


def story_of(id: str, records: Iterable[ev.Record], logs: dict[str, list[steps.Entry]]) -> Story:
    story = Story(state := GoalState(id))
    narrate, by_award = Narrator(state), {}
    for record in records:
        for event in record.events:
            state.apply(event, record.at)
            if told := narrate(event):
                story.timeline.append(told)
            if isinstance(event, ev.Awarded):
                spell = by_award[event.award] = Spell(event, record.at, logs.get(event.award, []))
                attempt = state.tasks[event.task].attempts[event.attempt]
                story.spells.setdefault(attempt, []).append(spell)
            elif isinstance(event, ev.Closed):
                spell = by_award[event.award]
                spell.tally, spell.ended_at = event.tally, record.at
            elif isinstance(event, ev.Repaired):
                story.repairs.append(event)
    return story


async def read_story(goals: Archive, id: str) -> tuple[Story, Result]:
    loaded = await goals.load(id)
    story = story_of(id, await goals.history(id), await goals.step_logs(id))
    if not story.state.opened:
        story = Story(loaded.state)
    return story, result_of(story.state, loaded.waiting)

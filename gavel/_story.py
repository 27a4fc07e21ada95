"""A goal's journal and step logs, sorted by task and attempt."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field

from pydantic import BaseModel

from gavel._events import Event, Narrator
from gavel._result import Result, result_of
from gavel._service import Archive
from gavel.coordinator.deliverable import shown_status
from gavel.coordinator.state import GoalState
from gavel.coordinator.tasks import Attempt, Task
from gavel.protocols import events as ev
from gavel.protocols import steps
from gavel.protocols.award import Tally
from gavel.protocols.chat import Message
from gavel.protocols.cost import Cost

_TERMS = {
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
        term = max(_TERMS, key=lambda term: getattr(won, term) - getattr(second, term))
        return f"{won.score - second.score:.3f} ahead of {name}, mostly on {_TERMS[term]}"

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


def trace_fields(story: Story, result: Result, tasks: Iterable[Task]) -> dict[str, object]:
    fields = result.model_dump() | {
        "goal": story.state.spec.goal,
        "parent": story.state.submit.parent,
        "tasks": [task_fields(story, task) for task in tasks],
        "repairs": [repair.incident for repair in story.repairs],
        "events": [asdict(event) for event in story.timeline],
    }
    return {name: as_json(value) for name, value in fields.items()}


def task_fields(story: Story, task: Task) -> dict[str, object]:
    return {
        "id": task.id,
        "role": task.role,
        "skill": task.skill,
        "do": task.do,
        "needs": [need.id for need in task.needs],
        "reviews": task.subject.task.id if task.subject else None,
        "status": shown_status(story.state, task),
        "strategy": task.arm,
        "checks": [str(check) for check in story.state.checks(task)],
        "reason": task.reason or None,
        "objections": task.objections,
        "answer": task.delivered.product.text if task.delivered else None,
        "spent": task.spent,
        "attempts": [
            {
                "number": attempt.number,
                "candidate": attempt.candidate,
                "phase": attempt.phase,
                "verdict": attempt.judged,
                "awards": [_spell_fields(spell) for spell in story.spells.get(attempt, ())],
            }
            for attempt in task.attempts
        ],
    }


def _spell_fields(spell: Spell) -> dict[str, object]:
    return dict(spell.awarded) | {
        "at": spell.at,
        "bids": [
            bid._asdict() | {"score": bid.score, "won": bid is spell.winning_bid}
            for bid in spell.awarded.bids
        ],
        "why": spell.why,
        "steps": [
            {"kind": "posted", "keys": [written.key for written in entry.delta.entries]}
            if isinstance(entry, steps.Posted)
            else entry
            for entry in spell.entries()
            if not isinstance(entry, steps.Ended)
        ],
        "end": spell.tally,
    }


def as_json(value: object) -> object:
    """On the wire a named tuple is a bare list, which would tell a reader nothing."""
    if isinstance(value, Cost):
        return {"usd": value.usd, "tokens": value.tokens}
    if isinstance(value, BaseModel):
        value = dict(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: as_json(item) for name, item in value.items()}
    return [as_json(item) for item in value] if isinstance(value, list | tuple) else value

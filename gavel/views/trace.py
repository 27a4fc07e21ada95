"""A goal's story as `gavel trace --json` prints it."""

from collections.abc import Iterable
from dataclasses import asdict

from pydantic import BaseModel

from gavel.coordinator.deliverable import shown_status
from gavel.coordinator.tasks import Task
from gavel.protocols import steps
from gavel.protocols.cost import Cost
from gavel.views.result import Result
from gavel.views.story import Spell, Story


def trace_fields(story: Story, result: Result, tasks: Iterable[Task]) -> dict[str, object]:
    fields = result.model_dump() | {
        "goal": story.state.spec.goal,
        "parent": story.state.submit.parent,
        "tasks": [_task_fields(story, task) for task in tasks],
        "repairs": [repair.incident for repair in story.repairs],
        "events": [asdict(event) for event in story.timeline],
    }
    return {name: _as_json(value) for name, value in fields.items()}


def _task_fields(story: Story, task: Task) -> dict[str, object]:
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


def _as_json(value: object) -> object:
    """On the wire a named tuple is a bare list, which would tell a reader nothing."""
    if isinstance(value, Cost):
        return {"usd": value.usd, "tokens": value.tokens}
    if isinstance(value, BaseModel):
        value = dict(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: _as_json(item) for name, item in value.items()}
    return [_as_json(item) for item in value] if isinstance(value, list | tuple) else value

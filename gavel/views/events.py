"""The journal's events in words, for `goal.events()` and for progress lines."""

from dataclasses import dataclass
from math import ceil

from gavel.coordinator.state import GoalState
from gavel.protocols import events as ev
from gavel.protocols.award import Asking, Deferred, Sealed, Short

_MAX_ROW_EVENTS = 1000
"""After so many, a batch tells only of its questions and how it stands. Readers keep them all."""


@dataclass(frozen=True, slots=True)
class Event:
    at: float
    """Seconds since the epoch."""
    kind: str
    task: str | None
    """Gavel's own tasks, such as planning and review, start with `@`."""
    text: str
    call: str | None = None
    """For the kind `text`: which request to a model the words are from. A retry is a new one."""
    offset: int | None = None
    """For the kind `text`: how many characters of that call came before these."""


class Narrator:
    """Give it each event just after the event has been applied to its state."""

    def __init__(self, state: GoalState) -> None:
        self._state = state
        self._tasks: dict[str, str] = {}
        self._row_events = 0

    def __call__(self, event: ev.Event) -> Event | None:
        """None for bookkeeping that would tell a user nothing."""
        task = getattr(event, "task", None)
        if isinstance(event, ev.Awarded):
            self._tasks[event.award] = event.task
        elif isinstance(event, ev.Closed):
            task = self._tasks.pop(event.award)
        text = _closed(event) if isinstance(event, ev.Closed) else _words(event)
        if rows := self._state.rows:
            is_question = isinstance(event, ev.Closed) and isinstance(event.tally.outcome, Asking)
            self._row_events += bool(task and text)
            if task and self._row_events > _MAX_ROW_EVENTS and not is_question:
                return None
            if isinstance(event, ev.Taken) and rows.to_come:
                forecast = rows.forecast(is_priced=self._state.priced)
                text = ", ".join(filter(None, (rows.standing, forecast)))
        return Event(self._state.at, event.kind, task, text) if text else None


def _words(event: ev.Event) -> str:
    match event:
        case ev.Opened():
            return "goal accepted"
        case ev.Adopted():
            return f"taken over by {event.coordinator}"
        case ev.Planned():
            return "plan: " + ", ".join(f"{task.id} ({task.skill})" for task in event.tasks)
        case ev.Divided():
            return "split into " + ", ".join(part.id for part in event.parts)
        case ev.Delegated() if event.jobs:
            return "delegates " + ", ".join(job.id for job in event.jobs.values())
        case ev.Added() if event.reason:
            return f"planning again, because {event.reason}"
        case ev.Awarded():
            bids = f", the best of {len(event.bids)} bids" if len(event.bids) > 1 else ""
            return f"won by {event.specialist}{event.model and f' on {event.model}'}{bids}"
        case ev.Waiting():
            return f"waiting, to try again in about {ceil(event.seconds) or 1} s: {event.reason}"
        case ev.Queued():
            return event.reason
        case ev.Judged(by="user"):
            return "goes over its work again, to heed a message"
        case ev.Judged(verdict="rejected"):
            return f"rejected by the {event.by}: {' '.join(event.reasons)}"
        case ev.Finished():
            why = event.reason or " ".join(event.objections)
            label = "done, with objections" if event.objections else event.status
            return f"{label}: {why}" if why else label
        case ev.Asked():
            return f"asks: {event.question.text}"
        case ev.Answered(is_expiry=True):
            return f"question {event.question} expired"
        case ev.Answered(user=user):
            answer = "answered" if event.text else "approved" if event.approved else "denied"
            said = f": {event.text}" * bool(event.text)
            return f"question {event.question} {answer}" + f" by {user}" * bool(user) + said
        case ev.Told():
            return f"message from {event.user or 'the user'}: {event.text}"
        case ev.Stopped():
            return f"goal {event.status}" + (f": {event.reason}" if event.reason else "")
        case ev.Resumed():
            return "goal resumed"
        case ev.Repaired(incident=incident):
            voters = f" of {', '.join(incident.voters)}" if incident.voters else ""
            bad = f" past {incident.bad_checkpoints} damaged" if incident.bad_checkpoints else ""
            return (
                f"the board of {incident.holder} was damaged ({incident.cause}): rollback{bad} to "
                f"the checkpoint of {incident.rolled_back_to} entries, "
                f"repaired from the {incident.repaired_by}{voters}"
            )
        case ev.Noticed():
            return event.text
    return ""


def _closed(event: ev.Closed) -> str:
    said = list(event.tally.notices)
    match event.tally.outcome:
        case Sealed():
            said.append("award sealed; the next agent continues from its last step")
        case Short():
            said.append("waits for budget")
        case Asking(question=question):
            said.append(f"asks: {question.text}")
        case Deferred(reason=reason, is_outage=False):
            said.append(f"put off: {reason}")
    return " ".join(said)

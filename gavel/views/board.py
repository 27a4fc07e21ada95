"""A goal's board, rebuilt from its step logs, which outlast the replicas."""

from gavel.agents.runtime.notes import NOTES, TOPICS, is_conflict, topic_key
from gavel.blackboard.kernel import Kernel
from gavel.coordinator.tasks import Phase
from gavel.protocols import steps
from gavel.protocols.award import result_key
from gavel.protocols.product import PRODUCT
from gavel.views.shape import Shape
from gavel.views.steps import Labelled
from gavel.views.trace import Trace


class Note(Shape):
    text: str
    task: str | None


class Topic(Shape):
    name: str
    conflict: bool
    """Whether its values differ, and were written unaware of each other."""
    values: list[Note]


class PostedResult(Shape):
    award: str
    task: str | None
    """Null for the deliverable that the goal was started from."""
    phase: Phase
    answer: str
    files: list[str]
    findings: list[Labelled]
    """Each claim, labelled with its source."""


class Board(Shape):
    notes: list[Note]
    topics: list[Topic]
    results: list[PostedResult]
    repairs: int
    """How often a damaged replica was rolled back and mended."""


def board_of(trace: Trace, logs: dict[str, list[steps.Entry]]) -> Board:
    """The notes, topics and results that the goal's agents have shared."""
    kernel = Kernel(
        e for log in logs.values() for delta in steps.deltas(log) for e in delta.entries
    )
    tasks = {seed.dot.writer: seed.task for seed in trace.state.submit.seeds}
    phases: dict[str, Phase] = dict.fromkeys(tasks, "accepted")
    for attempt, own in trace.awards.items():
        for award in (recorded.awarded.award for recorded in own):
            tasks[award], phases[award] = attempt.task.id, attempt.phase

    def notes(key: str) -> list[Note]:
        return [
            Note(text=entry.value.decode(), task=tasks.get(entry.dot.writer))
            for entry in kernel.live(key)
            if entry.value
        ]

    topics = {topic.text: notes(topic_key(topic.text)) for topic in notes(TOPICS)}
    return Board(
        notes=notes(NOTES),
        topics=[
            Topic(name=name, conflict=is_conflict(value.text for value in values), values=values)
            for name, values in topics.items()
        ],
        results=[
            _result(award, task, phases[award], entry.value)
            for award, task in tasks.items()
            for entry in kernel.live(result_key(award))
            if entry.value
        ],
        repairs=len(trace.repairs),
    )


def _result(award: str, task: str | None, phase: Phase, value: bytes) -> PostedResult:
    product = PRODUCT.decode(value)
    return PostedResult(
        award=award,
        task=task,
        phase=phase,
        answer=product.text,
        files=list(product.files),
        findings=[Labelled(label=f.source.label, text=f.claim) for f in product.findings],
    )

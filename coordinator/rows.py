"""What a batch's state keeps of its rows: sums over all, and the tasks of only a few."""

from collections import Counter, deque
from typing import NamedTuple, Protocol

from gavel.coordinator.tasks import Attempt, Task
from gavel.protocols.cost import FREE, Cost
from gavel.protocols.files import Version
from gavel.protocols.goal import TaskSpec
from gavel.protocols.product import Product
from gavel.protocols.rows import RESULTS, Batch

_MAX_NAMED = 3
# How many of the batch's own rows a bidder's standing in the track record is worth.
_RECORD_WEIGHT = 4


class RowEnd(NamedTuple):
    is_done: bool
    answer: str
    reason: str
    model: str | None
    files: tuple[str, ...]
    warnings: tuple[str, ...]


class RowEnds(Protocol):
    """Where a reader keeps what came of each row. A coordinator keeps it nowhere."""

    def add(self, number: int, end: RowEnd) -> None: ...

    def get(self, number: int) -> RowEnd | None: ...


class Rows:
    def __init__(self, batch: Batch, each: TaskSpec) -> None:
        self.batch, self._each = batch, each
        self.taken = self.done = self.failed = self.warned = 0
        self.tried = 0
        """Those that have ended after a model's call."""
        self.ended: deque[int] = deque()
        """Those whose tasks are still kept, in the order in which they ended."""
        self.failures: list[Task] = []
        """The first few."""
        self._spent = FREE
        self._versions: dict[str, Version] = {}
        self._tried: Counter[tuple[str | None, str | None]] = Counter()
        self._slips: Counter[tuple[str | None, str | None]] = Counter()

    @property
    def in_hand(self) -> int:
        return self.taken - self.done - self.failed

    @property
    def has_files(self) -> bool:
        return bool(self._versions)

    @property
    def to_come(self) -> Cost | None:
        """What the other rows will cost, if they are like those that have ended."""
        if not (ended := self.done + self.failed):
            return None
        return Cost(*(part * (self.batch.count - ended) // ended for part in self._spent))

    def take(self, count: int) -> list[Task]:
        numbers, each = range(self.taken + 1, self.taken + count + 1), self._each
        self.taken += count
        # The earliest row goes first, so that a second attempt does not wait behind new rows.
        return [Task(str(n), "work", each.skill, each.do, each, rank=-n, row=n) for n in numbers]

    def let_go(self, kept: int) -> set[int]:
        return {self.ended.popleft() for _ in range(len(self.ended) - kept)}

    def end(self, task: Task, *, is_typed: bool) -> RowEnd:
        is_done = task.status == "done"
        self.done += is_done
        self.failed += not is_done
        self.tried += bool(task.spent.tokens)
        self.ended.append(task.row)
        self._spent = self._spent.plus(_spent_on(task))
        if not is_done and len(self.failures) < _MAX_NAMED:
            self.failures.append(task)
        product = task.delivered.product if is_done and task.delivered else Product(answer="")
        made = {f"{task.id}/{path}": v for path, v in product.versions.items() if v.blob}
        self._versions |= made
        is_denied = is_done and not all(task.answers.values())
        warnings = product.warnings + ("Something that it asked to do was denied.",) * is_denied
        self.warned += bool(warnings)
        answer = product.answer if is_typed else product.text
        model = (task.kept or task.attempts[-1]).model if task.spent.tokens else None
        return RowEnd(is_done, answer, task.reason, model, tuple(made), warnings)

    def give_first_try(self, attempt: Attempt, bidder: tuple[str, str]) -> None:
        """It counts from its award on, since rows that fail tend to end before those that pass."""
        self._tried[attempt.specialist, attempt.model] -= attempt.specialist is not None
        self._tried[bidder] += 1

    def end_first_try(self, attempt: Attempt, success: bool | None) -> None:
        if attempt.phase != "accepted" and attempt.specialist is not None:
            self._slips[attempt.specialist, attempt.model] += success is False
            self._tried[attempt.specialist, attempt.model] -= success is not False

    def chance(self, bidder: tuple[str, str], by_record: float) -> float:
        """That a row needs no second attempt. Rows are alike, so their own outcomes tell best."""
        slips, tried = self._slips[bidder], self._tried[bidder]
        return (tried - slips + by_record * _RECORD_WEIGHT) / (tried + _RECORD_WEIGHT)

    @property
    def standing(self) -> str:
        failed = f", {self.failed:,} failed" * bool(self.failed)
        return f"{self.done:,} of {self.batch.count:,} rows done{failed}"

    def forecast(self, *, is_priced: bool) -> str:
        """Empty if there is none."""
        if not ((cost := self.to_come) and cost.tokens):
            return ""
        usd = f"${cost.usd:,.2f}" if cost.usd >= 0.1 else f"${cost.usd:.4f}"
        return f"about {usd if is_priced and cost.nano_usd else f'{cost.tokens:,} tokens'} to come"

    @property
    def product(self) -> Product:
        warned = f"{self.warned:,} of the rows have a warning, which {RESULTS} gives."
        return Product(
            answer=f"{self.standing}. Each has its line in {RESULTS}.",
            versions=self._versions,
            warnings=self.batch.remarks + (warned,) * bool(self.warned),
        )


def _spent_on(task: Task) -> Cost:
    spent = task.spent
    for job in (job for attempt in task.attempts for job in attempt.jobs.values()):
        spent = spent.plus(_spent_on(job))
    return spent

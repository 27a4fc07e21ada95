"""The view of a running goal in a terminal."""

import asyncio
import time
from collections import Counter, deque
from contextlib import suppress
from heapq import nsmallest

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from gavel.cli.figures import dollars, duration
from gavel.cli.live_text import Tails
from gavel.cli.output import Output, one_line
from gavel.coordinator.deliverable import shown_status
from gavel.coordinator.state import GoalState
from gavel.coordinator.tasks import Task
from gavel.intake.dollar_caps import goal_caps
from gavel.protocols.cost import FREE, Cost
from gavel.protocols.events import TaskStatus
from gavel.protocols.messages import Activity
from gavel.views.events import Event
from gavel.views.result import shown_attempt

_FRAME_SECONDS = 0.12
_NEWS_LINES = 3
_FRAME_LINES = 7 + _NEWS_LINES
_IN_THE_TABLE = ("awarded", "finished", "planned", "resumed")
_WIDE_COLUMNS = 100
_WRITING_TASKS, _WRITING_LINES, _WRITING_NAME_COLUMNS = 4, 4, 14
_SPINNER, _ASCII_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏", "|/-\\"
# A status's place when the screen is short, its mark, that mark in ASCII, and its colour.
_LOOKS: dict[TaskStatus, tuple[int, str, str, str]] = {
    "running": (0, "", "", "cyan"),
    "failed": (1, "✗", "x", "red"),
    "waiting": (2, "·", ".", "dim"),
    "done": (3, "✓", "+", "green"),
    "skipped": (4, "–", "-", "dim"),
}


def _text(text: str, style: str = "") -> Text:
    return Text(one_line(text), style, no_wrap=True, overflow="ellipsis")


class LiveView:
    def __init__(self, state: GoalState, output: Output) -> None:
        self._state = state
        self._output = output
        self._console = Console(file=output.stderr, markup=False, emoji=False, highlight=False)
        self._live = Live(
            console=self._console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
        )
        self._activities: dict[str, Activity] = {}
        self._tails = Tails()
        self._news: deque[str] = deque(maxlen=_NEWS_LINES)
        self._timer = asyncio.get_running_loop().call_later(_FRAME_SECONDS, self._tick)

    def tell(self, event: Event) -> None:
        line = f"{event.task}: {event.text}" if event.task else event.text
        if event.kind not in _IN_THE_TABLE and line not in self._news:
            self._news.append(line)
        if event.kind == "awarded":
            self._tails.forget(event.task)

    def read(self, words: Event) -> None:
        self._tails.add(words)

    def show(self, activity: Activity) -> None:
        self._activities[activity.award] = activity

    def close(self) -> None:
        self._timer.cancel()
        # The terminal may have been closed.
        with suppress(OSError):
            self._draw()
            self._live.stop()
        self._output.above_view = None

    def _tick(self) -> None:
        began = time.monotonic()
        with suppress(OSError):
            self._draw()
        # A wide plan takes longer to draw, and the events must not wait for the picture.
        pause = max(_FRAME_SECONDS, 5 * (time.monotonic() - began))
        self._timer = asyncio.get_running_loop().call_later(pause, self._tick)

    def _draw(self) -> None:
        if not self._state.opened:
            return
        self._live.update(self._frame())
        self._live.start()
        self._live.refresh()
        self._output.above_view = self._console.print

    def _frame(self) -> RenderableType:
        state = self._state
        self._activities = {k: a for k, a in self._activities.items() if k in state.holdings}
        statuses = {
            task: shown_status(state, task)
            for task in state.tasks.values()
            if task.role != "review" or task.status == "running"
        }
        room = max(self._console.height - _FRAME_LINES, 1)
        writing = self._writing(room // 2)
        room -= writing.row_count
        chosen = set(nsmallest(room, statuses, key=lambda task: _LOOKS[statuses[task]][0]))
        shown = [task for task in statuses if task in chosen]
        if len(shown) < len(statuses):
            shown.sort(key=lambda task: _LOOKS[statuses[task]][0])
        counts = Counter(status for task, status in statuses.items() if task.role == "work")
        tally = ", ".join(f"{counts[status]:,} {status}" for status in _LOOKS if counts[status])
        return Group(
            Text(),
            _text(state.spec.goal, "bold"),
            self._tasks({task: statuses[task] for task in shown}),
            *([_text(f"tasks: {tally}", "dim")] if len(shown) < len(statuses) else []),
            writing,
            *(_text(line, "yellow") for line in self._news),
            Text(),
            self._meters(),
            Text(),
        )

    def _tasks(self, statuses: dict[Task, TaskStatus]) -> Table:
        live = {self._state.holdings[k].attempt.task: a for k, a in self._activities.items()}
        is_wide = self._console.width >= _WIDE_COLUMNS
        table = Table.grid(padding=(0, 2), expand=True)
        table.add_column(width=1)
        table.add_column(max_width=24 if is_wide else 14, no_wrap=True)
        table.add_column(max_width=44 if is_wide else 24, no_wrap=True)
        table.add_column(ratio=1, no_wrap=True)
        table.add_column(justify="right", no_wrap=True)
        for task, status in statuses.items():
            activity = live.get(task)
            spent = task.spent.plus(activity.spent if activity else FREE)
            table.add_row(
                self._mark(status),
                _text(_name(task), "bold" if status == "running" else ""),
                _text(_winner(task), "magenta"),
                _bar(activity) if activity and activity.total > 1 else self._doing(task, activity),
                _text(self._cost(spent) if spent.tokens else "", "dim"),
            )
        return table

    def _writing(self, room: int) -> Table:
        """The last lines of the tasks that have run longest, in at most `room` rows."""
        running = dict.fromkeys(holding.attempt.task for holding in self._state.holdings.values())
        tasks = [task for task in running if task.id in self._tails]
        tasks = tasks[: min(_WRITING_TASKS, max(room - 1, 0))]
        table = Table.grid(padding=(0, 1))
        if not tasks:
            return table
        names = [_text(_name(task), "bold") for task in tasks]
        left = min(max(name.cell_len for name in names), _WRITING_NAME_COLUMNS)
        width = max(self._console.width - left - 3, 1)
        for columns in (left, 1, width):
            table.add_column(width=columns, no_wrap=True)
        rule = Text("|" if self._console.options.ascii_only else "│", "dim")
        count = min(_WRITING_LINES, (room - 1) // len(tasks))
        table.add_row()
        for task, name in zip(tasks, names, strict=True):
            for index, line in enumerate(self._tails.lines(task.id, self._console, width, count)):
                table.add_row(None if index else name, rule, line)
        return table

    def _mark(self, status: TaskStatus) -> Text:
        _, mark, ascii_mark, colour = _LOOKS[status]
        is_ascii = self._console.options.ascii_only
        frames = _ASCII_SPINNER if is_ascii else _SPINNER
        turning = frames[int(time.monotonic() / _FRAME_SECONDS) % len(frames)]
        return Text((ascii_mark if is_ascii else mark) or turning, colour)

    def _doing(self, task: Task, activity: Activity | None) -> Text:
        phases = {attempt.phase for attempt in task.attempts}
        if activity:
            return _text(activity.text, "cyan")
        if task.status == "failed":
            return _text(task.reason, "red")
        if any(attempt in self._state.waits for attempt in task.attempts):
            return _text("waits for its model", "yellow")
        if "asking" in phases:
            return _text("waits for your answer", "yellow")
        if "delegating" in phases:
            return _text("waits for its jobs", "dim")
        if "closed" in phases and "running" not in phases:
            return _text("being judged", "cyan")
        return _text(task.do if task.role == "work" else "", "dim")

    def _cost(self, cost: Cost) -> str:
        return f"{cost.tokens:,} tok" + (f" {dollars(cost.usd)}" if cost.nano_usd else "")

    def _meters(self) -> Table:
        state = self._state
        spent, budget, seconds = state.spent, state.budget, state.seconds(time.time())
        for activity in self._activities.values():
            spent = spent.plus(activity.spent)
        limit, caps = state.limit, goal_caps(state)
        meters = [(seconds / budget.seconds, f"{duration(seconds)} / {duration(budget.seconds)}")]
        if caps.tokens:
            label = f"{spent.tokens:,} / {caps.tokens:,} tokens"
            meters.insert(0, (spent.tokens / caps.tokens, label))
        if caps.usd is not None:
            share = spent.nano_usd / max(limit.nano_usd, 1)
            meters.insert(0, (share, f"{dollars(spent.usd)} / {dollars(limit.usd)}"))
        table = Table.grid(padding=(0, 3))
        table.add_row(*(_text(label) for _, label in meters))
        table.add_row(*(_meter(share, len(label)) for share, label in meters))
        return table


def _meter(share: float, width: int) -> ProgressBar:
    colour = "green" if share < 0.8 else "yellow"
    return ProgressBar(1, share, width, complete_style=colour, finished_style="red")


def _bar(activity: Activity) -> Table:
    table = Table.grid(padding=(0, 1), expand=True)
    table.add_column(no_wrap=True)
    table.add_column(ratio=1)
    table.add_row(
        _text(f"{activity.text} {activity.done:,}/{activity.total:,}"),
        ProgressBar(activity.total, activity.done, complete_style="cyan"),
    )
    return table


def _name(task: Task) -> str:
    if task.subject:
        return f"review {task.subject.task.id}"
    return {"plan": "plan", "check": "checks"}.get(task.role, task.id)


def _winner(task: Task) -> str:
    attempt = shown_attempt(task)
    if attempt is None:
        return task.skill if task.role == "work" else ""
    retry = f" (try {attempt.number})" if attempt.number > 1 else ""
    return " on ".join(filter(None, (attempt.specialist, attempt.model))) + retry

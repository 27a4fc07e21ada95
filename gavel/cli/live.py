"""The view of a running goal in a terminal."""

import asyncio
import time
from collections import deque
from contextlib import suppress

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from gavel.cli.figures import dollars, duration, standing
from gavel.cli.live_text import Tails
from gavel.cli.output import Output, one_line
from gavel.views.events import Event
from gavel.views.progress import Progress, TaskProgress, urgency

_FRAME_SECONDS = 0.12
_NEWS_LINES = 3
_FRAME_LINES = 7 + _NEWS_LINES
_IN_THE_TABLE = ("awarded", "finished", "planned", "resumed", "taken")
_WIDE_COLUMNS = 100
_WRITING_TASKS, _WRITING_LINES, _WRITING_NAME_COLUMNS = 4, 4, 14
_SPINNER, _ASCII_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏", "|/-\\"
# A status's mark, that mark in ASCII, and its colour.
_LOOKS = {
    "running": ("", "", "cyan"),
    "failed": ("✗", "x", "red"),
    "waiting": ("·", ".", "dim"),
    "done": ("✓", "+", "green"),
    "skipped": ("–", "-", "dim"),
}


def _text(text: str, style: str = "") -> Text:
    return Text(one_line(text), style, no_wrap=True, overflow="ellipsis")


class LiveView:
    def __init__(self, output: Output) -> None:
        self.progress: Progress | None = None
        self._output = output
        self._console = Console(file=output.stderr, markup=False, emoji=False, highlight=False)
        self._live = Live(
            console=self._console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
        )
        self._tails = Tails()
        self._news: deque[str] = deque(maxlen=_NEWS_LINES)
        self._timer = asyncio.get_running_loop().call_later(_FRAME_SECONDS, self._tick)

    def tell(self, event: Event) -> None:
        if event.kind == "text":
            self._tails.add(event)
            return
        line = f"{event.task}: {event.text}" if event.task else event.text
        if event.kind not in _IN_THE_TABLE and line not in self._news:
            self._news.append(line)
        if event.kind == "awarded":
            self._tails.forget(event.task)

    def close(self) -> None:
        self._timer.cancel()
        # The terminal may have been closed.
        with suppress(OSError):
            self._draw()
            self._live.stop()
        self._output.above_view = None

    def _tick(self) -> None:
        with suppress(OSError):
            self._draw()
        self._timer = asyncio.get_running_loop().call_later(_FRAME_SECONDS, self._tick)

    def _draw(self) -> None:
        if not self.progress:
            return
        self._live.update(self._frame(self.progress))
        self._live.start()
        self._live.refresh()
        self._output.above_view = self._console.print

    def _frame(self, progress: Progress) -> RenderableType:
        room = max(self._console.height - _FRAME_LINES, 1)
        writing = self._writing(progress.tasks, room // 2)
        room -= writing.row_count
        shown, counts = progress.tasks, progress.counts
        if is_cut := max(len(shown), sum(counts.values())) > min(room, len(shown)):
            shown = sorted(shown, key=lambda task: urgency(task.status))[:room]
        tally = ", ".join(f"{counts[status]:,} {status}" for status in sorted(counts, key=urgency))
        tally = f"rows: {standing(progress.rows)}" if progress.rows else f"tasks: {tally}"
        return Group(
            Text(),
            _text(progress.goal, "bold"),
            self._tasks(shown),
            *([_text(tally, "dim")] if is_cut or progress.rows else []),
            writing,
            *(_text(line, "yellow") for line in self._news),
            Text(),
            _meters(progress),
            Text(),
        )

    def _tasks(self, tasks: list[TaskProgress]) -> Table:
        is_wide = self._console.width >= _WIDE_COLUMNS
        table = Table.grid(padding=(0, 2), expand=True)
        table.add_column(width=1)
        table.add_column(max_width=24 if is_wide else 14, no_wrap=True)
        table.add_column(max_width=44 if is_wide else 24, no_wrap=True)
        table.add_column(ratio=1, no_wrap=True)
        table.add_column(justify="right", no_wrap=True)
        for task in tasks:
            usd = f" {dollars(task.spent.usd)}" if task.spent.usd else ""
            table.add_row(
                self._mark(task.status),
                _text(_name(task), "bold" if task.status == "running" else ""),
                _text(_winner(task), "magenta"),
                _bar(task) if task.total > 1 else _doing(task),
                _text(f"{task.spent.tokens:,} tok{usd}" if task.spent.tokens else "", "dim"),
            )
        return table

    def _writing(self, tasks: list[TaskProgress], room: int) -> Table:
        """The last lines of the tasks that have run longest, in at most `room` rows."""
        tasks = [task for task in tasks if task.awarded_at and task.id in self._tails]
        tasks.sort(key=lambda task: task.awarded_at or 0.0)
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

    def _mark(self, status: str) -> Text:
        mark, ascii_mark, colour = _LOOKS.get(status, ("?", "?", ""))
        is_ascii = self._console.options.ascii_only
        frames = _ASCII_SPINNER if is_ascii else _SPINNER
        turning = frames[int(time.monotonic() / _FRAME_SECONDS) % len(frames)]
        return Text((ascii_mark if is_ascii else mark) or turning, colour)


def _doing(task: TaskProgress) -> Text:
    colour = {"running": "cyan", "failed": "red"}.get(task.status, "dim")
    return _text(task.text, "yellow" if task.held_up else colour)


def _meters(progress: Progress) -> Table:
    spent, caps, seconds = progress.spent, progress.budget, progress.seconds_at(time.time())
    most = 60 * caps.minutes
    meters = [(seconds / most, f"{duration(seconds)} / {duration(most)}")]
    if caps.tokens:
        meters.insert(0, (spent.tokens / caps.tokens, f"{spent.tokens:,} / {caps.tokens:,} tokens"))
    if caps.usd is not None:
        share = spent.usd / max(caps.usd, 1e-9)
        meters.insert(0, (share, f"{dollars(spent.usd)} / {dollars(caps.usd)}"))
    table = Table.grid(padding=(0, 3))
    table.add_row(*(_text(label) for _, label in meters))
    table.add_row(*(_meter(share, len(label)) for share, label in meters))
    return table


def _meter(share: float, width: int) -> ProgressBar:
    colour = "green" if share < 0.8 else "yellow"
    return ProgressBar(1, share, width, complete_style=colour, finished_style="red")


def _bar(task: TaskProgress) -> Table:
    table = Table.grid(padding=(0, 1), expand=True)
    table.add_column(no_wrap=True)
    table.add_column(ratio=1)
    table.add_row(
        _text(f"{task.text} {task.done:,}/{task.total:,}"),
        ProgressBar(task.total, task.done, complete_style="cyan"),
    )
    return table


def _name(task: TaskProgress) -> str:
    if task.reviews:
        return f"review {task.reviews}"
    return {"plan": "plan", "check": "checks"}.get(task.role, task.id)


def _winner(task: TaskProgress) -> str:
    if task.specialist is None:
        return task.skill if task.role == "work" else ""
    retry = f" (try {task.attempt})" if task.attempt > 1 else ""
    return " on ".join(filter(None, (task.specialist, task.model))) + retry

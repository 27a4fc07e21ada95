"""Following a goal: plain lines for a pipe, and the choice between them and the live view."""

import time
from contextlib import closing
from typing import TYPE_CHECKING

from gavel.cli.figures import spending, standing
from gavel.cli.output import Output, one_line
from gavel.client.service import Service
from gavel.protocols.errors import UnavailableError
from gavel.views.events import Event
from gavel.views.goals import Goal
from gavel.views.progress import Activity, Progress
from gavel.views.watching import News

if TYPE_CHECKING:
    from gavel.cli.live import LiveView

_MAX_TOLD_TASKS = 50
_MAX_TASK_LINES = 200
_TOTALS_SECONDS = 5.0
_MAX_SILENCES = 10


class Lines:
    """A line for each event, until there are so many that only totals would be read."""

    def __init__(self, output: Output) -> None:
        self.progress: Progress | None = None
        self._output = output
        self._task_lines = 0
        self._totals_at = time.monotonic()
        self._quarters: dict[str, int] = {}

    def tell(self, event: Event) -> None:
        counts = self.progress.counts if self.progress else {}
        is_wide = sum(counts.values()) > _MAX_TOLD_TASKS
        is_routine = event.kind == "awarded" or event.text == "done"
        if event.task is None and event.kind != "taken":
            self._line(event.at, event.text)
        elif event.task and self._task_lines < _MAX_TASK_LINES and not (is_wide and is_routine):
            self._task_lines += 1
            self._line(event.at, f"{event.task}: {event.text}")
        elif self.progress and time.monotonic() > self._totals_at + _TOTALS_SECONDS:
            self._totals_at = time.monotonic()
            done = f"{counts.get('done', 0):,} of {sum(counts.values()):,} tasks done"
            line = f"{done}, {spending(self.progress.spent)}"
            if rows := self.progress.rows:
                line = f"Rows: {standing(rows)}. So far: {spending(self.progress.spent)}"
            self._line(event.at, line)

    def show(self, activity: Activity) -> None:
        if not activity.total:
            return
        quarter = 4 * activity.done // activity.total
        if quarter > self._quarters.get(activity.text, -1):
            self._quarters[activity.text] = quarter
            count = f": {activity.done:,} of {activity.total:,}" if activity.total > 1 else ""
            said = activity.text + (count or (": done" if activity.done else ""))
            self._line(time.time(), said)

    def close(self) -> None:
        pass

    def _line(self, at: float, text: str) -> None:
        seconds = self.progress.seconds_at(at) if self.progress else 0.0
        self._output.note(f"[{seconds:6.1f}s] {one_line(text)}")


async def follow(session: Service, id: str, output: Output, told_until: float = 0.0) -> Goal:
    """Show the goal until it is at rest. Events up to the time `told_until` are not told again."""
    silences, heard_until = 0, told_until

    def hear(news: News) -> None:
        nonlocal heard_until
        if isinstance(news, Activity):
            if isinstance(view, Lines):
                view.show(news)
        elif isinstance(news, Progress):
            view.progress, heard_until = news, max(heard_until, news.at)
        elif news.kind == "text":
            view.tell(news)
        # The command itself says how the goal began and ended.
        elif news.at > told_until and news.kind not in ("opened", "stopped", "noticed"):
            heard_until = max(heard_until, news.at)
            view.tell(news)

    while True:
        try:
            with closing(view := _view(output)):
                return await session.follow(id, hear, text=output.is_terminal, progress=True)
        except UnavailableError as error:
            from gavel.cluster.nats.channel import UnansweredError

            # To a machine that wakes from suspension, NATS seems to have long been silent.
            silences = 1 if heard_until > told_until else silences + 1
            if not isinstance(error.__cause__, UnansweredError) or silences > _MAX_SILENCES:
                raise
            told_until = heard_until
            output.note("Gavel's stack has not answered for a while. Waiting for it.")


def _view(output: Output) -> "LiveView | Lines":
    if not output.is_terminal:
        return Lines(output)
    from gavel.cli.live import LiveView

    return LiveView(output)

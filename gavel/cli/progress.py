"""Following a goal: plain lines for a pipe, and the choice between them and the live view."""

import time

from gavel.cli.figures import spending
from gavel.cli.output import Output, one_line
from gavel.client.service import Service
from gavel.coordinator.deliverable import work_tasks
from gavel.coordinator.state import GoalState
from gavel.protocols import events as ev
from gavel.protocols.errors import UnavailableError
from gavel.protocols.messages import Activity
from gavel.views.events import Event, Narrator

_MAX_TOLD_TASKS = 50
_MAX_TASK_LINES = 200
_TOTALS_SECONDS = 5.0
_MAX_SILENCES = 10


class Lines:
    """A line for each event, until there are so many that only totals would be read."""

    def __init__(self, state: GoalState, output: Output) -> None:
        self._state = state
        self._output = output
        self._task_lines = 0
        self._totals_at = time.monotonic()
        self._quarters: dict[str, int] = {}

    def tell(self, event: Event) -> None:
        is_wide = len(self._state.tasks) > _MAX_TOLD_TASKS
        is_routine = event.kind == "awarded" or event.text == "done"
        if event.task is None:
            self._line(event.text)
        elif self._task_lines < _MAX_TASK_LINES and not (is_wide and is_routine):
            self._task_lines += 1
            self._line(f"{event.task}: {event.text}")
        elif time.monotonic() > self._totals_at + _TOTALS_SECONDS:
            self._totals_at = time.monotonic()
            tasks = work_tasks(self._state)
            done = sum(task.status == "done" for task in tasks)
            cost = spending(self._state.spent, priced=self._state.priced)
            self._line(f"{done:,} of {len(tasks):,} tasks done, {cost}")

    def show(self, activity: Activity) -> None:
        if not activity.total:
            return
        quarter = 4 * activity.done // activity.total
        if quarter > self._quarters.get(activity.text, -1):
            self._quarters[activity.text] = quarter
            count = f": {activity.done:,} of {activity.total:,}" if activity.total > 1 else ""
            self._line(activity.text + (count or (": done" if activity.done else "")))

    def close(self) -> None:
        pass

    def _line(self, text: str) -> None:
        self._output.note(f"[{self._state.seconds(time.time()):6.1f}s] {one_line(text)}")


async def follow(session: Service, id: str, output: Output, told_until: float = 0.0) -> GoalState:
    """Show the goal until it is at rest. Events up to the time `told_until` are not told again."""
    silences = 0
    while True:
        state = GoalState(id)
        try:
            await _show(session, state, output, told_until)
        except UnavailableError as error:
            from gavel.cluster.nats.channel import UnansweredError

            # To a machine that wakes from suspension, NATS seems to have long been silent.
            silences = 1 if state.at > told_until else silences + 1
            if not isinstance(error.__cause__, UnansweredError) or silences > _MAX_SILENCES:
                raise
            told_until = max(told_until, state.at)
            output.note("Gavel's stack has not answered for a while. Waiting for it.")
        else:
            return state


async def _show(session: Service, state: GoalState, output: Output, told_until: float) -> None:
    narrate = Narrator(state)
    if output.is_terminal:
        from gavel.cli.live import LiveView

        view: LiveView | Lines = LiveView(state, output)
    else:
        view = Lines(state, output)

    def hear(event: ev.Event) -> None:
        told = narrate(event)
        # The command itself says how the goal began and ended.
        if told and told.at > told_until and told.kind not in ("opened", "stopped", "noticed"):
            view.tell(told)

    try:
        await session.follow(state, hear, view.show, None if isinstance(view, Lines) else view.read)
    finally:
        view.close()

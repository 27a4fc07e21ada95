"""How a batch goes on: rows are taken in hand as others end, and let go of soon after."""

from gavel.coordinator.goal import Goal
from gavel.protocols.events import Finished, Stopping, Taken

_WAITING_ROWS = 256
"""The most that are in hand with no award. A question or an outage holds up only its own."""
_KEPT_ROWS = 200
"""Of those that have ended, for a user who looks at the latest."""
_HOPELESS_ROWS = 100


def take_rows(goal: Goal) -> None:
    state, rows = goal.state, goal.state.rows
    if rows is None or state.is_planning:
        return
    left, waiting = rows.batch.count - rows.taken, rows.in_hand - len(state.holdings)
    if not left or waiting > _WAITING_ROWS // 2:
        return
    if not rows.done and rows.failed >= _HOPELESS_ROWS and not state.was_stopped:
        reason = (
            f"Each of the first {rows.failed:,} rows has failed, so the others wait. Resume to try "
            f"them all the same, or cancel. Row {rows.failures[0].id}: {rows.failures[0].reason}"
        )
        goal.emit(Stopping(status="paused", reason=reason))
        return
    # Whoever watches this turn's events must still find their tasks.
    just_ended = sum(isinstance(event, Finished) for event in goal.pending)
    goal.emit(Taken(count=min(left, _WAITING_ROWS - waiting), kept=max(_KEPT_ROWS, just_ended)))

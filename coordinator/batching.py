"""How a batch goes on: rows are taken in hand as others end, and let go of soon after."""

from gavel.coordinator.goal import Goal
from gavel.coordinator.tasks import Attempt
from gavel.protocols.award import Deferred
from gavel.protocols.events import Finished, Stopping, Taken

_WAITING_ROWS = 256
"""The most that are in hand with no award. More are taken once half of that room is free."""
_KEPT_ROWS = 200
"""Of those that have ended, for a user who looks at the latest."""
_HOPELESS_ROWS = 100
# A server's error is more often chance than an empty reply is.
_LONE_FAULTS = {"unusable": 1, "outage": 3}
_TRIES_AT_THE_END = 4


def take_rows(goal: Goal) -> None:
    state, rows = goal.state, goal.state.rows
    if rows is None or state.is_planning:
        return
    left, waiting = rows.batch.count - rows.taken, rows.in_hand - len(state.holdings)
    if left and not rows.done and rows.tried >= _HOPELESS_ROWS and not state.was_stopped:
        reason = (
            f"Each of the first {rows.failed:,} rows has failed, so the others wait. Resume to try "
            f"them all the same, or cancel. Row {rows.failures[0].id}: {rows.failures[0].reason}"
        )
        goal.emit(Stopping(status="paused", reason=reason))
        return
    if not left or waiting > _WAITING_ROWS // 2:
        return
    # Whoever watches this turn's events must still find their tasks.
    just_ended = sum(isinstance(event, Finished) for event in goal.pending)
    goal.emit(Taken(count=min(left, _WAITING_ROWS - waiting), kept=max(_KEPT_ROWS, just_ended)))


def is_the_rows_fault(goal: Goal, attempt: Attempt, deferred: Deferred) -> bool:
    """Whether an endpoint that serves other rows fails at this one, so that waiting won't help."""
    if not (rows := goal.state.rows) or deferred.why not in _LONE_FAULTS:
        return False
    # At the end no other row is left to show that the endpoint is up.
    is_at_end = rows.taken == rows.batch.count and rows.done > rows.in_hand
    has_tried = attempt.doubts[attempt.model or ""] + 1 >= _TRIES_AT_THE_END
    return attempt.lone_faults >= _LONE_FAULTS[deferred.why] or (
        deferred.why == "unusable" and is_at_end and has_tried
    )

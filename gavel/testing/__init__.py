"""Test a specialist with a scripted model: no endpoint, NATS or Ray."""

from gavel.testing._attempt import Attempt, ToolUse, run_attempt, run_attempt_async
from gavel.testing._script import Call

__all__ = ["Attempt", "Call", "ToolUse", "run_attempt", "run_attempt_async"]

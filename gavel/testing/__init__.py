"""Test a specialist with a scripted model: no endpoint, NATS or Ray."""

from gavel.testing._attempt import Attempt, Call, ToolUse, run_attempt, run_attempt_async

__all__ = ["Attempt", "Call", "ToolUse", "run_attempt", "run_attempt_async"]

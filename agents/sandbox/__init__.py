"""Runs generated code with no network, no secrets, only its task's folder, and caps."""

from gavel.agents.sandbox.find import find_sandbox
from gavel.agents.sandbox.sandbox import Ran, Sandbox

__all__ = ["Ran", "Sandbox", "find_sandbox"]

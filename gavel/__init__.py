"""A goal in, a checked deliverable out.

The names in `__all__` and `gavel.testing` are the public interface; everything else is private.
They load at first use, because this module is imported by every actor and every `--help`.
"""

import os
from importlib import import_module

# Python that is started in a clone finds this folder before the installed package, and here the
# five library folders lie beside it.
_CLONE = os.path.dirname(__path__[0])  # noqa: PTH120 (pathlib is slow to import)
if os.access(f"{_CLONE}/blackboard/replica.py", os.F_OK):
    __path__.append(_CLONE)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gavel.agents.runtime.specialist import Specialist
    from gavel.agents.runtime.steps import Steps
    from gavel.agents.tools.tool import ToolContext, tool
    from gavel.client.public import Client, Goal, check, connect, run
    from gavel.protocols.errors import GavelError, InputError, StepError
    from gavel.views.applied import Applied, ConflictError
    from gavel.views.claims import Report
    from gavel.views.events import Event
    from gavel.views.result import Result

__all__ = [
    "Applied",
    "Client",
    "ConflictError",
    "Event",
    "GavelError",
    "Goal",
    "InputError",
    "Report",
    "Result",
    "Specialist",
    "StepError",
    "Steps",
    "ToolContext",
    "check",
    "connect",
    "run",
    "tool",
]

_MODULES = {
    "client.public": ("Client", "Goal", "check", "connect", "run"),
    "views.applied": ("Applied", "ConflictError"),
    "views.claims": ("Report",),
    "views.events": ("Event",),
    "views.result": ("Result",),
    "agents.runtime.specialist": ("Specialist",),
    "agents.runtime.steps": ("Steps",),
    "agents.tools.tool": ("ToolContext", "tool"),
    "protocols.errors": ("GavelError", "InputError", "StepError"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"gavel.{module}"), name)
        raise AttributeError(f"module 'gavel' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__

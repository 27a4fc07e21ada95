"""Ways to ask a small model for a function. It copies a wrong one, so each starts anew."""

import re
from typing import NamedTuple

_STAND_IN = "solve"


class Draft(NamedTuple):
    request: str
    renames: bool = False
    """A familiar name, such as `is_sorted`, gets the familiar function, whatever is described."""
    plans: bool = False
    """Whether prose may come before the code."""

    def asked(self, task: str, name: str) -> str:
        return _renamed(task, name, _STAND_IN) if self.renames else task

    def answered(self, code: str, name: str) -> str:
        return _renamed(code, _STAND_IN, name) if self.renames else code


_STYLES = (
    "Write only the code, with no docstring and no tests.",
    "Write it with plain loops, with no docstring and no tests.",
    "Write it as briefly as you can, with Python's built-in functions and no docstring.",
)
_PLAN = "First list the steps in a few words. Then write the code, with no docstring and no tests."


def drafts(task: str, *, can_rename: bool) -> list[Draft]:
    """Those that begin alike follow each other, so that a server can reuse its work."""
    is_free = can_rename and f"{_STAND_IN}(" not in task
    renamed = [Draft(style, renames=True) for style in _STYLES if is_free]
    return [*map(Draft, _STYLES), *renamed, Draft(_PLAN, plans=True)]


def _renamed(text: str, old: str, new: str) -> str:
    return re.sub(rf"(?<![\w.]){re.escape(old)}(?=\()", new, text)

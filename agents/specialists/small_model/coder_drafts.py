"""Ways to ask a small model for a function. It copies a wrong one, so each starts anew."""

import ast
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
        return re.sub(rf"(?<![\w.]){name}(?=\()", _STAND_IN, task) if self.renames else task

    def answered(self, code: str, name: str) -> str:
        return _renamed(code, name) if self.renames else code


_STYLES = (
    "Write only the code, with no docstring and no tests.",
    "Write it with plain loops, with no docstring and no tests.",
    "Write it as briefly as you can, with Python's built-in functions and no docstring.",
)
PLAIN_DRAFTS = [Draft(style) for style in _STYLES]
_PLAN = "First list the steps in a few words. Then write the code, with no docstring and no tests."


def drafts(task: str) -> list[Draft]:
    """For a stub. Those that begin alike follow each other, so that a server reuses its work."""
    is_free = not re.search(rf"\b{_STAND_IN}\(", task)
    renamed = [Draft(style, renames=True) for style in _STYLES if is_free]
    return [*PLAIN_DRAFTS, *renamed, Draft(_PLAN, plans=True)]


def _renamed(code: str, name: str) -> str:
    """Strings, comments and attributes stay as they are."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError):
        return code
    places = [
        (node.lineno, node.col_offset)
        for node in nodes
        if (isinstance(node, ast.Name) and node.id == _STAND_IN)
        or (isinstance(node, ast.FunctionDef) and node.name == _STAND_IN)
    ]
    # A column counts bytes.
    lines = code.encode().splitlines(keepends=True)
    for number, column in sorted(places, reverse=True):
        line = lines[number - 1]
        rest = line[column:].replace(_STAND_IN.encode(), name.encode(), 1)
        lines[number - 1] = line[:column] + rest
    return b"".join(lines).decode()

"""Puts a reply into a Python file. A small model shows what it changed and forgets the rest."""

import ast
import re
from collections.abc import Collection

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_Edit = tuple[tuple[int, int], list[str]]
"""A span of the old lines, and the lines to put there."""


def splice(old: str, reply: str) -> str:
    """The old file with the reply's definitions; the reply itself if it is the whole file."""
    try:
        before, after = ast.parse(old), ast.parse(reply)
    except (SyntaxError, ValueError):
        return reply
    had, has = _definitions(before), _definitions(after)
    if had.keys() <= has.keys():
        return reply
    lines, new_lines = old.split("\n"), reply.split("\n")
    edits = _new_imports(before, after) + _constants(before, after, new_lines)
    for name, node in has.items():
        if isinstance(node, ast.ClassDef) and _definitions(had.get(name)).keys() - has.keys():
            continue  # only some of its methods are shown
        owner = name.rpartition(".")[0]
        if owner and not _definitions(had.get(owner)).keys() - has.keys():
            continue  # its whole class is taken
        target = had.get(name) or had.get(_method_named(name, had))
        if target:
            edits.append((_span(target), _text(new_lines, node, target.col_offset)))
        elif owner:
            end, indent = _span(had[owner])[1], had[owner].body[0].col_offset
            edits.append(((end, end), ["", *_text(new_lines, node, indent)]))
        else:
            start = _span(next(iter(had.values())))[0]
            edits.append(((start, start), [*_text(new_lines, node, 0), "", ""]))
    for (start, end), text in sorted(edits, key=lambda edit: edit[0])[::-1]:
        lines[start:end] = text
    return "\n".join(lines)


def without(code: str, names: Collection[str]) -> str:
    """The code less these functions and methods, and less any class that they leave empty."""
    try:
        known = _definitions(ast.parse(code))
    except (SyntaxError, ValueError):
        return code
    gone = [node for name, node in known.items() if name in names]
    gone += [node for node in known.values() if all(part in gone for part in node.body)]
    numbers = {number for node in gone for number in range(*_span(node))}
    kept = "\n".join(line for n, line in enumerate(code.split("\n")) if n not in numbers)
    return re.sub(r"\n{4,}", "\n\n\n", kept).lstrip("\n")


def _definitions(parent: ast.Module | _Definition | None) -> dict[str, _Definition]:
    """Functions and classes by name, and methods as "Class.method"."""
    found: dict[str, _Definition] = {}
    if isinstance(parent, ast.Module | ast.ClassDef):
        prefix = f"{parent.name}." if isinstance(parent, ast.ClassDef) else ""
        for node in parent.body:
            if isinstance(node, _Definition):
                found[prefix + node.name] = node
                found |= {} if prefix else _definitions(node)
    return found


def _method_named(name: str, known: dict[str, _Definition]) -> str:
    """A method may be shown without its class."""
    methods = [other for other in known if other.endswith(f".{name}")]
    return methods[0] if len(methods) == 1 else ""


def _span(node: ast.stmt) -> tuple[int, int]:
    decorators = node.decorator_list if isinstance(node, _Definition) else []
    return (decorators[0] if decorators else node).lineno - 1, node.end_lineno or node.lineno


def _text(lines: list[str], node: _Definition, indent: int) -> list[str]:
    start, end = _span(node)
    if indent == node.col_offset:
        return lines[start:end]
    margin = " " * node.col_offset
    return [line and " " * indent + line.removeprefix(margin) for line in lines[start:end]]


def _new_imports(before: ast.Module, after: ast.Module) -> list[_Edit]:
    known = {ast.unparse(node) for node in before.body}
    imports = (ast.unparse(n) for n in after.body if isinstance(n, ast.Import | ast.ImportFrom))
    code = (n for n in before.body if not isinstance(n, ast.Expr | ast.Import | ast.ImportFrom))
    start = _span(next(code))[0]
    added = [line for line in imports if line not in known]
    return [((start, start), [*added, "", ""])] if added else []


def _constants(before: ast.Module, after: ast.Module, lines: list[str]) -> list[_Edit]:
    """Changed ones, and new ones that a definition uses. Others belong to an example of use."""
    had, has = (
        {ast.unparse(n.targets[0]): n for n in module.body if isinstance(n, ast.Assign)}
        for module in (before, after)
    )
    inside = (part for node in _definitions(after).values() for part in ast.walk(node))
    used = {part.id for part in inside if isinstance(part, ast.Name)}
    first = _span(next(iter(_definitions(before).values())))[0]
    return [
        (_span(had[name]) if name in had else (first, first), lines[slice(*_span(node))])
        for name, node in has.items()
        if name in had or name in used
    ]

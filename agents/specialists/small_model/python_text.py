"""What code reads out of Python and of a task's words, with no model's help."""

import ast
import builtins
import re
from contextlib import suppress

_MAX_EXAMPLES, _MAX_CHARS = 12, 400
_FORMAL = r"`?[ \t]*(?:==|\n)\s*"
# One word, such as "gives". More could hold a "not".
_ANY_LINK = r"`?(?:\s*(?:#|=+>?|-+>|[→➞]))*(?: (?!true|false)[a-z]+)?\s*`?"
_VALUE_END = re.compile(r"(?m)[ \t]*(?:$|[#`;]|\.(?:\s|$)|, [a-z]| and )")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def _tree(code: str) -> ast.Module | None:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.parse(code)
    return None


def _is_literal(text: str) -> bool:
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text) is not ... and "..." not in text
    return False


def examples_in(task: str, old_code: str) -> list[str]:
    """Conditions that the task states. Of old code, "f(5) gives 7" may well describe the bug."""
    is_new = not re.search(r"(?m)^\s+return\b", f"{old_code}\n{task}")
    asserted = (_tree(line) for line in re.findall(r"(?m)^[ \t]*(assert .*)", task))
    found = [ast.unparse(n.test) for t in asserted if t for n in t.body if type(n) is ast.Assert]
    for match in re.finditer(r"(?<![\w.(])([^\W\d]\w*)\(", re.sub(r"(?m)^\s*assert .*", "", task)):
        rest = match.string[match.end() :][:_MAX_CHARS]
        insides = (rest[: close.start()] for close in re.finditer(r"\)", rest))
        inside = next((text for text in insides if _is_literal(f"[{text}]")), None)
        if inside is None or hasattr(builtins, match[1]):
            continue
        rest = rest[len(inside) + 1 :]
        if link := re.match(_ANY_LINK if is_new else _FORMAL, rest):
            rest = re.sub(r"\A(true|false)\b", lambda word: word[0].title(), rest[link.end() :])
            values = (rest[: end.start()] for end in _VALUE_END.finditer(rest))
            found += [f"{match[1]}({inside}) == ({v})" for v in values if _is_literal(v)][:1]
    return list(dict.fromkeys(found))[:_MAX_EXAMPLES]


def _names(parent: ast.AST | None) -> dict[str, ast.stmt]:
    """Statements by how they begin, as in `def total` or `LIMIT`. A docstring is a `Constant`."""
    found = {}
    for node in parent.body if isinstance(parent, ast.Module | ast.ClassDef) else ():
        start = re.split(r"[(:]| = ", re.sub(r"(?m)^@(?!.*setter).*\n", "", ast.unparse(node)))[0]
        found[type(node.value).__name__ if isinstance(node, ast.Expr) else start] = node
    return found


def _covers(new: ast.AST | None, old: ast.AST | None) -> bool:
    return all(k in _names(new) and _covers(_names(new)[k], n) for k, n in _names(old).items())


def splice(old: str, reply: str) -> str:
    """A small model shows what it changed and forgets the rest, so the rest is kept."""
    lines, new, edits = old.split("\n"), reply.split("\n"), list[tuple[slice, list[str]]]()

    def merge(had: dict[str, ast.stmt], has: dict[str, ast.stmt]) -> None:
        spans = [_span(n) for n in had.values() if type(n) in _DEFINITIONS or n.col_offset]
        at = spans[0].start if had.keys() & has else spans[-1].stop
        indent = " " * next(iter(had.values())).col_offset
        # What follows a reply's last definition only shows how to use it.
        last = max((n.lineno for n in has.values() if type(n) in _DEFINITIONS), default=0)
        for name, node in has.items():
            text = [indent + line[node.col_offset :] for line in new[_span(node)]]
            if name in had and not _covers(node, had[name]):
                merge(_names(had[name]), _names(node))
            elif name != "Call" and (name in had or indent or node.lineno <= last):
                edits.append((_span(had[name]), text) if name in had else (slice(at, at), text))
            at = _span(had[name]).stop if name in had else at

    had = _names(_tree(old))
    if _covers(_tree(reply), _tree(old)) or not any(type(n) in _DEFINITIONS for n in had.values()):
        return reply
    merge(had, _names(_tree(reply)))
    for span, text in sorted(edits, key=lambda edit: (edit[0].start, edit[0].stop))[::-1]:
        lines[span] = text if span.start < span.stop else ["", *text, ""]
    return "\n".join(lines)


def _span(node: ast.stmt) -> slice:
    return slice((*getattr(node, "decorator_list", ()), node)[0].lineno - 1, node.end_lineno)

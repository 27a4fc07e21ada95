"""What code reads out of Python and of a task's words, with no model's help."""

import ast
import builtins
import re
from contextlib import suppress

_MAX_EXAMPLES, _MAX_CHARS = 12, 400
_FORMAL = r"`?[ \t]*(?:==|\n)\s*"
_ANY_LINK = r"`?(?:\s*(?:#|=+>?|-+>|[→➞]))*(?: (?!true|false)[a-z]+){0,3}\s*`?"
_VALUE_END = re.compile(r"(?m)[ \t]*(?:$|[#`;]|\.(?:\s|$)|, [a-z]| and )")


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
    """Definitions, constants and imports."""
    found: dict[str, ast.stmt] = {}
    for node in getattr(parent, "body", ()):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            found[node.name] = node
        elif isinstance(node, ast.Import | ast.ImportFrom | ast.Assign):
            found[ast.unparse(node).partition(" = ")[0]] = node
    return found


def splice(old: str, reply: str) -> str:
    """A small model shows what it changed and forgets the rest, so the rest is kept."""
    had, has = _names(_tree(old)), _names(_tree(reply))
    lines, new = old.split("\n"), reply.split("\n")
    # A new constant that no definition uses belongs to an example of use.
    used = {w for n in has.values() if hasattr(n, "body") for w in re.split(r"\W", ast.unparse(n))}
    edits: list[tuple[slice, list[str]]] = []

    def merge(had: dict[str, ast.stmt], has: dict[str, ast.stmt]) -> None:
        for name, node in has.items():
            at = _span(target := had.get(name, next(iter(had.values()))))
            text = [" " * target.col_offset + line[node.col_offset :] for line in new[_span(node)]]
            if name in had and isinstance(target, ast.ClassDef) and _names(target):
                merge(_names(target), _names(node))
            elif name in had:
                edits.append((at, text))
            elif not isinstance(node, ast.Assign) or name in used:
                edits.append((slice(at.start, at.start), [*text, ""]))

    has_classes = any(isinstance(node, ast.ClassDef) for node in had.values())
    if not has or (had.keys() <= has.keys() and not has_classes):
        return reply
    merge(had, has)
    for span, text in sorted(edits, key=lambda edit: (edit[0].start, edit[0].stop))[::-1]:
        lines[span] = text
    return "\n".join(lines)


def _span(node: ast.stmt) -> slice:
    return slice((*getattr(node, "decorator_list", ()), node)[0].lineno - 1, node.end_lineno)

"""The examples in a task's text, such as `double(2) == 4`, as a script that tries them."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

MAX_EXAMPLES = 12
_MAX_CHARS = 400
_GIVES = re.compile(
    r"`?[ \t]*(?:#[ \t]*)?(?:={1,2}>|-{1,2}>|[➞→]|={1,2}|(?:should|must|will) (?:return|be|give)"
    r"|returns?|gives|is)[ \t]*`?"
)
_AFTER_VALUE = re.compile(
    r"[ \t]*(?:$|[#`;]|\.(?:\s|$)|,[ \t]*(?:$|[a-z])|\([a-z]|(?:and|because|since)\b)", re.M
)
_PAIRS = re.compile(
    r"(?i)\b(?:input:|for(?= \w+ ?=))\s*(.{1,400}?),?\s+"
    r"(?:output:|the (?:output|result) should be)\s*"
)
_SPELT = {"true": "True", "false": "False"}
_SCRIPT = """\
import contextlib, io, runpy, signal, sys

def same(got, wanted):
    if isinstance(wanted, float) and isinstance(got, (int, float)):
        digits = max(len(repr(wanted).partition(".")[2]), 2)
        return abs(got - wanted) <= max(0.5 * 10 ** -digits, 1e-9 * abs(wanted))
    if isinstance(wanted, (list, tuple)) and type(got) is type(wanted):
        return len(got) == len(wanted) and all(map(same, got, wanted))
    return got == wanted

def too_slow(*_):
    sys.exit(f"E {call} does not end.")

call, failed = "The import", 0
signal.signal(signal.SIGALRM, too_slow)
signal.alarm(30)
with contextlib.redirect_stdout(io.StringIO()):
    names = runpy.run_path(PATH)
for call, value in EXAMPLES:
    signal.alarm(5)
    wanted = eval(value)
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            got = eval(call, names)
        if same(got, wanted) or (got is None and printed.getvalue() == f"{wanted}\\n"):
            continue
        outcome = f"gives {got!r:.100}"
    except Exception as error:
        outcome = f"raises {error!r:.100}"
    failed += 1
    print(f"E {call} {outcome}, but must give {value}.")
sys.exit(f"{failed} failed" if failed else 0)
"""


class Example(NamedTuple):
    call: str
    value: str


def examples_in(text: str, functions: Mapping[str, Sequence[str] | None]) -> list[Example]:
    """Calls with literal arguments and results. `functions` has the parameters, where known."""
    found = [example for name in functions for example in _calls(text, name)]
    if len(functions) == 1:
        ((name, parameters),) = functions.items()
        found += _pairs(text, name, parameters) if parameters else ()
    return list(dict.fromkeys(found))[:MAX_EXAMPLES]


def script(path: str, examples: Sequence[Example]) -> str:
    """Reports as pytest does: a line that starts with E for each failure, and then their count."""
    return f"PATH, EXAMPLES = {path!r}, {[tuple(each) for each in examples]!r}\n{_SCRIPT}"


def _calls(text: str, name: str) -> Iterator[Example]:
    for match in re.finditer(rf"(>>> *|\b(?:not|\w+n't) +)?(?<![\w.(])({re.escape(name)}\()", text):
        rest = text[match.start(2) :][: 2 * _MAX_CHARS]
        calls = (rest[: close.end()] for close in re.finditer(r"\)", rest))
        call = next(filter(_arguments, calls), None)
        is_session = (match[1] or "").startswith(">")
        if call is None or (match[1] and not is_session):
            continue
        rest = rest[len(call) :]
        link = _GIVES.match(rest) or (is_session and re.match(r"[ \t]*\n[ \t]*", rest))
        if link and (value := _value(rest[link.end() :])):
            yield Example(ast.unparse(ast.parse(call)), value)


def _pairs(text: str, name: str, parameters: Sequence[str]) -> Iterator[Example]:
    """Examples that do not name the function: "Input: n = 2", and then "Output: 4"."""
    for match in _PAIRS.finditer(text):
        call, value = f"{name}({match[1]})", _value(text[match.end() :])
        if (parsed := _arguments(call)) and value:
            placed, named = len(parsed.args), {keyword.arg for keyword in parsed.keywords}
            if placed <= len(parameters) and named == set(parameters[placed:]):
                yield Example(ast.unparse(parsed), value)


def _arguments(call: str) -> ast.Call | None:
    """The call, if it is one and all its arguments are literals."""
    node = _expression(call)
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
        return None
    arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
    return node if all(map(_is_literal, arguments)) else None


def _value(text: str) -> str | None:
    """The literal that the text starts with, unless it goes on as in "3 rows" or "2 * n"."""
    for end in _AFTER_VALUE.finditer(text):
        if end.start() > _MAX_CHARS:
            break
        written = text[: end.start()]
        node = _expression(_SPELT.get(written, written)) if written[:1].strip() else None
        if node and _is_literal(node):
            return ast.unparse(node)
    return None


def _expression(text: str) -> ast.expr | None:
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _is_literal(node: ast.expr) -> bool:
    try:
        ast.literal_eval(node)
    except (ValueError, TypeError):
        return False
    return not any(isinstance(n, ast.Constant) and n.value is ... for n in ast.walk(node))

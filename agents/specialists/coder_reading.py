"""What the coder reads out of a brief, a reply and a file, with no model's help."""

import csv
import math
import re
from pathlib import PurePosixPath

from gavel.agents.models.window import excerpt
from gavel.agents.tools.files import SavedText
from gavel.protocols.award import Brief
from gavel.protocols.files import is_safe_path

CODE = (".py", ".sh", ".js", ".ts", ".sql", ".c", ".h", ".cpp", ".go", ".rs", ".rb", ".java")
TABLES = (".csv", ".tsv")
DATA = (*TABLES, ".json", ".jsonl", ".txt", ".log", ".xml", ".xlsx", ".db", ".sqlite")
_OTHER = (".md", ".html", ".css", ".yaml", ".yml", ".toml")
_PREVIEW_LINES, _PREVIEW_BYTES = 4, 600
_SAMPLE_CHARS, _MAX_ERROR_CHARS = 100_000, 700


def named_files(brief: Brief) -> list[str]:
    """The files that the task's text and its `file` checks name, in that order."""
    words = re.findall(r"(?<![\w./:-])(?:\./)?(\w[\w./-]*\w)(?![\w(]|[./-]+\w)", brief.do)
    # Node.js is not a file.
    names = [w for w in words if w.endswith(CODE + DATA + _OTHER)]
    names = [name for name in names if not re.fullmatch(r"[A-Z]\w*\.js", name)]
    checked = [check.file.removeprefix("./") for check in brief.checks if check.file]
    placed = {PurePosixPath(path).name: path for path in checked}
    paths = (*(placed.get(name, name) for name in names), *checked)
    return [path for path in dict.fromkeys(paths) if is_safe_path(path)]


def code_blocks(reply: str) -> list[tuple[str, str]]:
    """Each closed block's language and text."""
    found = re.findall(r"(?ms)^(`{3,})[ \t]*([\w+-]*)[^\n`]*\n(.*?)^\1`*[ \t\r]*$", reply)
    return [(language.lower(), code) for _, language, code in found]


def code_in(reply: str) -> str:
    """A small model may forget the fence, or add an example or a list of steps."""
    if blocks := code_blocks(reply):
        return max((code for _, code in blocks), key=lambda code: (_defines(code), len(code)))
    return re.split(r"(?m)^```.*\n", reply, maxsplit=1)[-1].strip("`\n") + "\n"


def _defines(code: str) -> bool:
    return bool(re.search(r"(?m)^(?:def|class) ", code))


def fenced(path: str, text: str) -> str:
    language = "python" if path.endswith(".py") else ""
    fence = "````" if "```" in text else "```"
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def preview(path: str, saved: SavedText | None) -> str:
    """The start of a data file, and how to open it."""
    if saved is None:
        return f"{path} is a binary file."
    start = excerpt("\n".join(_first_lines(saved)[:_PREVIEW_LINES]), _PREVIEW_BYTES)
    hint = "" if is_table(path) else f"\nOpen it with {_opening(path, saved)}."
    return f"{path} begins:\n{fenced(path, start)}{hint}"


def is_table(path: str) -> bool:
    return path.lower().endswith(TABLES)


def loader(path: str, saved: SavedText, variable: str) -> str:
    """Code that reads a table into a list of dicts, with its columns of numbers converted."""
    lines = _first_lines(saved)
    delimiter = max(",;\t|", key=lambda mark: len(next(csv.reader(lines, delimiter=mark), [])))
    option = "" if delimiter == "," else f", delimiter={delimiter!r}"
    code = f"{variable} = list(csv.DictReader({_opening(path, saved)}{option}))\n"
    table = csv.DictReader(lines, delimiter=delimiter)
    rows, conversions = list(table), ""
    for column in dict.fromkeys(table.fieldnames or ()):
        cell = f"row[{column!r}]"
        if number := _conversion(cell, [row[column] or "" for row in rows], delimiter):
            conversions += f"    {cell} = {number}\n"
    return code + (conversions and f"for row in {variable}:\n{conversions}")


def _conversion(cell: str, values: list[str], delimiter: str) -> str | None:
    """A leading zero marks a code, not a number. Semicolons go with decimal commas."""
    filled = [value.strip() for value in values if value]
    whole = r"-?(0|[1-9]\d{0,14})"
    forms = {f"int({cell})": whole, f"float({cell})": rf"{whole}(\.\d+)?"}
    if delimiter == ";":
        forms[f"float({cell}.replace(',', '.'))"] = rf"{whole}(,\d+)?"
    for code, form in forms.items():
        if filled and all(re.fullmatch(form, value) for value in filled):
            return code if len(filled) == len(values) else f"{code} if {cell} else None"
    return None


def _first_lines(saved: SavedText) -> list[str]:
    lines = SavedText(saved.raw[:_SAMPLE_CHARS]).text.split("\n")
    is_cut = len(saved.raw) > _SAMPLE_CHARS and len(lines) > 1
    return lines[:-1] if is_cut else lines


def _opening(path: str, saved: SavedText) -> str:
    # The names without a byte order skip the mark.
    marked = "utf-8-sig" if saved.encoding == "utf-8" else saved.encoding[:6]
    return f"open({path!r}, encoding={marked if saved.mark else saved.encoding!r})"


def gist(output: str) -> str:
    """Prompt tokens are slow, so only the failing lines of a report or a traceback are kept."""
    lines = [line for line in output.splitlines() if re.match(r"[E>] ", line)]
    last_frame = re.split(r'(?m)^  File ".*\n', output)[-1]
    text = ("\n".join(lines) or re.sub(r"(?m)^[ ~^]+\n", "", last_frame)).strip()
    return text if len(text) <= _MAX_ERROR_CHARS else "…" + text[-_MAX_ERROR_CHARS:]


def failed_tests(output: str) -> float:
    """How many tests fail, by pytest's summary. Code that does not even run is worst."""
    counts = re.findall(r"(?m)^[= ]*(\d+) failed\b", output)
    return int(counts[-1]) if counts else math.inf

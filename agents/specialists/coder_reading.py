"""What the coder reads out of a brief, a reply and a file, with no model's help."""

import csv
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
    """A small model may forget the fence, or follow its code with a short example."""
    if blocks := code_blocks(reply):
        return max((code for _, code in blocks), key=len)
    return re.split(r"(?m)^```.*\n", reply, maxsplit=1)[-1].strip("`\n") + "\n"


def fenced(path: str, text: str) -> str:
    language = "python" if path.endswith(".py") else ""
    fence = "````" if "```" in text else "```"
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def preview(path: str, saved: SavedText | None) -> str:
    """The start of a data file, and how to open it."""
    if saved is None:
        return f"{path} is a binary file."
    lines = SavedText(saved.raw[:10_000]).text.split("\n")[:_PREVIEW_LINES]
    start = fenced(path, excerpt("\n".join(lines), _PREVIEW_BYTES))
    # The names without a byte order skip the mark.
    marked = "utf-8-sig" if saved.encoding == "utf-8" else saved.encoding[:6]
    opening = f"open({path!r}, encoding={marked if saved.mark else saved.encoding!r})"
    if not path.lower().endswith(TABLES):
        return f"{path} begins:\n{start}\nOpen it with {opening}."
    delimiter = max(",;\t|", key=lambda mark: len(next(csv.reader(lines, delimiter=mark), [])))
    option = "" if delimiter == "," else f", delimiter={delimiter!r}"
    commas = delimiter != "," and any(re.search(r"\d,\d", line) for line in lines)
    return (
        f"{path} begins:\n{start}\n"
        f"Read it with `import csv` and `rows = list(csv.DictReader({opening}{option}))`. "
        "Every value is a string: convert numbers with "
        + ("float(value.replace(',', '.'))." if commas else "float().")
    )

"""What the coder reads out of a brief and a reply, with no model's help."""

import re
from pathlib import PurePosixPath

from gavel.protocols.award import Brief
from gavel.protocols.files import is_safe_path

CODE = (".py", ".sh", ".js", ".ts", ".sql", ".c", ".h", ".cpp", ".go", ".rs", ".rb", ".java")
DATA = (".csv", ".tsv", ".json", ".jsonl", ".txt", ".log", ".xml", ".xlsx", ".db", ".sqlite")
_OTHER = (".md", ".html", ".css", ".yaml", ".yml", ".toml", ".docx", ".pdf", ".pptx")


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
        defining = [code for _, code in blocks if re.search(r"(?m)^(?:def|class) ", code)]
        return max(defining or [code for _, code in blocks], key=len)
    return re.split(r"(?m)^```.*\n", reply, maxsplit=1)[-1].strip("`\n") + "\n"

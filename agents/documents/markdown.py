"""Markdown, line for line, so that a passage's line numbers are the file's."""

import re
from collections.abc import Iterator

from gavel.agents.documents.cutting import Line, Passage, by_lines
from gavel.agents.documents.tables import labelled

_HEADING = re.compile(r" {0,3}#{1,6}\s")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_RULE = re.compile(r"[ :|-]+")


def read_markdown(text: str) -> Iterator[Passage]:
    return by_lines(list(markdown_lines(text.split("\n"))))


def markdown_lines(lines: list[str]) -> Iterator[Line]:
    """With each cell of a table beside its column's name."""
    fence = ""
    names: list[str] = []
    for before, line, after in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        mark = _FENCE.match(line)
        if fence or mark:
            if mark:
                fence = "" if fence and mark[1].startswith(fence) else fence or mark[1]
            yield Line(line)
        elif "|" not in line:
            names = []
            underlined = line.strip() and not before.strip() and _UNDERLINE.fullmatch(after.strip())
            yield Line(line, bool(_HEADING.match(line) or underlined))
        elif names and not ("--" in line and is_rule(line)):
            yield Line(labelled(names, _cells(line)))
        else:
            names = _cells(before) if is_rule(line) else []
            yield Line(line, bool(_HEADING.match(line)))


def is_rule(line: str) -> bool:
    return "-" in line and "|" in line and _RULE.fullmatch(line) is not None


def _cells(line: str) -> list[str]:
    inner = line.strip().removeprefix("|").removesuffix("|")
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inner)]

"""Markdown as a tree that every format can trust: all text is text, and every link is harmless."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any
from urllib.parse import unquote

from gavel.agents.documents.rendering import tables
from gavel.agents.documents.rendering.charts import TITLE, Chart, chart_of
from gavel.agents.documents.rendering.pictures import Picture, Read, picture_of
from gavel.agents.documents.rendering.programs import Programs
from gavel.agents.documents.rendering.source import prepared, writable
from gavel.agents.documents.rendering.tree import (
    NO_ATTRIBUTES,
    Node,
    ems,
    found,
    node,
    replaced,
    rewritten,
    text_of,
    words,
)
from gavel.protocols.errors import InputError

SOURCE_LINK = "#source_"
_MAX_PICTURES = 100
_DIALECT = "gfm-tex_math_dollars-tex_math_gfm-yaml_metadata_block-emoji-alerts"
_ADDRESS = re.compile(r"(?:https?://|mailto:)[^\s<>\"]+", re.IGNORECASE)
_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
# CommonMark ends no bold text between a punctuation mark and a letter, as Chinese often needs.
_UNCLOSED_BOLD = re.compile(r"\*\*([^*\s](?:[^*]*[^*\s])?)\*\*")
# A line that ends this early was ended on purpose, as in an address.
_SHORT_LINE_EMS = 28


@dataclass
class Document:
    programs: Programs
    cited: dict[int, str]
    """The list of sources. A citation is a link to `SOURCE_LINK` and its number."""
    version: list[int]
    """Of pandoc's tree."""
    blocks: list[Node] = field(default_factory=list)
    """A picture is a paragraph that holds only an Image. A Div is a chart's title and table."""
    pictures: dict[str, Picture] = field(default_factory=dict)
    """By the target of an Image."""
    charts: dict[str, Chart] = field(default_factory=dict)
    """By the id of a Div."""
    remarks: list[str] = field(default_factory=list)
    """What the author should know of the result."""

    @property
    def title(self) -> str:
        return next((text_of(head).strip() for head in found(self.blocks, "Header")), "")

    def source_entry(self, number: int) -> list[Node]:
        label = self.cited[number]
        address = _ADDRESS.match(label)
        if not address:
            return words(f"[{number}] {label}")
        url = address[0].rstrip(",")
        return [*words(f"[{number}] "), _link(words(url), url), *words(label[len(url) :])]


def parsed(markdown: str, read: Read, programs: Programs) -> Document:
    source = prepared(markdown)
    tree = json.loads(programs.pandoc("-f", _DIALECT, "-t", "json", given=source.markdown.encode()))
    document = Document(programs, source.cited, tree["pandoc-api-version"])
    blocks = rewritten(replaced(tree["blocks"], _as_text), _joined)
    anchors: dict[str, str] = {}
    for number, heading in enumerate(found(blocks, "Header"), 1):
        anchors[f"#{heading['c'][1][0]}"] = f"#section_{number}"
        heading["c"][1] = [f"section_{number}", [], []]
    blocks = replaced(blocks, lambda each: _linked(each, anchors, document, read))
    for table in found(blocks, "Table"):
        tables.align(table)
    document.blocks = _with_charts([new for old in blocks for new in _set_apart(old)], document)
    if not text_of(document.blocks).strip() and not document.pictures:
        raise InputError("It would be empty. Give its content as Markdown.")
    return document


def _link(inlines: list[Node], target: str) -> Node:
    return node("Link", NO_ATTRIBUTES, inlines, [target, ""])


def _as_text(each: Node) -> list[Node] | None:
    """HTML is shown as it was typed, except for comments and the line break of a table cell."""
    match each:
        case {"t": "Space"}:
            return words(" ")
        case {"t": "RawInline", "c": [_, raw]}:
            is_break = re.fullmatch(r"<br */?>", raw, re.IGNORECASE)
            return [node("LineBreak")] if is_break else words(_COMMENT.sub("", raw))
        case {"t": "RawBlock", "c": [_, raw]}:
            lines = re.sub(r"(?i)<br */?>", "\n", _COMMENT.sub("", raw)).strip().splitlines()
            inlines = [part for line in lines for part in (node("LineBreak"), *words(line))]
            return [node("Para", inlines[1:])] if lines else []
        case {"t": "CodeBlock", "c": [_, code]}:
            return [node("CodeBlock", NO_ATTRIBUTES, code)]
    return None


def _joined(nodes: list[Node]) -> list[Node]:
    """With one Str for each run of plain text."""
    plain: list[Node] = []
    line = 0.0
    for index, each in enumerate(nodes):
        if each["t"] == "SoftBreak":
            plain += [node("LineBreak")] if line < _SHORT_LINE_EMS else words(" ")
            line = 0.0
        elif each["t"] in ("Emph", "Strong") and _is_product(nodes, index):
            stars = words("*" if each["t"] == "Emph" else "**")
            plain += [*stars, *each["c"], *stars]
        else:
            plain.append(each)
            line += ems(text_of(each)) if line < _SHORT_LINE_EMS and _is_inline(each) else 0
    joined: list[Node] = []
    for is_text, alike in groupby(plain, lambda each: each["t"] == "Str"):
        run = list(alike)
        joined += _with_bold(writable(text_of(run))) if is_text else run
    return joined


def _is_inline(each: Node) -> bool:
    return each["t"] in ("Str", "Emph", "Strong", "Strikeout", "Code", "Link")


def _is_product(nodes: list[Node], index: int) -> bool:
    """Whether the stars are those of 2*3*4 or of 5*x + 3*y."""
    before, after = text_of(nodes[index - 1 : index]), text_of(nodes[index + 1 : index + 2])
    return bool(re.fullmatch(r"[A-Za-z0-9)][A-Za-z0-9(]", before[-1:] + after[:1]))


def _with_bold(text: str) -> list[Node]:
    parts = _UNCLOSED_BOLD.split(text) if re.search("[\u3000-\ud7ff]", text) else [text]
    return [
        node("Strong", words(part)) if index % 2 else node("Str", part)
        for index, part in enumerate(parts)
        if part
    ]


def _linked(
    each: Node, anchors: dict[str, str], document: Document, read: Read
) -> list[Node] | None:
    match each:
        case {"t": "Str", "c": text} if document.cited:
            return [
                _link(words(part), SOURCE_LINK + part[1:-1])
                if index % 2 and int(part[1:-1]) in document.cited
                else node("Str", part)
                for index, part in enumerate(re.split(r"(\[[1-9][0-9]{0,4}\])", text))
                if part
            ]
        case {"t": "Link", "c": [_, inlines, [target, _]]}:
            inlines = replaced(inlines, _unlinked)
            target = target if _ADDRESS.fullmatch(target) else anchors.get(unquote(target))
            return [_link(inlines, target)] if target else inlines
        case {"t": "Image", "c": [_, inlines, [target, _]]} if _ADDRESS.match(target):
            document.remarks.append(f"Pictures are not fetched, so {target[:100]} is a link.")
            return [_link(words(text_of(inlines) or target), target)]
        case {"t": "Image", "c": [_, inlines, [target, _]]}:
            if len(document.pictures) >= _MAX_PICTURES:
                raise InputError(f"It is over the limit of {_MAX_PICTURES} pictures.")
            name, path = f"picture_{len(document.pictures) + 1}", unquote(target)
            document.pictures[name] = picture_of(path, read(path))
            return [node("Image", NO_ATTRIBUTES, inlines, [name, ""])]
    return None


def _unlinked(each: Node) -> list[Node] | None:
    return each["c"][1] if each["t"] == "Link" else None


def _set_apart(block: Node) -> Iterator[Node]:
    """A picture, or the title of a chart, may follow a line of text with no empty line between."""
    if block["t"] != "Para":
        yield block
        return
    runs: list[list[Node]] = [[]]
    for each in block["c"]:
        starts_line = runs[-1][-1:] == [node("LineBreak")]
        if each["t"] == "Image":
            runs += [[each], []]
        elif starts_line and TITLE.match(text_of(each)):
            runs.append([each])
        else:
            runs[-1].append(each)
    for run in runs:
        kept = [i for i, each in enumerate(run) if each["t"] == "Image" or text_of(each).strip()]
        if kept:
            yield node("Para", run[kept[0] : kept[-1] + 1])


def _with_charts(blocks: list[Node], document: Document) -> list[Node]:
    kept: list[Node] = []
    for block in blocks:
        above: Any = kept[-1]["c"] if kept and kept[-1]["t"] == "Para" else []
        if block["t"] == "Table" and (named := TITLE.match(text_of(above))):
            name = f"chart_{len(document.charts) + 1}"
            document.charts[name] = chart_of(named[1], tables.texts_of(block))
            title = _chart_title(above, block, named.end())
            kept[-1] = node("Div", [name, [], []], [node("Para", title), block])
        else:
            kept.append(block)
    return kept


def _chart_title(line: list[Node], table: Node, start: int) -> list[Node]:
    """It takes over the citations of the figures, which a drawing has no place for."""
    links = (link for link in found([line, table], "Link") if SOURCE_LINK in link["c"][2][0])
    marks = {text_of(link): link for link in links}
    title = text_of(line)[start:]
    for mark in marks:
        title = title.replace(mark, "")
    return [
        *words(title.strip() + " " * bool(marks)),
        *(marks[mark] for mark in sorted(marks, key=lambda mark: (len(mark), mark))),
    ]

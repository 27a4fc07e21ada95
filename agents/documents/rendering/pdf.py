"""A PDF: pandoc writes the structure, and typst sets it."""

import re

from gavel.agents.documents.rendering.document import Document
from gavel.agents.documents.rendering.pages import Pages, template
from gavel.agents.documents.rendering.pictures import Picture
from gavel.agents.documents.rendering.tree import Node, node, replaced, text_of
from gavel.agents.documents.rendering.typst import quoted, typeset


def write_pdf(document: Document) -> bytes:
    pages, files = Pages(document), {}

    def place(name: str, picture: Picture) -> tuple[str, Picture]:
        files[file := f"{name}.{picture.kind}"] = picture.content
        return picture.code or f"image({quoted(file)})", picture

    blocks = replaced(pages.blocks(place), lambda each: _set(each, pages))
    body = pages.written(replaced(blocks, _as_string), "-t", "typst").decode()
    settings = f"{quoted(document.title)}, {str(pages.is_sideways).lower()}, {quoted(pages.han)}"
    source = f"{template('pdf.typ')}\n#show: report.with({settings})\n\n{body}"
    pdf = typeset(source, files, document.programs)
    if count := re.search(rb"/Type */Pages */Count (\d+)", pdf):
        document.remarks.insert(0, f"It has {int(count[1])} page{'s' * (int(count[1]) > 1)}.")
    return pdf


def _within(call: str, blocks: list[Node]) -> list[Node]:
    return [node("RawBlock", "typst", f"#{call}["), *blocks, node("RawBlock", "typst", "]")]


def _set(each: Node, pages: Pages) -> list[Node] | None:
    """Calls the template's functions for what pandoc's typst has no word for."""
    match each:
        case {"t": "Table"}:
            return _within(f"sized({pages.points(each)}pt)", [each])
        case {"t": "Image", "c": [[_, _, [[_, width]]], caption, [code, _]]}:
            call = f"#picture({code}, {width}, {quoted(text_of(caption))});"
            return [node("RawInline", "typst", call)]
        case {"t": "Div", "c": [[_, _, [["dir", _]]], blocks]}:
            return _within("right-to-left", blocks)
        case {"t": "Div", "c": [[id, _, [["custom-style", style]]], blocks]}:
            label = [node("RawBlock", "typst", f"#metadata(none) <{id}>")] if id else []
            return _within(f"styled({quoted(style)})", [*label, *blocks])
    return None


def _as_string(each: Node) -> list[Node] | None:
    """As a string, text cannot be typst's markup or code, whatever pandoc fails to escape."""
    match each:
        case {"t": "Str", "c": text}:
            return [node("RawInline", "typst", f"#{quoted(text)};")]
        case {"t": "Code", "c": [_, code]}:
            return [node("RawInline", "typst", f"#raw({quoted(code)});")]
        case {"t": "CodeBlock", "c": [_, code]}:
            return [node("RawBlock", "typst", f"#raw(block: true, {quoted(code)})")]
        case {"t": "HorizontalRule"}:
            return [node("RawBlock", "typst", "#rule")]
    return None

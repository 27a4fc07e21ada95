"""A story is Word's name for one flow of text: the body, a header, a note or a comment."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gavel.agents.documents.cutting import Line
from gavel.agents.documents.office import symbols
from gavel.agents.documents.office.equations import equation
from gavel.agents.documents.office.graphics import Pictures, graphic_lines, unread
from gavel.agents.documents.office.parts import (
    DELETED,
    Element,
    Part,
    attribute,
    find,
    flag,
    integer,
    nearest,
    tag,
)
from gavel.agents.documents.office.spans import APART, Span, marked
from gavel.agents.documents.word.fields import Field
from gavel.agents.documents.word.grid import table
from gavel.agents.documents.word.notes import CommentedWords, NoteMarks
from gavel.agents.documents.word.numbering import Numbering
from gavel.agents.documents.word.styles import Context, Look, Styles

_CHARACTERS = {"w:tab": "\t", "w:ptab": "\t", "w:br": "\n", "w:cr": "\n", "w:noBreakHyphen": "-"}
_UNSEEN = (*DELETED, "w:pPr", "w:rPr", "w:sdtPr", "w:sdtEndPr")
_SHAPES = ("picture", "wordprocessingShape", "wordprocessingGroup", "wordprocessingCanvas")
_DRAWN = ("pic:pic", "v:imagedata", "v:textpath", "w:txbxContent", "a:graphicData")
_VML_WIDTH = re.compile(r"\bwidth:(\d{1,5}(?:\.\d+)?)(pt|in|cm)")
_EMU_PER_UNIT = {"pt": 12_700, "in": 914_400, "cm": 360_000}
_MAX_FIELD_DEPTH = 20
_MAX_INSTRUCTION_CHARS = 10_000
_PLAIN = Context()


@dataclass(frozen=True)
class Shared:
    """What all the stories of a document use."""

    styles: Styles
    numbering: Numbering
    notes: NoteMarks
    commented: CommentedWords
    pictures: Pictures


class _Piece(NamedTuple):
    span: Span
    shift: int = 0


class Story:
    def __init__(self, shared: Shared, part: Part, *, is_body: bool = False) -> None:
        self._shared = shared
        self._part = part
        self._is_body = is_body
        self._warn = part.package.warn
        self._fields: list[Field] = []
        self._floating: list[Line] = []
        """Text boxes and charts, which follow the paragraph that anchors them."""

    def lines(self, parent: Element, context: Context = _PLAIN) -> Iterator[Line]:
        names = ("w:p", "w:tbl", "w:altChunk", "w:commentRangeStart", "m:oMathPara", "m:oMath")
        for block in nearest(parent, *names):
            match tag(block):
                case "w:p":
                    yield from self._paragraph(block, context)
                case "w:tbl":
                    yield from table(
                        block, self.lines, self._shared.styles, self._part.package, context
                    )
                case "w:altChunk":
                    yield Line(unread(self._part.package, "inserted document"))
                case "w:commentRangeStart":
                    self._shared.commented.begin(attribute(block, "w:id"))
                case _:
                    yield Line(self._text([block], context))

    def _paragraph(self, paragraph: Element, context: Context) -> Iterator[Line]:
        shared = self._shared
        is_gone = any(find(paragraph, f"w:pPr/w:rPr/{each}") is not None for each in DELETED)
        label = "" if is_gone else shared.numbering.next(paragraph)
        context = shared.styles.in_paragraph(paragraph, context)
        shared.commented.begin_paragraph()
        text = self._text(paragraph, context).strip()
        floating, self._floating = self._floating, []
        self._fields = []  # one that is never closed must not swallow the rest of the text
        if text:
            text = f"{label} {text}" if label else text
            level = shared.styles.heading_level(paragraph)
            yield Line(f"{'#' * level} {text}", True) if level else Line(text)
        elif label.strip(" •") and not self._is_hidden(paragraph, context):
            yield Line(label)  # as in a table's column of automatic numbers
        yield from floating

    def _is_hidden(self, paragraph: Element, context: Context) -> bool:
        return self._shared.styles.look(find(paragraph, "w:pPr/w:rPr"), context).is_hidden

    def _text(self, children: Element, context: Context) -> str:
        pieces = list(self._inline(children, context, ""))
        # Text is raised only against other text.
        is_level = len({shift for span, shift in pieces if span.text.strip()}) == 1
        return marked(
            span if span.rise or is_level or not shift else span._replace(rise=shift)
            for span, shift in pieces
        )

    def _inline(self, children: Element, context: Context, address: str) -> Iterator[_Piece]:
        for child in children:
            match name := tag(child):
                case "w:r":
                    yield from self._run(child, context, address)
                case "w:hyperlink":
                    target = self._part.address(attribute(child, "r:id"))
                    anchor = attribute(child, "w:anchor")
                    target += f"#{anchor}" if target and anchor else ""
                    yield from self._inline(child, context, target)
                case "w:fldSimple":
                    field = Field(instruction=attribute(child, "w:instr"))
                    field.begin_result()
                    pieces = list(self._inline(child, context, field.address or address))
                    has_result = any(piece.span.text.strip() for piece in pieces)
                    yield from pieces if has_result else [_Piece(Span(field.drawn(self._warn)))]
                case "m:oMath" | "m:oMathPara":
                    span = Span(equation(child, lambda run: self._math_run(run, context)))
                    self._shared.commented.add(span)
                    yield _Piece(span)
                case "w:commentRangeStart":
                    self._shared.commented.begin(attribute(child, "w:id"))
                case "w:commentRangeEnd":
                    self._shared.commented.end(attribute(child, "w:id"))
                case "w:subDoc":
                    yield _Piece(Span(unread(self._part.package, "subdocument")))
                case _ if name not in _UNSEEN:
                    yield from self._inline(child, context, address)

    def _math_run(self, run: Element, context: Context) -> str:
        return marked(piece.span._replace(address="") for piece in self._run(run, context, ""))

    def _run(self, run: Element, context: Context, address: str) -> Iterator[_Piece]:
        look = self._shared.styles.look(find(run, "w:rPr"), context)
        for child in _contents(run):
            name = tag(child)
            if name in ("w:fldChar", "w:instrText"):
                text = self._field_step(child)
            elif look.is_hidden:
                if name in ("w:drawing", "w:pict", "w:sym") or (child.text or "").strip():
                    self._part.package.warn_of_hidden()
                continue
            else:
                text = self._content(child, look, context)
            if text and look.is_hidden:
                self._part.package.warn_of_hidden()
            elif text and self._is_result(text):
                link = next((each.address for each in self._fields if each.address), address)
                # A note's mark and a picture's label are already set apart by their brackets.
                is_type = name in ("w:t", "m:t", "w:sym", "w:fldChar", "w:noBreakHyphen")
                rise, shift = (look.rise, look.shift) if is_type else (0, 0)
                link = self._part.package.repeated(link)
                span = Span(text, look.is_struck, rise, link, look.is_unseen and is_type)
                self._shared.commented.add(span)
                yield _Piece(span, shift)

    def _content(self, child: Element, look: Look, context: Context) -> str:
        match name := tag(child):
            case "w:t" | "m:t":
                return symbols.shown(child.text or "", look.font, look.symbol_font, self._warn)
            case "entry":
                return str(child.text)
            case "w:sym" | "w16se:symEx":
                font, code = (
                    attribute(child, f"{name.split(':')[0]}:{n}") for n in ("font", "char")
                )
                is_valid = re.fullmatch(r"0*[\dA-Fa-f]{1,5}", code)
                sign = chr(int(code, 16)) if is_valid else "\uf000"
                return symbols.shown(sign, font, font, self._warn)
            case "w:footnoteReference" | "w:endnoteReference":
                if flag(child, "w:customMarkFollows"):
                    return ""
                kind = name[2:].removesuffix("Reference")
                return self._shared.notes.add(kind, attribute(child, "w:id"))
            case "w:commentReference":
                self._shared.commented.end(attribute(child, "w:id"))
            case "w:ruby":
                base, reading = (
                    self._text(nearest(child, each), context) for each in ("w:rubyBase", "w:rt")
                )
                return f"{base}({reading})" if reading else base
            case "w:object" if (embedded := find(child, "o:OLEObject")) is not None:
                return unread(self._part.package, attribute(embedded, "ProgID"))
            case "w:object" if find(child, "w:control") is not None:
                return unread(self._part.package, "ActiveX control")
            case "w:object" | "w:contentPart":
                return unread(self._part.package, "")
            case "w:drawing" | "w:pict":
                return self._drawing(child)
        return _CHARACTERS.get(name, "")

    def _field_step(self, element: Element) -> str:
        step = attribute(element, "w:fldCharType")
        if step == "begin":
            self._fields = [*self._fields[-_MAX_FIELD_DEPTH:], Field(find(element, "w:ffData"))]
        elif self._fields and step == "separate":
            self._fields[-1].begin_result()
        elif self._fields and step == "end":
            field = self._fields.pop()
            return "" if field.has_result else field.drawn(self._warn)
        elif self._fields and not self._fields[-1].is_at_result:
            field = self._fields[-1]
            field.instruction = (field.instruction + (element.text or ""))[:_MAX_INSTRUCTION_CHARS]
        return ""

    def _is_result(self, text: str) -> bool:
        """The result of a field inside another's instruction is not shown."""
        if not self._fields:
            return True
        *outer, field = self._fields
        if field.is_at_result and not all(each.is_at_result for each in outer):
            return False
        for each in self._fields:
            each.has_result |= bool(text.strip())
        # An empty text field is drawn as wide spaces.
        return field.has_result or field.form is None

    def _drawing(self, drawing: Element) -> str:
        if flag(find(drawing, "*/wp:docPr"), "hidden"):
            self._part.package.warn_of_hidden()
            return ""
        data = find(drawing, "*/a:graphic/a:graphicData")
        if data is not None and not attribute(data, "uri").endswith(_SHAPES):
            self._floating += graphic_lines(self._part, data)
            return ""
        labels = []
        for each in nearest(drawing if data is None else data, *_DRAWN):
            if tag(each) == "a:graphicData":
                self._floating += graphic_lines(self._part, each)
            elif tag(each) == "w:txbxContent":
                self._floating += Story(self._shared, self._part, is_body=self._is_body).lines(each)
            elif tag(each) == "v:textpath":
                labels.append(attribute(each, "string"))  # WordArt, and so a watermark
            else:
                labels.append(self._picture(each, drawing))
        return APART + " ".join(filter(None, labels)) + APART if any(labels) else ""

    def _picture(self, element: Element, drawing: Element) -> str:
        if tag(element) == "v:imagedata":
            key, properties = attribute(element, "r:id"), element.getparent()
            size = _VML_WIDTH.search(attribute(properties, "style"))
            width = int(float(size[1]) * _EMU_PER_UNIT[size[2]]) if size else 0
            if not key:
                return ""
        else:
            key = attribute(find(element, "pic:blipFill/a:blip"), "r:embed")
            properties = find(drawing, "*/wp:docPr")
            width = integer(attribute(find(element, "pic:spPr/a:xfrm/a:ext"), "cx"))
            width = width or integer(attribute(find(drawing, "*/wp:extent"), "cx"))
        # Only the body's are read by OCR, which goes by the width.
        width, crop = width if self._is_body else 0, find(element, "pic:blipFill/a:srcRect")
        return self._shared.pictures.label(self._part, key, properties, width, crop)


def _contents(run: Element) -> Iterator[Element]:
    for child in run:
        if (name := tag(child)) in ("mc:AlternateContent", "mc:Choice", "mc:Fallback", "w:ins"):
            yield from _contents(child)
        elif name not in _UNSEEN:
            yield child

"""What was filled in, linked, struck out or noted over a page. None of it is in its text."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pypdfium2
from pypdfium2 import raw

from gavel.agents.documents import marks
from gavel.agents.documents.pdf.drawing import Box

_MAX_ANNOTATIONS = 2000
_MAX_LINES_MARKED = 200
_UNSHOWN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
# A pop-up repeats its parent's words, and a link's are a description for screen readers.
_WORDLESS = (raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_WIDGET)


@dataclass
class Annotations:
    entries: list[str] = field(default_factory=list)
    boxes: list[tuple[Box, str]] = field(default_factory=list)
    """Check boxes and radio buttons. The words beside one often say more than its name."""
    links: list[tuple[Box, str]] = field(default_factory=list)
    struck: list[Box] = field(default_factory=list)


def annotations_of(document: pypdfium2.PdfDocument, page: pypdfium2.PdfPage) -> Annotations:
    found = Annotations()
    for index in range(min(raw.FPDFPage_GetAnnotCount(page), _MAX_ANNOTATIONS)):
        note = raw.FPDFPage_GetAnnot(page, index)
        if not raw.FPDFAnnot_GetFlags(note) & _UNSHOWN:
            _add(found, document, note)
        raw.FPDFPage_CloseAnnot(note)
    return found


def _add(found: Annotations, document: pypdfium2.PdfDocument, note: Any) -> None:
    kind = raw.FPDFAnnot_GetSubtype(note)
    if kind == raw.FPDF_ANNOT_WIDGET and document.formenv:
        _add_field(found, document.formenv, note)
    elif kind == raw.FPDF_ANNOT_STRIKEOUT:
        found.struck += _marked(note)
    elif kind == raw.FPDF_ANNOT_LINK and (address := _address(document, note)):
        found.links += [(box, address) for box in _marked(note)]
    words = _string(raw.FPDFAnnot_GetStringValue, note, b"Contents")
    if words and kind not in _WORDLESS:
        found.entries.append(f"Note: {words}")


def _add_field(found: Annotations, form: Any, note: Any) -> None:
    name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, note)
    name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, note)
    value = _string(raw.FPDFAnnot_GetFormFieldValue, form, note)
    kind = raw.FPDFAnnot_GetFormFieldType(form, note)
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        is_ticked = bool(raw.FPDFAnnot_IsChecked(form, note))
        found.boxes.append((_rectangle(note), marks.box(is_ticked)))
        if raw.FPDFAnnot_GetFormControlCount(form, note) < 2:
            value = marks.box(is_ticked)
        elif not is_ticked:
            return
    elif kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        label = partial(_string, raw.FPDFAnnot_GetOptionLabel, form, note)
        options = range(min(raw.FPDFAnnot_GetOptionCount(form, note), _MAX_ANNOTATIONS))
        chosen = [label(n) for n in options if raw.FPDFAnnot_IsOptionSelected(form, note, n)]
        value = ", ".join(chosen) or value
    if value:
        found.entries.append(f"{name}: {value}")


def _address(document: pypdfium2.PdfDocument, note: Any) -> str:
    action = raw.FPDFLink_GetAction(raw.FPDFAnnot_GetLink(note))
    buffer = ctypes.create_string_buffer(raw.FPDFAction_GetURIPath(document, action, None, 0))
    raw.FPDFAction_GetURIPath(document, action, buffer, len(buffer))
    return "".join(buffer.value.decode(errors="replace").split())


def _rectangle(note: Any) -> Box:
    rect = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(note, rect)
    (left, right), (bottom, top) = sorted((rect.left, rect.right)), sorted((rect.bottom, rect.top))
    return left, bottom, right, top


def _marked(note: Any) -> list[Box]:
    """A box for each line of the text that it marks."""
    boxes = []
    quad = raw.FS_QUADPOINTSF()
    for index in range(min(raw.FPDFAnnot_CountAttachmentPoints(note), _MAX_LINES_MARKED)):
        raw.FPDFAnnot_GetAttachmentPoints(note, index, quad)
        xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        boxes.append((min(xs), min(ys), max(xs), max(ys)))
    return boxes or [_rectangle(note)]


def _string(fill: Callable[..., int], *arguments: object) -> str:
    """Called with no buffer, pdfium gives the size that it needs."""
    buffer = ctypes.create_string_buffer(fill(*arguments, None, 0))
    fill(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), len(buffer))
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())

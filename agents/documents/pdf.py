"""A PDF's text, page by page."""

import ctypes
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

import pypdfium2
from pypdfium2 import raw

from gavel.agents.documents.cutting import Passage, cut, plain
from gavel.agents.documents.text import UnreadableError

MAX_PAGES = 5000
# A scanned page often carries a little real text, such as the scanner's stamp.
_STAMP_CHARS = 40
# pdfium is not thread-safe, even across documents, so its objects are also closed under this.
_PDFIUM = threading.Lock()
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
_UNMAPPED = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")


def read_pdf(content: bytes, warn: Callable[[str], None]) -> Iterator[Passage]:
    try:
        with _PDFIUM, closing(pypdfium2.PdfDocument(content)) as document:
            # XFA's scripts need a build of pdfium that has JavaScript.
            if document.get_formtype() == raw.FORMTYPE_ACRO_FORM:
                document.init_forms()
            elif document.get_formtype() != raw.FORMTYPE_NONE:
                warn("the entries of its XFA form were not read; print it to a new PDF")
            if len(document) > MAX_PAGES:
                raise UnreadableError(f"it has over {MAX_PAGES:,} pages, the limit; split it")
            pages = [_page_text(document, index) for index in range(len(document))]
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UnreadableError("it is encrypted; save a copy with no password") from None
        raise UnreadableError("it is a damaged PDF; export it again") from None
    unread = [str(number) for number, text in enumerate(pages, 1) if text is None]
    if unread and not any(pages):
        raise UnreadableError("it is scanned, or its text cannot be extracted; run OCR on it")
    if unread:
        listed = ", ".join(unread[:20]) + (f" and {len(unread) - 20} more" if unread[20:] else "")
        warn(f"scanned or damaged pages were not read ({listed}); run OCR on it")
    for number, text in enumerate(pages, 1):
        for piece in cut(plain(text or "")):
            yield Passage(f"page {number}", piece.text)


def _page_text(document: pypdfium2.PdfDocument, index: int) -> str | None:
    """None for a page whose content cannot be had as text."""
    try:
        with closing(document[index]) as page, closing(page.get_textpage()) as layer:
            text: str = layer.get_text_range().strip()
            if len(text) < _STAMP_CHARS and _is_picture(page, has_text=bool(text)):
                return None
            text = "\n".join(filter(None, (text, *dict.fromkeys(_entries(document, page)))))
    except pypdfium2.PdfiumError:
        return None
    # pdfium joins the halves of a word that a line end broke, and marks the hyphen.
    text = re.sub("(?<=[a-zß-ÿ])[\x02\ufffe](?=[a-zß-ÿ])", "", text)
    text = re.sub("[\x02\ufffe]", "-", text).replace("\r\n", "\n").translate(_LIGATURES)
    return None if len(_UNMAPPED.findall(text)) > len(text) / 3 else text


def _entries(document: pypdfium2.PdfDocument, page: pypdfium2.PdfPage) -> Iterator[str]:
    """What was filled in or typed over the page, none of which is in its text."""
    form = document.formenv
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        note = raw.FPDFPage_GetAnnot(page, index)
        kind, name, value = raw.FPDFAnnot_GetSubtype(note), "Note", ""
        if kind == raw.FPDF_ANNOT_WIDGET and form:
            name = _string(partial(raw.FPDFAnnot_GetFormFieldAlternateName, form, note))
            name = name or _string(partial(raw.FPDFAnnot_GetFormFieldName, form, note))
            value = _string(partial(raw.FPDFAnnot_GetFormFieldValue, form, note))
        elif kind in (raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_TEXT):
            value = _string(partial(raw.FPDFAnnot_GetStringValue, note, b"Contents"))
        raw.FPDFPage_CloseAnnot(note)
        if value:
            yield f"{name}: {value}"


def _string(fill: Callable[[object, int], int]) -> str:
    """Called with no buffer, pdfium gives the size that it needs."""
    buffer = ctypes.create_string_buffer(fill(None, 0))
    fill(ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), len(buffer))
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())


def _is_picture(page: pypdfium2.PdfPage, *, has_text: bool) -> bool:
    width, height = page.get_size()
    for image in page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE]):
        left, bottom, right, top = image.get_bounds()
        if not has_text or (right - left) * (top - bottom) > 0.8 * width * height:
            return True
    return False

"""A PDF's passages, page by page, with OCR for the pages that need it."""

import re
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import pypdfium2
from PIL import Image, ImageDraw
from pypdfium2 import raw

from gavel.agents.documents import ocr
from gavel.agents.documents.cutting import Passage, cut, plain
from gavel.agents.documents.layout.pages import Pages
from gavel.agents.documents.marks import Warn
from gavel.agents.documents.pdf.drawing import Box
from gavel.agents.documents.pdf.page import page_of
from gavel.agents.documents.text import UnreadableError

MAX_PAGES = 5000
PICTURE_PIXELS = 1600

# Pages may share what they draw, so a small file could otherwise ask for hours of work.
_FREE_MARKS = 3_000_000
_MARKS_PER_BYTE = 60

# pdfium is not thread-safe, even across documents, so its objects are also closed under this.
# The garbage collector may close an abandoned reading in a thread that holds it.
_PDFIUM = threading.RLock()
_PRESENTATION_FORMS = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]+")
_DAMAGED = "damaged pages were not read ({})"
_TOO_INTRICATE = (
    f"it draws over {_MARKS_PER_BYTE} marks for each of its bytes, the limit, "
    "so some pages were not read ({}); split it"
)


def read_pdf(content: bytes, warn: Warn) -> Iterator[Passage]:
    gaps: dict[str, list[int]] = defaultdict(list)
    layout, scans = Pages(), ocr.Scans()
    has_text, marks_left = False, _FREE_MARKS + _MARKS_PER_BYTE * len(content)
    with _opened(content) as (document, count):
        with _PDFIUM:
            if document.get_formtype() not in (raw.FORMTYPE_NONE, raw.FORMTYPE_ACRO_FORM):
                warn("the entries of its XFA form were not read; print it to a new PDF")
        for number in range(1, count + 1):
            if marks_left < 0:
                gaps[_TOO_INTRICATE].append(number)
                continue
            try:
                with _PDFIUM, closing(document[number - 1]) as loaded:
                    page = page_of(document, loaded)
                    is_scanned = page.is_scan and scans.admits(number)
                    picture = _drawn(loaded, ocr.PIXELS, page.pictures) if is_scanned else None
            except pypdfium2.PdfiumError:
                gaps[_DAMAGED].append(number)
                continue
            marks_left -= page.marks
            for warning in page.warnings:
                gaps[warning + " (pages: {})"].append(number)
            if page.is_text_layer:
                warn(ocr.MAY_BE_MISREAD)
            lines = [line for text in page.texts for line in layout.lines(*text)]
            place = f"page {number}"
            own = _passages(place + ocr.MARK * page.is_text_layer, lines + page.remarks)
            scanned = scans.lines(number, picture, lines) if picture else []
            passages = own + _passages(place + ocr.MARK, scanned)
            has_text |= bool(passages)
            yield from passages
    for gap, numbers in gaps.items():
        warn(gap.format(ocr.listed(numbers)))
    scans.report(warn, has_text=has_text)


def page_picture(content: bytes, page: int) -> Image.Image:
    """`page` counts from 1."""
    with _opened(content) as (document, count):
        if not 1 <= page <= count:
            raise UnreadableError(f"it has no page {page}; its pages are 1 to {count}")
        with _PDFIUM, closing(document[page - 1]) as loaded:
            return _drawn(loaded, PICTURE_PIXELS)


@contextmanager
def _opened(content: bytes) -> Iterator[tuple[pypdfium2.PdfDocument, int]]:
    """The document and its number of pages. The lock is not held in between."""
    document = None
    try:
        with _PDFIUM:
            document = pypdfium2.PdfDocument(content)
            # XFA's scripts need a build of pdfium that has JavaScript.
            if document.get_formtype() == raw.FORMTYPE_ACRO_FORM:
                document.init_forms()
            count = len(document)
        if count > MAX_PAGES:
            raise UnreadableError(f"it has over {MAX_PAGES:,} pages, the limit; split it")
        yield document, count
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UnreadableError("it is encrypted; save a copy with no password") from None
        raise UnreadableError("it is a damaged PDF; export it again") from None
    finally:
        if document is not None:
            with _PDFIUM:
                document.close()


def _drawn(page: pypdfium2.PdfPage, pixels: int, only: Sequence[Box] = ()) -> Image.Image:
    with closing(page.render(scale=pixels / max(*page.get_size(), 1))) as bitmap:
        picture: Image.Image = bitmap.to_pil().convert("RGB")
        if not only:
            return picture
        mask, to_pixels = Image.new("1", picture.size), bitmap.get_posconv(page).to_bitmap
        for box in only:
            xs, ys = zip(to_pixels(*box[:2]), to_pixels(*box[2:]), strict=True)
            ImageDraw.Draw(mask).rectangle((min(xs), min(ys), max(xs), max(ys)), fill=1)
    return Image.composite(picture, Image.new("RGB", picture.size, "white"), mask)


def _passages(place: str, lines: list[str]) -> list[Passage]:
    # pdfium marks the hyphen of a word that a line's end broke.
    text = re.sub("(?<=[a-zß-ÿ])\x02[ \n]?(?=[a-zß-ÿ])", "", "\n".join(lines))
    text = re.sub("\x02(?:[ \n](?=\\w))?", "-", text)
    text = re.sub("[\x00-\x08\x0b-\x1f\ue000-\uf8ff]", "\ufffd", text)
    text = re.sub(r"(?:\. ?){8,}", "... ", text).replace("...  ", "... ")
    text = _PRESENTATION_FORMS.sub(lambda forms: unicodedata.normalize("NFKC", forms[0]), text)
    text = re.sub(r"(?<=\w)\N{ARABIC TATWEEL}+(?=\w)", "", text)
    return [Passage(place, piece.text) for piece in cut(plain(text))]

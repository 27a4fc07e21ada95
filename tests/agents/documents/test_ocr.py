"""Scans and pictures are read by OCR, and say so."""

import io
import sys

import pytest
from PIL import Image

from gavel.agents.documents import ocr
from gavel.agents.documents.pdf import page_picture, read_pdf
from gavel.agents.documents.text import UnreadableError
from support.drawn_pdf import drawn_pdf, table, text

SCAN = "q 612 0 0 792 0 0 cm /P Do Q "


@pytest.fixture
def models(monkeypatch):
    pytest.importorskip("rapidocr")
    monkeypatch.setattr(ocr, "PIXELS", 640)


def printed(page):
    return page_picture(drawn_pdf([page]), 1)


def saved(picture, kind, **options):
    content = io.BytesIO()
    picture.save(content, kind, **options)
    return content.getvalue()


def read(reader, content):
    warnings = []
    return list(reader(content, warnings.append)), warnings


def test_a_scan_beside_real_text_and_the_limit_on_pages(models, monkeypatch):
    monkeypatch.setattr(ocr, "MAX_PAGES", 1)
    picture = printed(text(50, 600, "Received 36 boxes", 24))
    pages = [SCAN.replace("792", "700") + text(50, 750, "Annex B"), SCAN, SCAN]
    passages, warnings = read(read_pdf, drawn_pdf(pages, picture=picture))
    assert passages == [("page 1", "Annex B"), ("page 1 (OCR)", "Received 36 boxes")]
    assert warnings[0] == ocr.MAY_BE_MISREAD
    assert "(pages: 2-3)" in warnings[1]


def test_a_sideways_and_an_askew_table_keep_their_columns(models):
    rows = [["Entry", "In", "Out"], ["Seeds", "", "140"], ["Stall", "6", ""]]
    sheet = printed(table(rows, [50, 130, 190, 250], rules="-|")).crop((60, 140, 560, 330))
    turned = [sheet.rotate(turn, Image.BICUBIC, True, fillcolor="white") for turn in (90, 182)]
    content = saved(turned[0], "TIFF", save_all=True, append_images=turned[1:])
    rows_read = "Entry | In | Out\nEntry: Seeds | Out: 140\nEntry: Stall | In: 6"
    assert read(ocr.read_picture, content) == (
        [("page 1 (OCR)", rows_read), ("page 2 (OCR)", rows_read)],
        [ocr.MAY_BE_MISREAD],
    )


@pytest.mark.parametrize(
    ("page", "reason"), [("", "found no text"), (text(50, 700, "kalhmera sas", font="S"), "script")]
)
def test_a_picture_with_nothing_legible_is_refused(models, page, reason):
    with pytest.raises(UnreadableError, match=reason):
        read(ocr.read_picture, saved(printed(page).crop((60, 140, 360, 220)), "PNG"))


def test_a_scans_own_text_layer_is_used():
    content = drawn_pdf([SCAN + text(50, 700, "Received 36 boxes", before="3 Tr")])
    assert read(read_pdf, content) == (
        [("page 1 (OCR)", "Received 36 boxes")],
        [ocr.MAY_BE_MISREAD],
    )


def test_without_the_extra_other_pages_are_read_and_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    garbled = text(50, 700, "AAAA", font="U")
    content = drawn_pdf([text(50, 700, "Lease"), SCAN, garbled], glyphs=["\ue001"])
    passages, [warning] = read(read_pdf, content)
    assert passages == [("page 1", "Lease")]
    assert "(pages: 2-3)" in warning
    assert "pip install '.[ocr]'" in warning
    with pytest.raises(UnreadableError, match=r"\[ocr\]"):
        read(ocr.read_picture, saved(Image.new("L", (9, 9)), "PNG"))

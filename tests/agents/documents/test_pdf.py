"""PDFs are read as they are seen."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from gavel.agents.documents.pdf import document, page_picture, read_pdf
from gavel.agents.documents.text import UnreadableError
from support.documents import pdf
from support.drawn_pdf import drawn_pdf, line, table, text

EDGES = [50, 200, 280, 360, 440]
BOOK = [
    ["Entry", "Paid in", "Paid out", "Balance"],
    ["Opening", "", "", "900"],
    ["Seeds", "", "140", "760"],
    ["Stall", "310", "", "1,070"],
]
BOOK_READ = [
    "Entry | Paid in | Paid out | Balance",
    "Entry: Opening | Balance: 900",
    "Entry: Seeds | Paid out: 140 | Balance: 760",
    "Entry: Stall | Paid in: 310 | Balance: 1,070",
]


def lines_of(*pages, warnings=(), **parts):
    heard = []
    passages = list(read_pdf(drawn_pdf(pages, **parts), heard.append))
    assert heard == list(warnings)
    return [row for passage in passages for row in passage.text.split("\n")]


def typed(column, words, y=700, **look):
    """In Courier, whose characters are 6 points wide."""
    return text(50 + 6 * column, y, words, font="C", **look)


def test_passages_name_their_page_and_broken_words_are_joined():
    content = pdf("Café Müller, 5 €", "", "The agree-\nment holds.")
    assert list(read_pdf(content, pytest.fail)) == [
        ("page 1", "Café Müller, 5 €"),
        ("page 3", "The agreement holds."),
    ]


def test_pdfs_can_be_read_from_many_threads():
    with ThreadPoolExecutor(8) as pool:
        read = pool.map(lambda n: lines_of(text(50, 700, f"Fact {n}"), typed(0, "x")), range(32))
    assert list(read) == [[f"Fact {n}", "x"] for n in range(32)]


@pytest.mark.parametrize(
    ("content", "reason"), [(pdf("a", encrypted=True), "encrypted"), (b"%PDF-1.4 x", "damaged")]
)
def test_what_cannot_be_opened_is_refused(content, reason):
    with pytest.raises(UnreadableError, match=reason):
        list(read_pdf(content, pytest.fail))


@pytest.mark.parametrize(
    ("page", "read"),
    [
        (typed(0, "450") + typed(3, "1", 704, size=6) + typed(5, "kg"), "450¹ kg"),
        (typed(0, "10") + typed(2, "6", before="4 Ts") + typed(4, "kg"), "10⁶ kg"),
        (typed(0, "CO") + typed(2, "2", 698, size=6), "CO₂"),
        (typed(0, "450") + typed(0, "next", 688) + typed(3, "1", 704, size=6), "450¹"),
        (typed(0, "S") + typed(1, "MALL", size=8), "SMALL"),
        (typed(0, "O", 688, size=30) + typed(3, "nce more"), "Once more"),
        (typed(0, "50") + text(68, 700, "m\xb1\xa3", font="S"), "50 µ±≤"),
    ],
)
def test_raised_lowered_and_symbol_characters(page, read):
    assert lines_of(page)[0].replace("μ", "µ") == read


@pytest.mark.parametrize(
    ("drawing", "notes", "read"),
    [
        (line(80, 703, 92, 703), "", "Only ~~80~~ 65"),
        (line(80, 699, 92, 708), "", "Only ~~80~~ 65"),
        ("80 699 m 92 708 l 120 730 l S", "", "Only 80 65"),
        ("80 702.5 12 0.7 re f", "", "Only ~~80~~ 65"),
        ("q 1 0 0 1 0 100 cm /X Do Q", "", "Only ~~80~~ 65"),
        (
            "",
            "<< /Subtype /StrikeOut /QuadPoints [80 710 92 710 80 697 92 697] >>",
            "Only ~~80~~ 65",
        ),
        ("", "<< /Subtype /Highlight /Rect [80 697 92 710] >>", "Only 80 65"),
        (line(80, 698.5, 92, 698.5) + line(50, 709, 110, 709), "", "Only 80 65"),
        ("1 1 0 rg 80 697 12 12 re f 0 g", "", "Only 80 65"),
        (line(0, 703, 600, 703), "", "Only 80 65"),
        (
            "",
            "<< /Subtype /Link /Rect [50 697 75 710] /A << /S /URI /URI (https://a.example) >> >>",
            "Only <https://a.example> 80 65",
        ),
    ],
)
def test_lines_and_annotations_over_words(drawing, notes, read):
    page = f"{drawing}\n{typed(0, 'Only 80 65')}"
    assert lines_of(page, entries=f"/Annots [{notes}]", form=line(80, 603, 92, 603)) == [read]


@pytest.mark.parametrize(
    "hidden",
    [
        typed(0, "1", before="3 Tr"),
        typed(0, "1", before="1 g"),
        typed(-40, "1"),
        typed(0, "1", size=0.2),
        "48 695 8 15 re f " + typed(0, "1"),
    ],
)
def test_hidden_text_is_left_out(hidden):
    white_on_black = "40 590 100 30 re f " + typed(0, "Total", 600, before="1 g")
    page = hidden + typed(1, "300") + white_on_black
    assert lines_of(page, warnings=["hidden text was left out (pages: 1)"]) == ["300", "Total"]


def test_form_entries_boxes_and_notes():
    box = "/FT /Btn /AP << /N << /Yes 6 0 R /Off 6 0 R >> >>"
    fields = [
        "/FT /Tx /T (f1) /TU (Tenant) /V (M\\374ller)",
        "/FT /Tx /T (empty)",
        f"{box} /T (b1) /V /Yes /AS /Yes /Rect [35 698 45 708]",
        f"{box} /T (b2) /V /Off /AS /Off /Rect [35 678 45 688]",
        "/FT /Ch /Ff 131072 /T (Seats) /Opt [[(r) (Rows)] [(h) (Horseshoe)]] /V (h)",
    ]
    notes = "".join(f"<< /Subtype /Widget {field} >>" for field in fields)
    notes += "<< /Subtype /FreeText /Contents (Paid in May) >>"
    assert lines_of(
        typed(0, "Projector") + typed(0, "Catering", 680),
        entries=f"/Annots [{notes}]",
        catalog="/AcroForm << /Fields [] >>",
    ) == [
        *("☒ Projector", "☐ Catering", "Tenant: Müller", "b1: ☒", "b2: ☐"),
        *("Seats: Horseshoe", "Note: Paid in May"),
    ]


@pytest.mark.parametrize("catalog", ["", "/ViewerPreferences << /Direction /R2L >>"])
@pytest.mark.parametrize(
    ("seen", "read"),
    [
        ("ملف"[::-1] + " Annual Report " + "جاهز"[::-1], "جاهز Annual Report ملف"),
        ("(" + "שקל"[::-1] + " 1,250.50) " + "מחיר"[::-1], "מחיר (1,250.50 שקל)"),
        ("%15 \ufee1\ufefc\ufeb3", "سلام 15%"),
        ("The words " + "שלום עולם"[::-1] + " mean hello", "The words שלום עולם mean hello"),
    ],
)
def test_right_to_left_lines_are_in_reading_order(seen, read, catalog):
    glyphs = sorted(set(seen))
    codes = "".join(chr(65 + glyphs.index(glyph)) for glyph in seen)
    assert lines_of(text(50, 700, codes, font="U"), glyphs=glyphs, catalog=catalog) == [read]


@pytest.mark.parametrize("right", [(), (1, 2, 3)])
@pytest.mark.parametrize("rules", ["-|", "|", "-", ""])
def test_values_keep_their_columns_beside_empty_cells(rules, right):
    page = text(50, 720, "Cash book") + table(BOOK, EDGES, rules=rules, right=right)
    assert lines_of(page) == ["Cash book", *BOOK_READ]


@pytest.mark.parametrize("turn", ["0 1 -1 0 760 0", "-1 0 0 -1 612 792", "0 -1 1 0 -200 700"])
@pytest.mark.parametrize("rules", ["-|", ""])
def test_turned_pages(turn, rules):
    page = f"{turn} cm " + table(BOOK, EDGES, rules=rules)
    assert lines_of(page, entries="/Rotate 90") == BOOK_READ


@pytest.mark.parametrize("rules", ["-|", ""])
@pytest.mark.parametrize("rest", [BOOK[2:], BOOK[3:]])
def test_a_table_goes_on_without_its_header(rules, rest):
    first = table(BOOK, EDGES, rules=rules, right=(1, 2, 3)) + text(300, 30, "Page 1")
    second = table(rest, EDGES, rules=rules, right=(1, 2, 3))
    assert lines_of(first, second) == [*BOOK_READ, "Page 1", *BOOK_READ[-len(rest) :]]


def test_a_header_above_the_rules():
    assert lines_of(table(BOOK[:1], EDGES, 716) + table(BOOK[1:], EDGES, rules="-|")) == BOOK_READ


def test_a_printed_sheet_whose_cells_nearly_touch():
    rows = [["Details", "Cost", "Paid by"], ["Seed order", "140", "card"], ["Stall", "", "cash"]]
    page = table([row[:2] for row in rows], [50, 120, 180], right=(1,))
    page += table([row[2:] for row in rows], [175, 250])
    assert lines_of(page)[1:] == [
        "Details: Seed order | Cost: 140 | Paid by: card",
        "Details: Stall | Paid by: cash",
    ]


def test_a_cell_is_drawn_whole_before_the_next():
    page = table(BOOK[:2], EDGES) + text(54, 656, "Old Mill") + text(54, 640, "Nursery")
    page += table([["", "", "140", "760"]], EDGES, 668) + table(BOOK[3:], EDGES, 636)
    assert lines_of(page) == [row.replace("Seeds", "Old Mill Nursery") for row in BOOK_READ]


def test_wrapped_cells_and_a_table_drawn_by_columns():
    rows = [*BOOK[:3], ["and bulbs", "", "", ""], BOOK[3]]
    page = "".join(table([[row[n]] for row in rows], EDGES[n : n + 2]) for n in range(4))
    assert lines_of(page) == [row.replace("Seeds", "Seeds and bulbs") for row in BOOK_READ]


@pytest.mark.parametrize("is_ruled", [True, False])
def test_a_name_above_several_columns(is_ruled):
    rows = [["Crop", "Sown", "Sold", "Sown", "Sold"], ["Beans", "12", "", "9", "7"]]
    page = text(150, 704, "Spring") + text(250, 704, "Autumn")
    page += table(rows, [50, 120, 170, 220, 270, 320], rules="-|" * is_ruled)
    if is_ruled:
        page += line(50, 716, 320, 716) + "".join(line(x, 700, x, 716) for x in (50, 120, 220, 320))
    assert lines_of(page)[-1] == "Crop: Beans | Spring Sown: 12 | Autumn Sown: 9 | Autumn Sold: 7"


def test_columns_of_prose_are_no_table():
    columns = [
        [f"the words of line {n} in the {side} column run on" for n in range(6)] for side in "ab"
    ]
    page = "".join(
        table([[row] for row in rows], [x, x + 250])
        for rows, x in zip(columns, (50, 300), strict=True)
    )
    assert lines_of(page) == columns[0] + columns[1]


@pytest.mark.parametrize(
    "rows",
    [
        [["1", "Introduction", "3"], ["2", "Method", "5"], ["2.1", "Data", "6"]],
        [["•", "Tea"], ["•", "Rum"], ["•", "Gin"]],
        [["Tenant", "A firm"], ["Rent", "900"], ["Deposit", "1,800"]],
    ],
)
def test_contents_lists_and_forms_stay_lines(rows):
    assert lines_of(table(rows, EDGES)) == [" ".join(row) for row in rows]


def test_the_work_that_a_small_file_can_ask_for_is_bounded(monkeypatch):
    monkeypatch.setattr(document, "_FREE_MARKS", 5)
    monkeypatch.setattr(document, "_MARKS_PER_BYTE", 0)
    warnings = []
    passages = list(read_pdf(pdf("First page", "b", "c"), warnings.append))
    assert passages == [("page 1", "First page")]
    assert "were not read (2-3)" in warnings[0]


def test_a_page_as_a_picture():
    content = drawn_pdf(["", "0 0 612 792 re f"])
    picture = page_picture(content, 2)
    assert (picture.height, picture.getpixel((99, 99))) == (1600, (0, 0, 0))
    with pytest.raises(UnreadableError, match="pages are 1 to 2"):
        page_picture(content, 3)


def test_a_mark_drawn_after_the_lines_around_it():
    page = typed(0, "Sent 450") + typed(10, "boxes") + typed(0, "next", 688)
    assert lines_of(page + typed(8, "1", 707, size=6)) == ["Sent 450¹ boxes", "next"]


def test_a_caption_beneath_a_huge_figure_is_not_lowered():
    assert lines_of(text(50, 700, "42%", 52) + text(50, 672, "more", 16)) == ["42%", "more"]


def test_spaced_out_letters_make_words():
    assert lines_of(text(50, 700, "INVOICE 2026", before="3 Tc")) == ["INVOICE 2026"]


@pytest.mark.parametrize(
    ("cover", "read"),
    [
        ("1 g 74 696 24 14 re f 0 g", "Pay now"),
        ("1 g 74 696 24 14 re f 0 g " + typed(4, "300"), "Pay now 300"),
    ],
)
def test_text_that_is_painted_over_is_left_out(cover, read):
    warnings = ["hidden text was left out (pages: 1)"]
    assert lines_of(typed(0, "Pay 1300 now") + cover, warnings=warnings) == [read]


def test_unpainted_letters_over_their_own_drawing_are_shown():
    strokes = "".join(line(x, 700, x, 707) for x in range(51, 74, 2))
    page = "0.9 g 48 696 30 14 re f " + strokes + typed(0, "Sale", before="3 Tr")
    assert lines_of(page + typed(0, "Today", 600, before="0 g")) == ["Sale", "Today"]


def test_a_justified_line_keeps_its_latin_words_in_order():
    words = ["בשנה"[::-1], "Green", "Hills", "Press", "אצל"[::-1], "יצא"[::-1]]
    glyphs = sorted(set(" ".join(words)))
    page = "".join(
        text(50 + 46 * n, 700, "".join(chr(65 + glyphs.index(g)) for g in word + " "), font="U")
        for n, word in enumerate(words)
    )
    assert lines_of(page, glyphs=glyphs) == ["יצא אצל Green Hills Press בשנה"]


@pytest.mark.parametrize("rules", ["-|", ""])
def test_a_header_left_at_the_foot_of_the_page_before(rules):
    first = table(BOOK[:1], EDGES, 80, rules=rules) + text(300, 30, "Page 1")
    assert lines_of(first, table(BOOK[1:], EDGES, rules=rules))[2:] == BOOK_READ[1:]


def test_sparse_rows_between_upright_rules_stay_apart():
    rows = [["Entry", "In", "Out"], ["Gift", "50", ""], ["Stamps", "", "12"]]
    read = lines_of(table(rows, EDGES[:4], rules="|"))
    assert read[1:] == ["Entry: Gift | In: 50", "Entry: Stamps | Out: 12"]


def test_names_that_are_no_further_apart_than_words():
    rows = [["Entry", "Paid in", "Paid out"], ["Seeds", "", "140"], ["Stall", "310", ""]]
    assert lines_of(table(rows, [50, 100, 134, 200]))[1] == "Entry: Seeds | Paid out: 140"


def test_a_table_of_words_ends_at_the_next_header():
    rota = [["Room", "Mon", "Tue", "Wed"], ["Hall", "Yoga", "", "Chess"], ["Loft", "", "Art", ""]]
    page = table([*rota, ["Cash book"], *BOOK], EDGES)
    assert lines_of(page)[-5:] == ["Cash book", *BOOK_READ]


def test_a_character_in_two_halves():
    assert lines_of(text(50, 700, "AB", font="U"), glyphs=["𝑥", "y"]) == ["𝑥y"]

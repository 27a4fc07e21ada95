import datetime
import io
import random
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import docx
import openpyxl
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from gavel.agents.documents import tables
from gavel.agents.documents.passages import read_passages
from gavel.agents.documents.text import UnreadableError, decode
from support.documents import SCANNED, excel, pdf, saved, word

WESTERN = "Café Müller charges “12 €”.\nÇa va?\n"
RUSSIAN = "Договор аренды заключён на один год, и плата вносится каждый месяц без задержки.\n"
PROSE = " ".join(f"Clause {n} binds both of the parties." for n in range(80))


def read(path, content):
    content = content.encode() if isinstance(content, str) else content
    return [(source.place, source.text) for source in read_passages(path, content)]


def text_of(path, content):
    return "\n".join(text for _, text in read(path, content))


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_is_the_same_however_it_was_saved(encoding, line_end):
    assert decode(WESTERN.replace("\n", line_end).encode(encoding)) == WESTERN


def test_mixed_and_other_encodings():
    assert decode("Zürich, Köln, ".encode() + "Genève".encode("cp1252")) == "Zürich, Köln, Genève"
    assert decode((RUSSIAN * 3).encode("cp1251")) == RUSSIAN * 3
    assert text_of("a.html", '<meta charset="iso-8859-2"><p>Łódź'.encode("iso-8859-2")) == "Łódź"
    assert text_of("a.log", f"\x1b[32m{WESTERN}\x1b[0m\0{WESTERN}") == (WESTERN * 2).strip()


def test_cutting_loses_nothing_and_names_the_right_lines():
    rng = random.Random(1)
    for _ in range(30):
        ends = rng.choices(
            [" ", ". ", "\n", ".\n\n", "\n\n\n"], [rng.choice([5, 500]), 3, 2, 1, 1], k=900
        )
        text = "".join(f"W{n}{end}" for n, end in enumerate(ends))
        lines, passages = text.split("\n"), read("notes.txt", text)
        assert " ".join(passage for _, passage in passages).split() == text.split()
        for place, passage in passages:
            numbers = [int(n) for n in re.findall(r"\d+", place)]
            assert passage in "\n".join(lines[numbers[0] - 1 : numbers[-1]])
            assert passage.count("\n") == numbers[-1] - numbers[0]
            assert len(passage) <= 1300


def test_markdown_keeps_headings_and_column_names_with_their_text():
    rows = "".join(f"| part {n} | {n} |\n" for n in range(90))
    text = f"# Terms\n\n{PROSE}\n\n```\n# code\n```\n\n## Prices\n\n| item | EUR |\n|--|--|\n{rows}"
    passages = [passage for _, passage in read("offer.md", text)]
    assert all(p.startswith("# Terms\n") for p in passages if "Clause" in p)
    assert not any(p.endswith("## Prices") for p in passages)
    assert passages[-1].startswith("## Prices\n")
    assert passages[-1].endswith("item: part 89 | EUR: 89")


def test_html_gives_what_a_browser_shows():
    page = """<script>no()</script><h1>Offer</h1><p>10<sup>3</sup> b<b>ol</b>ts, <s>9</s> 7 &euro;
    <p hidden>no</p><table><tr><th>City<th>Item<th>EUR<tr><td rowspan=2>Köln<td>tea<td>3
    <tr><td><td>4</table></body></html>Late"""
    assert text_of("a.html", page).split("\n") == [
        "# Offer",
        "10^3 bolts, ~~9~~ 7 €",
        "City | Item | EUR",
        "City: Köln | Item: tea | EUR: 3",
        "City: Köln | EUR: 4",
        "Late",
    ]


@pytest.mark.parametrize("delimiter", [";", "\t", "|"])
@pytest.mark.parametrize("top", ["", "Sales, 2026\n\n", "Sales;;\n", "Author;Bo\n\n"])
def test_csv_cells_keep_their_column_names(delimiter, top):
    rows = "".join(f"Smith, {n};;{n},50\n" for n in range(100))
    place, last = read("a.csv", f"{top}name;city;EUR\n{rows}".replace(";", delimiter))[-1]
    assert place.endswith(f"-{101 + top.count(chr(10))}")
    assert "name | city | EUR\n" in last
    assert last.endswith("name: Smith, 99 | EUR: 99,50")


def test_csv_of_other_shapes():
    assert read("a.csv", "name\nLee, Bo\nAl\nCy") == [("lines 1-4", "name\nLee, Bo\nAl\nCy")]
    assert text_of("a.csv", 'a,b\n"x, ""y""\nz",2').endswith('a: x, "y" z | b: 2')
    assert text_of("a.csv", "sep=;\na,x;b\n1;2").endswith("a,x: 1 | b: 2")
    assert text_of("a.csv", "tea,,3\nrum,4,5") == "tea |  | 3\nrum | 4 | 5"
    assert text_of("a.csv", "item,EUR\ntea,3\n\nname,age\nBo,40").endswith("name: Bo | age: 40")
    assert read("a.csv", 'a,b\n"open,1\nx,2') == [("lines 1-3", 'a,b\n"open,1\nx,2')]
    assert read("a.csv", "size,38,40\n" + "coat,1,2\n" * 200)[-1][1].startswith("(row 1: size | 38")


def test_json_values_stay_as_written_beside_their_paths():
    content = '{"offers": [{"by": "Caf\\u00e9", "eur": 1.50, "eur": 2, "tags": ["a", null]}]}'
    assert (
        text_of("a.json", content)
        == "$.offers[0] | by: Café | eur: 1.50 | eur: 2 | tags: [a, null]"
    )
    assert read("a.json", '{"a": 1,} // note') == [("line 1", '{"a": 1,} // note')]


def test_pdf_passages_name_their_page_and_scanned_pages_are_reported():
    gaps = []
    content = pdf(WESTERN, SCANNED, "", "The agree-\nment holds.", PROSE)
    sources = read_passages("misnamed.txt", content, gaps.append)
    assert [(s.place, s.text) for s in sources[:2]] == [
        ("page 1", WESTERN.strip()),
        ("page 4", "The agreement holds."),
    ]
    assert " ".join(s.text for s in sources if s.place == "page 5").split() == PROSE.split()
    assert gaps == ["scanned or damaged pages were not read (2); run OCR on it"]


def test_a_pdfs_form_entries_and_notes_are_read():
    notes = (
        b"/Annots [<< /Subtype /Widget /FT /Tx /T (f1) /TU (Tenant) /V (M\\374ller) >> "
        b"<< /Subtype /Widget /FT /Tx /T (empty) >> << /Subtype /Link >> "
        b"<< /Subtype /Widget /FT /Tx /T (rent) /V (900) >> "
        b"<< /Subtype /FreeText /Contents (Paid in May) >>] /MediaBox"
    )
    form = pdf("Lease").replace(b"/MediaBox", notes)
    form = form.replace(b"/Type /Catalog", b"/Type /Catalog /AcroForm << /Fields [] >>")
    assert read("a.pdf", form) == [
        ("page 1", "Lease\nTenant: Müller\nrent: 900\nNote: Paid in May")
    ]


def test_words_automatic_numbers_are_read():
    document = docx.Document()
    levels = (("decimal", "%1."), ("decimal", "%1.%2"), ("lowerRoman", "(%3)"))
    rules = "".join(
        f'<w:lvl w:ilvl="{n}"><w:start w:val="1"/><w:numFmt w:val="{form}"/>'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
        for n, (form, text) in enumerate(levels)
    )
    numbering = document.part.numbering_part.element
    scheme = f'<w:abstractNum {nsdecls("w")} w:abstractNumId="99">{rules}</w:abstractNum>'
    numbering.insert(0, parse_xml(scheme))
    clauses, annex = numbering.add_num(99), numbering.add_num(99)
    annex.add_lvlOverride(0).add_startOverride(1)
    for num, depth in [*((clauses, n) for n in (0, 1, 1, 2, 2, 0, 1)), (annex, 0), (annex, 0)]:
        place = document.add_paragraph("x")._p.get_or_add_pPr().get_or_add_numPr()
        place.get_or_add_numId().val, place.get_or_add_ilvl().val = num.numId, depth
    for style in ("List Bullet", "List Number", "List Number"):
        document.add_paragraph("y", style)
    assert text_of("a.docx", saved(document)).split("\n") == [
        *(f"{n} x" for n in ("1.", "1.1", "1.2", "(i)", "(ii)", "2.", "2.1", "1.", "2.")),
        *("y", "1. y", "2. y"),
    ]


def test_pdfs_can_be_read_from_many_threads():
    with ThreadPoolExecutor(8) as pool:
        texts = pool.map(lambda n: text_of("a.pdf", pdf(f"Fact {n}", PROSE)), range(64))
    assert [text.split("\n")[0] for text in texts] == [f"Fact {n}" for n in range(64)]


def test_word_with_tables_tracked_changes_and_a_footer():
    table = [["City", "Item", "EUR"], ["Köln", "tea", 3], ["", "rum", 4]]
    document = docx.Document(io.BytesIO(word("# Offer", "Rent is ", table)))
    for change in (
        "<w:del {}><w:r><w:delText>800</w:delText></w:r></w:del>",
        "<w:ins {}><w:r><w:t>900</w:t></w:r></w:ins>",
    ):
        document.paragraphs[1]._p.append(parse_xml(change.format(nsdecls("w"))))
    document.tables[0].cell(1, 0).merge(document.tables[0].cell(2, 0))
    document.sections[0].footer.paragraphs[0].text = "Valid until May"
    (place, body), footer = read("a.docx", saved(document))
    assert place == 'from section "Offer", paragraphs 1-5'
    assert body.startswith("# Offer\nRent is 900\n")
    assert body.endswith("City: Köln | Item: rum | EUR: 4")
    assert footer == ("footer", "Valid until May")


def test_excel_values_read_as_the_sheet_shows_them():
    rows = [["Costs 2026"], [], ["day", "VAT", "zip", "price"]]
    rows += [[datetime.date(2026, 3, 1), 0.07, 1067, 0.1 + 0.2], [None, "=B4", None, 5]]
    book = openpyxl.load_workbook(io.BytesIO(excel(Empty=[], Costs=rows)))
    for cell, style in (("B4", "0%"), ("C4", "00000"), ("D4", "#,##0.00 [$€-407]")):
        book["Costs"][cell].number_format = style
    book["Costs"].merge_cells("A4:A5")
    gaps = []
    (source,) = read_passages("a.xlsx", saved(book), gaps.append)
    assert source.place == "sheet Costs, rows 4-5"
    assert source.text.split("\n") == [
        "Costs 2026",
        "day | VAT | zip | price",
        "day: 2026-03-01 | VAT: 7% | zip: 01067 | price: 0.3 €",
        "day: 2026-03-01 | price: 5",
    ]
    assert "formulas with no saved result" in gaps[0]


def zipped(name, content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("path", "make", "reason"),
    [
        ("a.txt", lambda: random.Random(1).randbytes(4000), "binary"),
        ("a.txt", lambda: b" \r\n", "no text"),
        ("a.pdf", lambda: pdf(SCANNED), "scanned"),
        ("a.pdf", lambda: pdf("x", encrypted=True), "encrypted"),
        ("a.pdf", lambda: pdf("x")[:60], "damaged"),
        ("a.docx", lambda: word("x")[:900], "damaged"),
        ("a.doc", lambda: b"\xd0\xcf\x11\xe0" + bytes(99), "save it as .docx"),
        ("a.zip", lambda: zipped("a.txt", "x"), "archive"),
        ("a.docx", lambda: zipped("word/document.xml", bytes(2 << 20)), "unpacks to over 1 MiB"),
        ("a.html", lambda: b"<div>" * 5000 + b"lost", "nested"),
    ],
)
def test_an_unreadable_file_gives_its_reason(path, make, reason, monkeypatch):
    monkeypatch.setattr("gavel.agents.documents.passages.MAX_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(UnreadableError, match=reason):
        read_passages(path, make())


@pytest.mark.parametrize(("path", "rows"), [("a.txt", 1_400_000), ("a.csv", 1_000_000)])
def test_too_long_a_text_is_refused_before_it_is_cut(path, rows, monkeypatch):
    parsed = []
    monkeypatch.setattr("gavel.agents.documents.passages.plain", parsed.append)
    monkeypatch.setattr(tables, "Row", lambda *row, real=tables.Row: parsed.append(1) or real(*row))
    with pytest.raises(UnreadableError, match="over 20,000,000 characters"):
        read_passages(path, b"name,units,price\n" + b"tea,12345,67.5\n" * rows)
    assert len(parsed) < 20_000


def test_damage_anywhere_gives_text_or_a_reason():
    rng = random.Random(2)
    for path, content in (("a.pdf", pdf(PROSE)), ("a.xlsx", excel(S=[["a", 1]]))):
        for _ in range(30):
            at = rng.randrange(len(content))
            with suppress(UnreadableError):
                assert text_of(path, content[:at] + rng.randbytes(8) + content[at + 8 :])

import io
import struct
import zipfile

import pytest
import xlsxwriter
from openpyxl.utils.datetime import WINDOWS_EPOCH

from gavel.agents.documents.excel import read_excel, read_other_workbook
from gavel.agents.documents.excel.formats import shown_number, shown_text
from gavel.agents.documents.text import UnreadableError

ACCOUNTING = r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)'
SCALED = '[>=1000000]0.0,,"M";[>=1000]0.0,"K";0'
SHEET = "xl/worksheets/sheet1.xml"
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


class Workbook:
    """A workbook of one sheet, S."""

    def __init__(self, *rows, **options):
        self._content = io.BytesIO()
        self.book = xlsxwriter.Workbook(self._content, {"in_memory": True, **options})
        self.sheet = self.book.add_worksheet("S")
        for number, row in enumerate(rows):
            self.sheet.write_row(number, 0, row)

    def look(self, **properties):
        return self.book.add_format(properties)

    def saved(self, *changes, **added):
        """A change is a part's name, a text in it, and the text to put in its place."""
        self.book.close()
        with zipfile.ZipFile(self._content) as archive:
            parts = {name: archive.read(name).decode() for name in archive.namelist()} | added
        for name, old, new in changes:
            assert old in parts[name]
            parts[name] = parts[name].replace(old, new)
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, text in parts.items():
                archive.writestr(name, text)
        return content.getvalue()


def read(content, reader=read_excel):
    gaps = []
    return "\n".join(text for _, text in reader(content, gaps.append)).split("\n"), gaps


@pytest.mark.parametrize(
    ("code", "value", "shown"),
    [
        ("General", 0.1 + 0.2, "0.3"),
        ('0" kg"', -12.55, "-12.55 kg"),
        (r"0.0\ \m\m", 2, "2 mm"),
        ('General" m²"', 3.5, "3.5 m²"),
        ("#,##0.00 [$kr-414]", 1234.5, "1234.5 kr"),
        ("[$CHF-807] #,##0;[$CHF-807] -#,##0", -9, "CHF -9"),
        ('"$"0.00_);("$"0.00)', -5.5, "-$5.5"),
        (ACCOUNTING, 0, "$ 0"),
        (ACCOUNTING, -3, "$ -3"),
        ('0;-0;"-"', 0, "0"),
        ('0"%"', 15, "15%"),
        ("0.0%;(0.0%)", -0.07, "-7%"),
        ("0.0,,", 2_500_000, "2.5"),
        (SCALED, 1500, "1.5K"),
        (SCALED, -15, "-15"),
        ("0;[Red]0", -4, "-4"),
        ("-0;0", -4, "4"),
        ('"Yes";;"No"', 0, "No"),
        (";;;", 5, ""),
        ('# ??/16" in"', 1.25, "1.25 in"),
        ('0.00E+00" m"', 1.2e-7, "1.2e-07 m"),
        ("00000", 1067, "01067"),
        ('"INV-"0000', 42, "INV-0042"),
        ("# ##0.00", 1234.5, "1234.5"),
        ("[<=9999999]###-####;(###) ###-####", 5551234567, "(555) 123-4567"),
        ("000-00-0000", 12345678, "012-34-5678"),
        ("@", 12, "12"),
        ("[h]:mm", 1.5, "36:00:00"),
        ("h:mm AM/PM", 0.75, "18:00:00"),
        ("mm:ss.00", 61.25 / 86400, "00:01:01.250"),
        ("[$-F800]dddd, mmmm dd, yyyy", 46067, "2026-02-14"),
        ("d/m/yy h:mm", 46067.35417, "2026-02-14 08:30:00"),
        ("d/m/yy", 1e12, "1000000000000"),
    ],
)
def test_a_number_takes_scale_sign_and_unit_from_its_format(code, value, shown):
    assert shown_number(value, code, WINDOWS_EPOCH) == shown


def test_text_takes_its_own_section():
    assert [shown_text("Li", code) for code in ('"Dr "@', "0.0", ";;;")] == ["Dr Li", "Li", ""]


def test_typography_notes_links_and_what_is_hidden():
    rows = [["item", "n", "cost"], ["", 1, 7], ["", 2], ["", 3], ["", 4]]
    made = Workbook(*rows, date_1904=True)
    sheet, look = made.sheet, made.look
    runs = ["10", look(font_script=1), "6", " H", look(font_script=2), "2", "O "]
    runs += [look(font_strikeout=True), "ol", look(font_strikeout=True, bold=True), "d"]
    sheet.write_rich_string("A2", *runs)
    sheet.write_url("A3", "https://example.org/a#b", string="form")
    sheet.write("B3", 44605, look(num_format=14, font_strikeout=True))
    sheet.write("A4", '=HYPERLINK("https://example.org/c","site")')
    sheet.write("B4", 3, look(num_format=";;;"))
    sheet.insert_checkbox("A5", True)
    sheet.write_comment("B1", "Counted")
    sheet.write_comment("B2", "Two\nlines")
    sheet.set_column("C:C", options={"hidden": True})
    sheet.set_row(4, options={"hidden": True})
    sheet.insert_textbox("E2", "Without VAT")
    chart = made.book.add_chart({"type": "bar"})
    chart.add_series({"values": "=S!$B$2:$B$3"})
    sheet.insert_chart("E9", chart)
    assert read(made.saved()) == (
        [
            "item | n [note: Counted] | cost [hidden]",
            "item: 10⁶ H₂O ~~old~~ | n: 1 [note: Two lines] | cost: 7 [hidden]",
            "item: form <https://example.org/a#b> | n: ~~2026-02-14~~",
            "item: site <https://example.org/c>",
            "item: ☒ | n: 4 [hidden row]",
            "Without VAT",
        ],
        [
            "values that their number format hides were left out",
            "the charts or diagrams in sheet S were not read",
        ],
    )


def test_symbol_fonts_and_text_in_the_colour_of_its_cell():
    made = Workbook(["item", "state", "n"], ["tea", "", 1], ["rum", "", 2])
    made.sheet.write("B2", "ü", made.look(font_name="Wingdings"))
    made.sheet.write_rich_string("B3", "5 ", made.look(font_name="Symbol"), "m", "g")
    made.sheet.write("C2", 1, made.look(font_color="white"))
    made.sheet.write("C3", 2, made.look(font_color="white", bg_color="navy"))
    assert read(made.saved())[0][1:] == [
        "item: tea | state: ✓ | n: [hidden by its colour: 1]",
        "item: rum | state: 5 μg | n: 2",
    ]


def test_a_thread_replaces_its_note_and_a_control_shows_its_state():
    made = Workbook(["item", "n"], ["tea", 1], ["rum", 2])
    made.sheet.write_comment("B2", "[Threaded comment]")
    thread = f'<Relationship Id="t" Type="{RELATIONS}/threadedComment" Target="/thread"/>'
    people = f'<Relationship Id="p" Type="{RELATIONS}/person" Target="/people"/>'
    control = (
        '<v:shape><v:textbox><div>Paid</div></v:textbox><x:ClientData ObjectType="Checkbox">'
        "<x:Anchor>2, 0, 1, 18, 3, 0, 3, 1</x:Anchor><x:Checked>1</x:Checked></x:ClientData>"
        "</v:shape></xml>"
    )
    end = "</Relationships>"
    content = made.saved(
        ("xl/worksheets/_rels/sheet1.xml.rels", end, thread + end),
        ("xl/_rels/workbook.xml.rels", end, people + end),
        ("xl/drawings/vmlDrawing1.vml", "</xml>", control),
        thread='<a><threadedComment ref="B2" personId="1"><text>Sure?</text></threadedComment>'
        '<threadedComment ref="B2"><text>Yes</text></threadedComment></a>',
        people='<a><person id="1" displayName="Buyer"/></a>',
    )
    assert read(content)[0][1:] == [
        "item: tea | n: 1 [note: Buyer: Sure? / Yes]",
        "item: rum | n: 2 | ☒ Paid",
    ]


def test_a_simple_rule_strikes_its_cells_and_another_is_reported():
    made = Workbook(["item", "state"], ["tea", "done"], ["rum", "open"])
    for formula in ('=$B2="Done"', "=$B2<TODAY()"):
        rule = {"type": "formula", "criteria": formula, "format": made.look(font_strikeout=True)}
        made.sheet.conditional_format("A2:A9", rule)
    lines, (gap,) = read(made.saved())
    assert lines[1:] == ["item: ~~tea~~ | state: done", "item: rum | state: open"]
    assert "A2:A9 through by a rule ($B2<TODAY())" in gap


@pytest.mark.parametrize("is_merged", [True, False])
def test_cells_across_columns_and_rows(is_merged):
    made = Workbook([], [], ["", "Old", "New", "Sum"], ["", 1, 2, 3], ["", 4])
    made.sheet.merge_range("A1:D1", "Stock")
    made.sheet.merge_range("A2:A3", "Town")
    made.sheet.merge_range("A4:A5", "Oslo")
    if is_merged:
        made.sheet.merge_range("B2:C2", "Tea")
    else:
        made.sheet.write_row("B2", ["Tea", ""], made.look(align="center_across"))
    assert read(made.saved())[0] == [
        "Stock",
        "Town | Tea Old | Tea New | Sum",
        "Town: Oslo | Tea Old: 1 | Tea New: 2 | Sum: 3",
        "Town: Oslo | Tea Old: 4",
    ]


SHARED = [
    (SHEET, "<f>A2*2</f>", '<f t="shared" ref="B2:B3" si="0">A2*2</f>'),
    (SHEET, "<f>A3*2</f>", '<f t="shared" si="0"/>'),
]
CALCULATED = ("xl/workbook.xml", ' fullCalcOnLoad="1"', "")


@pytest.mark.parametrize(
    ("results", "changes", "shown", "warns"),
    [
        ((0, 0), [], ["=A2*2", "=A3*2"], True),
        ((0, 0), SHARED, ["=A2*2", "=A3*2"], True),
        ((0, 0), [CALCULATED, (SHEET, "</f><v>0</v>", "</f><v/>")], ["=A2*2", "=A3*2"], True),
        ((0, 0), [CALCULATED], ["0", "0"], False),
        ((6, "#DIV/0!"), [], ["6", "#DIV/0!"], False),
        ((6, 0), [], ["6", "0 [note: 0 may stand in for the result of =A3*2]"], True),
    ],
)
def test_a_false_zero_is_never_a_value(results, changes, shown, warns):
    made = Workbook(["n", "twice"], [3], [4])
    for row, result in enumerate(results, 2):
        made.sheet.write_formula(f"B{row}", f"=A{row}*2", None, result)
    lines, gaps = read(made.saved(*changes))
    assert [line.partition("twice: ")[2] for line in lines[1:]] == shown
    assert len(gaps) == warns


def test_the_rest_of_an_uncalculated_array_is_no_zero_either():
    made = Workbook(["n", "twice"], [3], [4])
    made.sheet.write_array_formula("B2:B3", "{=A2:A3*2}")
    assert read(made.saved())[0][-1] == "n: 4 | twice: (part of =A2:A3*2)"


def test_sizes_are_bounded(monkeypatch):
    monkeypatch.setattr("gavel.agents.documents.excel.sheet.MAX_CELLS", 50)
    monkeypatch.setattr("gavel.agents.documents.budget.MAX_REPEATED_CHARS", 5000)
    for rows, reason in (
        ([[1] * 51], "over 50 cells"),
        ([[None] * 30 + [1]] * 2, "over 50 cells"),
        ([["x" * 200] * 30], "over 5,000 characters"),
    ):
        with pytest.raises(UnreadableError, match=reason):
            read(Workbook(*rows).saved())
    whole = '</sheetData><mergeCells><mergeCell ref="B2:XFD1048576"/></mergeCells>'
    content = Workbook(["a", "b"], [1, 2], [3]).saved((SHEET, "</sheetData>", whole))
    assert read(content)[0][-1] == "a: 3 | b: 2"


def record(kind, form="", *fields, text=None):
    data = struct.pack(f"<{form}", *fields) + (b"" if text is None else b"\0" + text.encode())
    return struct.pack("<HH", kind, len(data)) + data


def label(row, column, text, style=0):
    return record(0x204, "4H", row, column, style, len(text), text=text)


def old_workbook(*cells, first=b""):
    """The records of [MS-XLS], with one hidden sheet. Styles 1 to 3: struck, a date, kilograms."""
    head = record(0x809, "4H8x", 0x600, 5, 0, 1997) + first + record(0x42, "H", 1200)
    for flags in (0, 8):
        head += record(0x31, "HH10xB", 200, flags, 1, text="F")
    head += record(0x41E, "HH", 164, 6, text='0" kg"')
    for font, code in ((0, 0), (1, 0), (0, 14), (0, 164)):
        head += record(0xE0, "HH16x", font, code)
    head += record(0x85, "IBBB", len(head) + 17, 1, 0, 1, text="S") + record(0x0A)
    return head + record(0x809, "4H8x", 0x600, 16, 0, 1997) + b"".join(cells) + record(0x0A)


def test_an_old_workbook_reads_like_a_new_one():
    twice = struct.pack("<BHHBHB", 0x44, 1, 0xC001, 0x1E, 2, 0x05)
    content = old_workbook(
        *(label(0, column, name) for column, name in enumerate(["item", "mass", "day", "twice"])),
        label(1, 0, "tea", style=1),
        record(0x203, "3Hd", 1, 1, 3, 12.5),
        record(0x203, "3Hd", 1, 2, 2, 46067),
        record(0x06, "3H8s6xH9s", 1, 3, 0, b"\3\0\0\0\0\0\xff\xff", 9, twice),
        record(0x205, "3HBB", 2, 1, 0, 7, 1),
        record(0xE5, "5H", 1, 1, 2, 0, 0),
    )
    gaps = []
    ((place, text),) = read_other_workbook(content, gaps.append)
    assert place == "sheet S (hidden), rows 2-3"
    assert text.split("\n")[1:] == [
        "item: ~~tea~~ | mass: 12.5 kg | day: 2026-02-14 | twice: =B2*2.0",
        "item: ~~tea~~ | mass: #DIV/0!",
    ]
    assert "formulas with no saved result" in gaps[0]


def test_an_old_workbook_is_refused_if_encrypted_or_too_large():
    with pytest.raises(UnreadableError, match="encrypted"):
        read(old_workbook(first=record(0x2F, "3H", 0, 1, 2)), read_other_workbook)
    wide = old_workbook(*(label(row, 255, "x") for row in range(8000)))
    with pytest.raises(UnreadableError, match="over 2,000,000 cells"):
        read(wide, read_other_workbook)

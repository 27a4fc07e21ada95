import sys

import docx
import pytest
from docx.shared import Cm

from gavel.agents.documents import ocr
from gavel.agents.documents.office import graphics, parts
from gavel.agents.documents.text import UnreadableError
from gavel.agents.documents.word import read_word
from support.documents import saved
from support.ooxml import OPEN, blank_picture, packed, relations, unpacked, xml

LINK = "https://example.org/form"


def document(body, **others):
    """Each keyword is a kind of part, with the XML inside its root."""
    targets = {kind: f"{kind}.xml" for kind in others}
    return packed(
        {
            "word/document.xml": xml("w:document", f"<w:body>{body}</w:body>"),
            "word/_rels/document.xml.rels": relations(hyperlink=LINK, **targets),
            "word/_rels/footnotes.xml.rels": relations(hyperlink="https://example.org/note"),
            **{f"word/{kind}.xml": xml(f"w:{kind}", inner) for kind, inner in others.items()},
        }
    )


def read(content):
    warnings = []
    return dict(read_word(content, warnings.append)), warnings


def text_of(body, **others):
    return "\n".join(read(document(body, **others))[0].values())


def r(text, look=""):
    return f"<w:r><w:rPr>{look}</w:rPr><w:t>{text}</w:t></w:r>"


def p(*runs, look=""):
    inner = "".join(run if run.startswith("<") else r(run) for run in runs)
    return f"<w:p><w:pPr>{look}</w:pPr>{inner}</w:p>"


def val(name, value):
    return f'<w:{name} w:val="{value}"/>'


def style(name, look="", base="", more=""):
    based = val("basedOn", base) if base else ""
    return f'<w:style w:styleId="{name}">{based}<w:rPr>{look}</w:rPr>{more}</w:style>'


def tc(content, look=""):
    return f"<w:tc><w:tcPr>{look}</w:tcPr>{content if '<' in content else p(content)}</w:tc>"


def tr(*cells, look=""):
    inner = "".join(cell if cell.startswith("<w:tc>") else tc(cell) for cell in cells)
    return f"<w:tr><w:trPr>{look}</w:trPr>{inner}</w:tr>"


def tbl(*rows, look=""):
    return f"<w:tbl><w:tblPr>{look}</w:tblPr>{''.join(rows)}</w:tbl>"


def field(instruction, result=None, form=""):
    data = f"<w:ffData>{form}</w:ffData>" if form else ""
    shown = "" if result is None else f'<w:r><w:fldChar w:fldCharType="separate"/></w:r>{result}'
    return (
        f'<w:r><w:fldChar w:fldCharType="begin">{data}</w:fldChar></w:r>'
        f"<w:r><w:instrText>{instruction}</w:instrText></w:r>{shown}"
        '<w:r><w:fldChar w:fldCharType="end"/></w:r>'
    )


def control(properties, content):
    return f"<w:sdt><w:sdtPr>{properties}</w:sdtPr><w:sdtContent>{content}</w:sdtContent></w:sdt>"


def m(name, *children, **named):
    def inner(content):
        return content if content.startswith("<") else f"<m:r><m:t>{content}</m:t></m:r>"

    rest = "".join(f"<m:{key}>{inner(value)}</m:{key}>" for key, value in named.items())
    return f"<m:{name}>{''.join(map(inner, children))}{rest}</m:{name}>"


def font(name):
    return f'<w:rFonts w:ascii="{name}" w:hAnsi="{name}"/>'


STRIKE, RAISE = "<w:strike/>", val("vertAlign", "superscript")
QUARTERS = m("f", num="3", den="4")


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([r("thi", STRIKE), r("rty ", "<w:dstrike/>"), "sixty"], "~~thirty~~ sixty"),
        ([r("a", val("strike", "false")), r("b", val("vanish", 0))], "ab"),
        ([r("a", f"<w:rPrChange><w:rPr>{STRIKE}</w:rPr></w:rPrChange>")], "a"),
        (
            ["10", r("-", RAISE), r("6", RAISE), " H", r("2", val("vertAlign", "subscript"))],
            "10⁻⁶ H₂",
        ),
        (["450", r("1", val("position", 8)), r(" kg", val("position", 1))], "450¹ kg"),
        ([r("450", val("position", 8))], "450"),
        ([r("10", STRIKE), r("3", STRIKE + RAISE)], "~~10³~~"),
        (["5 ", r("m", font("Symbol")), "g ", r("\uf0b3≤", font("Symbol"))], "5 μg ≥≤"),
        ([r("üûþ¨", font("Wingdings")), r("R", font("Wingdings 2"))], "✓✗☑☐☑"),
        (
            ['<w:r><w:sym w:font="Symbol" w:char="57"/><w:sym w:char="20AC"/></w:r>'],
            "Ω€",
        ),
        ([field('SYMBOL 177 \\f "Symbol" \\s 10')], "±"),
        (
            [f'<w:hyperlink r:id="hyperlink" w:anchor="b">{r("a")}{r("b")}</w:hyperlink>'],
            f"ab <{LINK}#b>",
        ),
        ([f'<w:hyperlink w:anchor="_Toc1">{r("Scope")}</w:hyperlink>'], "Scope"),
        ([field(f'HYPERLINK \\o "tip" "{LINK}"', r("here")), "."], f"here <{LINK}>."),
        ([f'<w:fldSimple w:instr="HYPERLINK {LINK}">{r("here")}</w:fldSimple>'], f"here <{LINK}>"),
        (
            [field(f"IF </w:instrText></w:r>{field('REF a', r('1'))}<w:r><w:instrText>", r("2"))],
            "2",
        ),
        ([field("FORMCHECKBOX", form=f"<w:checkBox>{val('default', 1)}</w:checkBox>")], "☒"),
        (
            [
                field(
                    "FORMCHECKBOX",
                    "",
                    f"<w:checkBox>{val('default', 1)}{val('checked', 0)}</w:checkBox>",
                )
            ],
            "☐",
        ),
        (
            [
                field(
                    "FORMDROPDOWN",
                    form=f"<w:ddList>{val('listEntry', 'A')}{val('listEntry', 'B')}</w:ddList>",
                )
            ],
            "A",
        ),
        ([field("FORMTEXT", r("\u2002" * 5), "<w:textInput/>")], "[not filled in]"),
        ([field("FORMTEXT", r("12"), "<w:textInput/>")], "12"),
        ([control("<w:showingPlcHdr/>", r("Choose ") + r("an item."))], "[not filled in]"),
        (
            [
                control(
                    '<w14:checkbox><w14:checked w14:val="0"/></w14:checkbox>',
                    r("o", font("Wingdings")),
                )
            ],
            "☐",
        ),
        ([control('<w:date w:fullDate="2026-03-01T00:00:00Z"/>', r("1 March"))], "1 March"),
        (
            [
                f"<w:r><w:ruby><w:rt>{r('かん')}</w:rt><w:rubyBase>{r('漢')}</w:rubyBase></w:ruby></w:r>"
            ],
            "漢(かん)",
        ),
        (["<w:del><w:r><w:delText>8</w:delText></w:r></w:del>", f"<w:ins>{r('9')}</w:ins>"], "9"),
        (["1", m("oMath", QUARTERS), "5"], "1 3/4 5"),
    ],
)
def test_a_paragraph_reads_as_it_is_shown(runs, expected):
    assert read(document(p(*runs))) == ({"paragraph 1": expected}, [])


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        (["1", QUARTERS], "1 3/4"),
        (["1", m("box", e=QUARTERS)], "1 3/4"),
        (["y=", QUARTERS, "x"], "y=(3/4)x"),
        (["6÷", QUARTERS], "6÷(3/4)"),
        ([QUARTERS, QUARTERS], "(3/4)(3/4)"),
        ([m("f", num="a+b", den="2c")], "(a+b)/(2c)"),
        ([m("f", num=QUARTERS, den="5")], "(3/4)/5"),
        ([m("sSup", e="2", sup="3"), "5"], "2^3 5"),
        ([m("sSup", e=QUARTERS, sup="n+1")], "(3/4)^(n+1)"),
        ([m("sSubSup", e="𝑥", sub="i", sup="2")], "x_i^2"),
        ([m("sPre", sub="6", sup="14", e="C")], "_6^14 C"),
        ([m("rad", e="2"), "5+", m("rad", deg="5", e="x+1")], "√2 5+root(5, x+1)"),
        ([m("nary", naryPr='<m:chr m:val="∑"/>', sub="i=1", sup="n", e="i+1")], "∑_(i=1)^n (i+1)"),
        ([m("func", fName=m("limLow", e="lim", lim="x→0"), e="x")], "lim_(x→0)(x)"),
        ([m("d", m("dPr", '<m:begChr m:val="["/>'), m("e", "0"), m("e", "1"))], "[0|1)"),
        (
            [m("m", m("mr", m("e", "1"), m("e", "2")), m("mr", m("e", "3"), m("e", "4")))],
            "[1, 2; 3, 4]",
        ),
        (["0.", m("bar", barPr='<m:pos m:val="top"/>', e="3")], "0.overline(3)"),
        ([m("acc", e="x")], "x\u0302"),
        ([m("r", '<m:rPr><m:sty m:val="p"/></m:rPr><m:t>log</m:t>'), "100"], "log 100"),
        (["1", m("rad", e=m("r", "<w:del><m:t>2</m:t></w:del>"))], "1"),
        ([m("d", e=m("f", fPr='<m:type m:val="noBar"/>', num="5", den="2"))], "(5 choose 2)"),
        (
            [
                "1",
                f"<w:del>{m('r', '<m:t>2</m:t>')}</w:del>",
                m("r", f"<w:rPr>{STRIKE}</w:rPr><m:t>3</m:t>"),
            ],
            "1~~3~~",
        ),
    ],
)
def test_no_equation_reads_as_another_number(terms, expected):
    assert text_of(p(m("oMath", *terms))) == expected


def test_looks_come_through_styles_of_every_kind():
    styles = style("Old", STRIKE) + style("Older", base="Old") + style("Loop", base="Loop")
    styles += style("Back", val("strike", 0), "Old") + style("Note", "<w:vanish/>")
    styles += style("Grid", STRIKE)
    body = p(
        "a", r(" b", val("strike", 0)), r(" c", val("rStyle", "Old")), look=val("pStyle", "Older")
    )
    body += p("d", r("1", val("rStyle", "Note")), look=val("pStyle", "Back"))
    body += p("2", look=val("pStyle", "Note")) + p("e", look=val("pStyle", "Loop"))
    body += tbl(tr("f", "g"), tr("h", "i"), look=val("tblStyle", "Grid"))
    passages, warnings = read(document(body, styles=styles))
    assert list(passages.values()) == ["~~a~~ b c\nd\ne\n~~f~~ | ~~g~~\n~~h~~ | ~~i~~"]
    assert warnings == ["its hidden text was left out"]


def test_text_in_the_colour_of_what_lies_behind_it_is_marked():
    white, navy = val("color", "FFFFFF"), '<w:shd w:val="clear" w:fill="000080"/>'
    body = p(
        "Pay ",
        r("1", white),
        "300",
        r(" a", white + navy),
        r(" b", white + val("highlight", "red")),
    )
    body += p(r("c", white), look=navy) + p(r("d", val("color", "000080")), look=navy)
    body += p(r("e", white), look=val("pStyle", "Band")) + tbl(tr(tc(p(r("f", white)), navy)))
    body += tbl(tr(tc(p(r("g", white)))), look=val("tblStyle", "Band"))
    assert text_of(body, styles=style("Band", more=f"<w:pPr>{navy}</w:pPr>")).split("\n") == [
        "Pay [hidden by its colour: 1]300 a b",
        *("c", "[hidden by its colour: d]", "e", "f", "g"),
    ]
    assert text_of(p(r("Cover", white), "<w:r><w:pict/></w:r>")) == "Cover"


def test_an_unknown_symbol_is_never_dropped():
    passages, (warning,) = read(document(p("5", '<w:r><w:sym w:font="Rare" w:char="F041"/></w:r>')))
    assert passages == {"paragraph 1": "5[unknown symbol]"}
    assert "symbols are not known" in warning


def test_automatic_numbers_bullets_and_outline_levels():
    levels = [("decimal", "%1."), ("decimal", "%1.%2"), ("lowerRoman", "(%3)"), ("bullet", "o")]
    rules = "".join(
        f'<w:lvl w:ilvl="{n}">{val("start", 1)}{val("numFmt", form)}{val("lvlText", text)}</w:lvl>'
        for n, (form, text) in enumerate(levels)
    )
    restart = f'<w:lvlOverride w:ilvl="0">{val("startOverride", 1)}</w:lvlOverride>'
    numbering = f'<w:abstractNum w:abstractNumId="9">{rules}</w:abstractNum>' + "".join(
        f'<w:num w:numId="{n}">{val("abstractNumId", 9)}{more}</w:num>'
        for n, more in ((1, ""), (2, restart))
    )
    items = [*((1, n) for n in (0, 1, 1, 2, 2, 3, 0, 1)), (2, 0)]
    body = "".join(
        p("x", look=f"<w:numPr>{val('ilvl', depth)}{val('numId', num)}</w:numPr>")
        for num, depth in items
    )
    annex = f"<w:pPr><w:numPr>{val('numId', 2)}</w:numPr>{val('outlineLvl', 1)}</w:pPr>"
    body += p("y", look=val("pStyle", "Annex"))
    text = text_of(body, numbering=numbering, styles=style("Annex", more=annex))
    labels = ("1.", "1.1", "1.2", "(i)", "(ii)", "      •", "2.", "2.1", "1.")
    assert text.split("\n") == [*(f"{label} x" for label in labels), "## 2. y"]


def test_notes_are_tied_to_their_marks_and_comments_to_their_words():
    def mark(key, look=RAISE, kind="footnote"):
        return f'<w:r><w:rPr>{look}</w:rPr><w:{kind}Reference w:id="{key}"/></w:r>'

    body = p(
        *("450", mark(7), mark(8, "<w:vanish/>"), " and ", '<w:commentRangeStart w:id="0"/>'),
        *("72", '<w:commentRangeEnd w:id="0"/>', mark(3), mark(3, kind="endnote")),
    )
    link = f'<w:hyperlink r:id="hyperlink">{r("Count")}</w:hyperlink>'
    notes = {3: p(link), 7: p(r("Net", STRIKE)), 8: p("Draft")}
    passages, _ = read(
        document(
            body,
            footnotes="".join(f'<w:footnote w:id="{n}">{t}</w:footnote>' for n, t in notes.items()),
            endnotes=f'<w:endnote w:id="3">{p("Last")}</w:endnote>',
            comments=f'<w:comment w:id="0" w:author="Legal">{p("Sure?")}</w:comment>',
        )
    )
    assert passages == {
        "paragraph 1": "450[^1] and 72[^2][^i]",
        "footnotes": "[^2]: Count <https://example.org/note>\n[^1]: ~~Net~~",
        "endnotes": "[^i]: Last",
        "comments": 'Comment by Legal on "72": Sure?',
    }


def test_tables_with_merged_headers_deleted_rows_and_tables_inside():
    head = "<w:tblHeader/>"
    body = tbl(
        tr(tc("Crop", val("vMerge", "restart")), tc("Spring", val("gridSpan", 2)), look=head),
        tr(tc("", "<w:vMerge/>"), "Planned", "Picked", look=head),
        tr("Peas", "1", "2", look="<w:del/>"),
        tr("Beans", tc(p("12") + p("500")), tc(tbl(tr("early", "3"), tr("late", "4")))),
    )
    assert text_of(body).split("\n") == [
        "Crop | Spring Planned | Spring Picked",
        "Crop: Beans | Spring Planned: 12; 500 | Spring Picked: [early | 3] [late | 4]",
    ]


def graphic(kind, content):
    data = f'<a:graphicData uri="{OPEN}/drawingml/2006/{kind}">{content}</a:graphicData>'
    return f"<w:drawing><wp:anchor><a:graphic>{data}</a:graphic></wp:anchor></w:drawing>"


def test_a_text_box_is_read_once_and_splits_no_sentence():
    box = f"<w:txbxContent>{p('Aside')}</w:txbxContent>"
    both = f"<mc:Choice>{graphic('wordprocessingShape', box)}</mc:Choice>"
    both += f"<mc:Fallback><w:pict>{box}</w:pict></mc:Fallback>"
    anchor = f"<w:r><mc:AlternateContent>{both}</mc:AlternateContent></w:r>"
    assert text_of(p("Pay 1", anchor, "00")) == "Pay 100\nAside"


def test_smartart_is_an_outline():
    points = '<dgm:pt modelId="0" type="doc"/>' + "".join(
        f'<dgm:pt modelId="{name}"><dgm:t><a:p><a:r><a:t>{name}</a:t></a:r></a:p></dgm:t></dgm:pt>'
        for name in ("Sales", "Board", "Works")
    )
    links = "".join(
        f'<dgm:cxn srcId="{above}" destId="{below}" srcOrd="{order}"/>'
        for above, below, order in (("Board", "Sales", 1), ("Board", "Works", 0), (0, "Board", 0))
    )
    drawing = graphic("diagram", '<dgm:relIds r:dm="diagramData"/>')
    data = f"<dgm:ptLst>{points}</dgm:ptLst><dgm:cxnLst>{links}</dgm:cxnLst>"
    assert text_of(p(f"<w:r>{drawing}</w:r>"), diagramData=data) == "• Board\n  • Works\n  • Sales"


def test_embedded_parts_are_named_as_not_read():
    sheet = '<w:r><w:object><o:OLEObject ProgID="Excel.Sheet.12"/></w:object></w:r>'
    passages, warnings = read(document(p(sheet) + '<w:altChunk r:id="x"/>'))
    assert "[embedded object (Excel.Sheet.12), not read]" in passages["paragraphs 1-2"]
    assert len(warnings) == 2


def test_only_headers_and_footers_that_are_shown_are_read():
    made = docx.Document()
    made.add_heading("Offer")
    made.sections[0].footer.paragraphs[0].text = "Valid until May"
    made.sections[0].first_page_footer.paragraphs[0].text = "Valid until March"
    assert read(saved(made))[0] == {
        'from section "Offer", paragraph 1': "# Offer",
        "footer": "Valid until May",
    }


def test_strict_files_read_as_others_do():
    members = unpacked(document(p(f'<w:hyperlink r:id="hyperlink">{r("a", STRIKE)}</w:hyperlink>')))
    for family in ("wordprocessingml", "officeDocument"):
        usual, strict = f"{OPEN}/{family}/2006/", f"http://purl.oclc.org/ooxml/{family}/"
        members = {
            n: member.replace(usual.encode(), strict.encode()) for n, member in members.items()
        }
    assert read(packed(members))[0] == {"paragraph 1": f"~~a <{LINK}>~~"}


def test_merged_cells_cannot_multiply_text_without_end():
    content = "x"
    for _ in range(8):
        content = tbl(tr(tc(content, val("gridSpan", 60)), "y"))
    with pytest.raises(UnreadableError, match="20,000,000 characters"):
        read(document(content))


def test_too_much_xml_is_refused_before_it_is_parsed(monkeypatch):
    monkeypatch.setattr(parts, "MAX_TAGS", 100)
    with pytest.raises(UnreadableError, match="100 XML tags"):
        read(document("<w:p/>" * 100))


@pytest.fixture
def illustrated():
    made = docx.Document()
    made.add_picture(blank_picture(900, 900), Cm(2))._inline.docPr.set("descr", "Logo")
    scan = made.add_picture(blank_picture(800, 600), Cm(15))
    fill = scan._inline.graphic.graphicData.pic.blipFill
    fill.append(fill.makeelement(parts.qualified("a:srcRect"), r="25000"))
    made.add_picture(blank_picture(700, 600), Cm(15))
    made.add_picture(blank_picture(600, 600), Cm(15))._inline.docPr.set("descr", "A 1; B 2")
    return saved(made)


def test_large_pictures_are_read_by_ocr_as_cropped_and_up_to_a_limit(illustrated, monkeypatch):
    monkeypatch.setattr(graphics, "MAX_OCR_PICTURES", 1)
    monkeypatch.setattr(ocr.Scans, "admits", lambda self, number: True)
    monkeypatch.setattr(ocr.Scans, "lines", lambda self, n, image, known: [str(image.size)])
    assert read(illustrated) == (
        {
            "paragraphs 1-4": "[picture 1: Logo]\n[picture 2]\n[picture 3]\n[picture 4: A 1; B 2]",
            "picture 2 (OCR)": "(600, 600)",
        },
        ["only 1 of its large pictures were read by OCR, the limit"],
    )


def test_one_warning_says_that_ocr_is_missing(illustrated, monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    (warning,) = read(illustrated)[1]
    assert "(pictures: 2-3): OCR is not installed" in warning

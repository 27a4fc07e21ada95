import pytest

from gavel.agents.documents.passages import read

HIDDEN = ("its hidden text was left out",)


def reading(page):
    return read("a.html", page.encode())


def text_of(page):
    found = reading(page)
    assert not found.problem
    return "\n".join(text for _, text in found.passages)


def test_a_page_gives_what_a_browser_shows():
    page = """<script>no()</script><h1>Offer</h1><p>10<sup>3</sup> b<b>ol</b>ts, <s>9</s> 7 &euro;
    <p hidden>no</p><table><tr><th>City<th>Item<th>EUR<tr><td rowspan=2>Köln<td>tea<td>3
    <tr><td><td>4</table><pre>a\n  <s>b</s></pre></body></html>Late"""
    assert text_of(page).split("\n") == [
        "# Offer",
        "10³ bolts, ~~9~~ 7 €",
        "City | Item | EUR",
        "City: Köln | Item: tea | EUR: 3",
        "City: Köln | EUR: 4",
        "a",
        "  ~~b~~",
        "Late",
    ]


def test_a_declared_charset_is_used():
    page = '<meta charset="iso-8859-2"><p>Łódź'.encode("iso-8859-2")
    assert read("a.html", page).passages[0].text == "Łódź"


X = "text-decoration:line-through"


@pytest.mark.parametrize(
    ("sheet", "is_struck"),
    [
        (f".was{{{X}}}", True),
        (f"#p > span.was, a:unknown {{{X}}}", True),
        ("div .was{TEXT-DECORATION-LINE: underline Line-Through}", True),
        (f"[class~=was]:first-child{{{X}}}", True),
        (f"ul .was{{{X}}}", False),
        (f".was{{{X}}} .was{{text-decoration:none}}", False),
        (f"#p .was{{{X}}} .was{{text-decoration:none}}", True),
        (f"#p .was{{text-decoration:none}} .was{{{X}!important}}", True),
        (f".was:hover{{{X}}}", False),
        (f"/* .was{{{X}}} */", False),
        (f"@media print{{.was{{{X}}}}}", False),
        (f"@media not print{{.was{{{X}}}}}", True),
        (f"@media only screen and (max-width:600px){{.was{{{X}}}}}", False),
        (f"@media print, (min-width: 40em){{.was{{{X}}}}}", True),
        (f"span{{{X}}} @layer base{{#p .was{{text-decoration:none}}}}", True),
        (f"#p{{color:red; .was{{@media (width >= 48rem){{{X}}}}}}}", True),
        (f"</style><style media=print>.was{{{X}}}", False),
        (f"<!-- .was{{{X}}} -->", True),
    ],
)
def test_the_cascade_decides_what_is_struck(sheet, is_struck):
    page = f"<style>{sheet}</style><div><p id=p><span class=was>24 <b>euros</b></span> 19"
    assert text_of(page) == ("~~24 euros~~ 19" if is_struck else "24 euros 19")


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<del><p>One<p>Two <s>more</s></del>", "~~One~~\n~~Two more~~"),
        ('<s style="text-decoration:none">stands</s>', "stands"),
        ('450<span style="vertical-align:super">1</span> H<sub>2</sub>O', "450¹ H₂O"),
        ('$19<span style="position:relative;top:-.5em;font-size:60%">99</span>', "$19⁹⁹"),
        ('4<span style="vertical-align:top">5</span>', "45"),
        ('450<sup><a href="#n">1</a></sup> 2<sup>n<sup>2</sup></sup>', "450¹ 2^(n²)"),
        ('<p style="display:flex"><span>24</span><span>19</span>', "24 19"),
        (
            '<span style="float:left">T</span>he <span style="margin-left:4px">end</span>.',
            "The end.",
        ),
        ('<style>b::before{content:"€"}</style><b>5</b>', "€5"),
        ("<ruby>東京<rp>(</rp><rt>とうきょう</rt><rp>)</rp></ruby>へ", "東京(とうきょう)へ"),
        (
            "<ol start=4><li><p>a<ol type=i><li>b<li value=9>c</ol><li hidden><li>d</ol>",
            "4. a\ni. b\nix. c\n5. d",
        ),
        ("<ol reversed><li>a<ul><li>b</ul><li>c</ol>", "2. a\nb\n1. c"),
        (
            '<img alt="Sales fell"><img alt=""><img src=x>in May',
            "[picture: Sales fell] [picture] in May",
        ),
        ('450<span><a href="#n">1</a></span>, part <a href="#p">2</a>', "450¹, part 2"),
        ("<p><![CDATA[1 < 2]]></p>", "1 < 2"),
        ('5 <font face="Symbol, serif">m</font>g <i style="font-family:Wingdings">ü</i>', "5 μg ✓"),
        ("<table><tr><td>Tea<td>12<br>500</table>", "Tea | 12; 500"),
        ('<i style="color:#FFF">1</i>300', "[hidden by its colour: 1]300"),
        ('<p style="color:white;background:url(a.png)">Shown', "Shown"),
        ('<div style="position:relative"><img alt=""><p style="color:white">Shown', "Shown"),
        ("<body bgcolor=navy><font color=white>Shown", "Shown"),
        ("<title/><script src=a />Shown", "Shown"),
        ("<input type=checkbox checked>Tea<input type=radio>Rum", "☒ Tea ☐ Rum"),
        ("Age<input value=7><input type=hidden value=k><input type=password value=k>", "Age [7]"),
        ("<select><option>A<option selected>B</select><textarea>C</textarea>", "[B] [C]"),
        ("<details><summary>Fee?</summary>4 euros</details>", "Fee?\n4 euros"),
        ("<a href=#b>Tab</a><p>A<p id=b hidden>B", "Tab\nA\n[hidden until opened] B"),
        ('<p style="font-size:0"><span style="font-size:14px">Shown</span> </p>', "Shown"),
    ],
)
def test_typography_and_fields(page, text):
    assert text_of(page) == text
    assert reading(page).warnings == ()


@pytest.mark.parametrize(
    "style",
    [
        "display:none",
        "visibility:hidden",
        "opacity:0",
        "font-size:0px",
        "max-height:0;overflow:hidden",
        "position:absolute;left:-9999px",
        "position:absolute;clip:rect(0,0,0,0)",
    ],
)
def test_hidden_text_is_left_out_with_one_warning(style):
    page = f'<style>i{{{style}}}</style><p>It is <i>1</i>300 <u style="{style}"><b>no</b></u>'
    assert (text_of(page), reading(page).warnings) == ("It is 300", HIDDEN)


def test_links_give_their_addresses_without_clutter():
    page = """<nav><a href="https://example.org/">Home</a></nav>
    <p>Use <a href="https://example.org/f?id=2&utm_source=x">the form </a>now, <a href=#top>up</a>
    <p><a href="https://example.org/a">example.org/a</a> <a href="javascript:go()">Go</a>
    <p><a href=a>A</a> <a href=b>B</a> <a href=c>C</a> <a href=d>D</a>
    <p><a href="terms.pdf">Our rules</a>"""
    assert text_of(page).split("\n") == [
        "Home",
        "Use the form <https://example.org/f?id=2> now, up",
        "example.org/a Go",
        "A B C D",
        "Our rules <terms.pdf>",
    ]


HALF = "<mfrac><mn>3</mn><mn>4</mn></mfrac>"


@pytest.mark.parametrize(
    ("page", "text"),
    [
        (f"<math><mn>2</mn>{HALF}<mo>+</mo><msqrt><mn>50</mn></msqrt></math>", "2 3/4+√50"),
        ("<math><msup><mn>10</mn><mn>6</mn></msup><mspace/><mi>x</mi></math>", "10^6 x"),
        (
            f"<span class=katex><span class=katex-mathml><math><semantics>{HALF}<annotation>"
            "\\frac34</annotation></semantics></math></span><span>43</span></span>",
            "3/4",
        ),
        ('<span class=MathJax>106</span><script type="math/tex">10^6</script>', "10^6"),
        (f"<math><msup><mrow>{HALF}</mrow><mn>2</mn></msup><mn>5</mn></math>", "(3/4)^2 5"),
        ("<math><mn>0.</mn><mover><mn>3</mn><mo>¯</mo></mover></math>", "0.overline(3)"),
        ("<span class=katex>43</span>", "[formula]"),
    ],
)
def test_a_formula_is_read_once_with_its_structure(page, text):
    assert text_of(page) == text


def test_header_rows_are_joined_inside_a_layout_table():
    page = f"""<table><tr><td>Menu<td><h2>Fees</h2><table><caption>In euros</caption>
    <tfoot><tr><td>All<td>20<td>12</tfoot>
    <thead><tr><td rowspan=9>Pool<td colspan=2>Weekend<tr><td>Adult<td>Child</thead>
    <tr><th>Indoor<td hidden>1<td>11<td>7<tr style="{X}"><th>Outdoor<td>9<td>5</table></table>"""
    assert text_of(page).split("\n") == [
        "Menu",
        "# Fees",
        "In euros",
        "Pool | Weekend Adult | Weekend Child",
        "Pool: Indoor | Weekend Adult: 11 | Weekend Child: 7",
        "Pool: ~~Outdoor~~ | Weekend Adult: ~~9~~ | Weekend Child: ~~5~~",
        "Pool: All | Weekend Adult: 20 | Weekend Child: 12",
    ]


def test_what_is_not_read_is_named():
    warnings = reading("<link rel=stylesheet href=a.css><iframe src=b></iframe>Text").warnings
    assert ["style sheets" in warnings[0], "frames" in warnings[1]] == [True, True]


def test_a_small_page_cannot_take_long(monkeypatch):
    monkeypatch.setattr("gavel.agents.documents.html.css.MAX_MATCHING_STEPS", 10_000)
    found = reading(f"<style>a {'div ' * 20}{{{X}}}</style>{'<div>' * 200}Text")
    assert found.passages[0].text == "Text" and "too large to apply" in found.warnings[0]
    assert "nested" in reading("<div>" * 5000 + "lost").problem
    assert "nested" in reading("<div>" * 500 + "lost").problem
    spans = "<table><tr><td>a<td rowspan=0 colspan=1000>b" + "<tr>" * 5000
    assert "20,000,000 characters" in reading(spans).problem

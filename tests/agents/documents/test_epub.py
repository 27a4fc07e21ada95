import io
import zipfile

from gavel.agents.documents.passages import read

CHAPTER = """<?xml version="1.0"?><html xmlns="http://www.w3.org/1999/xhtml"><head><title/>
<link rel="stylesheet" href="../main.css"/></head><body><a id="top"/>{}</body></html>"""
FILES = {
    "META-INF/container.xml": '<container><rootfile full-path="OPS/book.opf"/></container>',
    "OPS/book.opf": """<package xmlns="http://www.idpf.org/2007/opf"><metadata>
        <title xmlns="http://purl.org/dc/elements/1.1/">Bread</title></metadata><manifest>
        <item id="a" href="text/a.xhtml" media-type="application/xhtml+xml"/>
        <item id="z" href="text/../text/z%20z.xhtml" media-type="application/xhtml+xml"/>
        <item id="toc" href="toc.ncx" media-type="application/x-dtbncx+xml"/></manifest>
        <spine><itemref idref="z"/><itemref idref="a"/></spine></package>""",
    "OPS/toc.ncx": """<ncx><navPoint><navLabel><text>Mixing</text></navLabel>
        <content src="text/z%20z.xhtml#top"/></navPoint></ncx>""",
    "OPS/main.css": '@import url("more.css"); .up { vertical-align: super }',
    "OPS/more.css": ".was { text-decoration: line-through }",
    "OPS/text/a.xhtml": CHAPTER.format('<h1>Baking</h1><p>At 230<span class="up">1</span></p>'),
    "OPS/text/z z.xhtml": CHAPTER.format(
        '<p><i class="was"/>Rest <i class="was">30</i> 40, <a href="a.xhtml">then bake</a></p>'
    ),
}


def book(**changes):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in (FILES | changes).items():
            if text is not None:
                archive.writestr(name, text)
    return read("a.epub", content.getvalue())


def locking(path):
    return {"META-INF/encryption.xml": f'<encryption><CipherReference URI="{path}"/></encryption>'}


def test_chapters_come_in_the_spines_order_with_the_books_styles():
    assert book().warnings == ()
    assert book().passages == [
        ("title page", "Title: Bread"),
        ('part 1, chapter "Mixing", paragraph 1', "Rest ~~30~~ 40, then bake"),
        ('part 2, chapter "Baking", paragraphs 1-2', "# Baking\nAt 230¹"),
    ]


def test_a_missing_chapter_is_named():
    found = book(**{"OPS/text/a.xhtml": None})
    assert len(found.passages) == 2 and "OPS/text/a.xhtml" in found.warnings[0]
    assert "no list of chapters" in book(**{"OPS/book.opf": None}).problem


def test_drm_is_refused_but_a_scrambled_font_is_not():
    assert "DRM" in book(**locking("OPS/text/z%20z.xhtml")).problem
    assert book(**locking("OPS/font.otf")) == book()

import io

import pytest
from PIL import Image

from gavel.agents.checks.pictures import defect_of


def saved(kind, image=None):
    (image or Image.linear_gradient("L")).save(content := io.BytesIO(), kind)
    return content.getvalue()


def svg(inside, before=""):
    spaces = 'xmlns="http://www.w3.org/2000/svg" xmlns:x="http://www.w3.org/1999/xlink"'
    return f'{before}<svg {spaces}><path d="M0 0h9v9"/>{inside}</svg>'.encode()


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".svg"])
def test_what_matplotlib_draws_passes(suffix):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(2, 2))
    figure.add_subplot().imshow([[1, 2]])
    figure.savefig(content := io.BytesIO(), format=suffix[1:])
    assert defect_of(suffix, content.getvalue()) == ""


@pytest.mark.parametrize(
    ("suffix", "content", "said"),
    [
        (".png", b"A chart of sales.", "no PNG"),
        (".png", saved("PNG")[:-60], "cut short"),
        (".png", saved("JPEG"), "a JPEG picture"),
        (".png", saved("PNG", Image.new("RGBA", (9, 9))), "blank"),
        (".svg", b"<html/>", "no SVG"),
        (".svg", svg("<g>"), "no SVG"),
        (".svg", b'<svg xmlns="http://www.w3.org/2000/svg"/>', "blank"),
        (".svg", svg("<script>go()</script>"), "<script>"),
        (".svg", svg('<g onload="go()"/>'), "onload"),
        (".svg", svg("<foreignObject/>"), "<foreignobject>"),
        (".svg", svg('<a x:href="javascript:go()"/>'), "href"),
        (".svg", svg('<a><set attributeName="x:href" to="javascript:go()"/></a>'), "attributename"),
        (".svg", svg('<image href="https://example.org/a.png"/>'), "href"),
        (".svg", svg("&s;", '<!DOCTYPE svg [<!ENTITY s "&#60;script/>">]>'), "<!ENTITY"),
        (".svg", svg("", '<?xml-stylesheet type="text/xsl" href="#a"?>'), "xml-stylesheet"),
        (".svg", svg("").decode().encode("utf-16"), "UTF-8"),
    ],
)
def test_a_defect_is_named(suffix, content, said):
    assert said in defect_of(suffix, content)

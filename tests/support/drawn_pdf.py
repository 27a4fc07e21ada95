"""PDFs drawn operator by operator, with full control of where each character and line lies."""

import io
import zlib

_FONTS = {"F": "Helvetica", "B": "Helvetica-Bold", "C": "Courier", "S": "Symbol"}


def text(x, y, words, size=10, font="F", before=""):
    return f"q BT {before} /{font} {size} Tf {x} {y} Td <{words.encode('cp1252').hex()}> Tj ET Q\n"


def line(x0, y0, x1, y1):
    return f"{x0} {y0} m {x1} {y1} l S\n"


def table(rows, edges, top=700, *, step=16, rules="", right=()):
    """`rules` may hold "-" and "|". Columns in `right` hold figures, and are set to the right."""
    drawn, bottom = [], top - step * len(rows)
    for n, row in enumerate(rows):
        for column, cell in enumerate(row):
            width = sum(2.78 if sign in ".," else 5.56 for sign in cell)
            x = edges[column + 1] - 4 - width if column in right else edges[column] + 4
            drawn.append(text(round(x, 2), top - step * (n + 1) + 4, cell) if cell else "")
    if "-" in rules:
        drawn += [line(edges[0], y, edges[-1], y) for y in range(top, bottom - 1, -step)]
    if "|" in rules:
        drawn += [line(x, top, x, bottom) for x in edges]
        drawn += [line(edges[0], y, edges[-1], y) for y in (top, top - step, bottom)]
    return "".join(drawn)


def drawn_pdf(pages, *, entries="", catalog="", glyphs=(), picture=None, form=""):
    """A page for each content stream, with `entries` in its dictionary.

    Font U maps the letters from A onwards to `glyphs`.
    `/P Do` draws `picture`, and `/X Do` draws `form`.
    """
    mapped = "".join(
        f"<{n:02x}> <{g.encode('utf-16-be').hex()}>\n" for n, g in enumerate(glyphs, 65)
    )
    fonts = "".join(
        f"/{key} << /Subtype /Type1 /BaseFont /{name} {_encoding(name)} >>"
        for key, name in _FONTS.items()
    )
    fonts += "/U << /Subtype /Type1 /BaseFont /Courier /ToUnicode 4 0 R >>"
    width, height = picture.size if picture else (1, 1)
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {catalog} >>".encode(),
        None,
        f"<< /Font << {fonts} >> /XObject << /P 5 0 R /X 6 0 R >> >>".encode(),
        _stream(f"begincmap {len(glyphs)} beginbfchar\n{mapped}endbfchar endcmap".encode()),
        _stream(
            picture.convert("L").tobytes() if picture else b"\xff",
            f"/Subtype /Image /Width {width} /Height {height} "
            "/ColorSpace /DeviceGray /BitsPerComponent 8",
        ),
        _stream(form.encode(), "/Subtype /Form /BBox [0 0 612 792] /Resources 3 0 R"),
    ]
    for page in pages:
        own = f"/MediaBox [0 0 612 792] /Resources 3 0 R /Contents {len(objects) + 2} 0 R {entries}"
        objects += [f"<< /Type /Page /Parent 2 0 R {own} >>".encode(), _stream(page.encode())]
    kids = [f"{n} 0 R" for n in range(7, len(objects), 2)]
    objects[1] = f"<< /Type /Pages /Kids [{' '.join(kids)}] /Count {len(kids)} >>".encode()
    file, places = io.BytesIO(), [b"0000000000 65535 f \n"]
    file.write(b"%PDF-1.7\n")
    for number, content in enumerate(objects, 1):
        places.append(b"%010d 00000 n \n" % file.tell())
        file.write(b"%d 0 obj\n%s\nendobj\n" % (number, content))
    end = b"xref\n0 %d\n%strailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n"
    return file.getvalue() + end % (len(places), b"".join(places), len(places), file.tell())


def _encoding(font):
    return "" if font == "Symbol" else "/Encoding /WinAnsiEncoding"


def _stream(content, entries=""):
    packed = zlib.compress(content)
    head = f"<< {entries} /Filter /FlateDecode /Length {len(packed)} >>".encode()
    return head + b"\nstream\n" + packed + b"\nendstream"

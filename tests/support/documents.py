"""Sample PDF, Word and Excel files, as bytes."""

import io
import textwrap

SCANNED = object()
"""In place of a page's text: a page that is only a picture."""

_PICTURE = b"q 612 0 0 792 0 0 cm BI /W 2 /H 2 /BPC 8 /CS /G /F /AHx ID 00FFFF00> EI Q"


def pdf(*pages, encrypted=False):
    """A page for each text, which may hold line breaks and any character of Windows-1252."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>".encode(),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    for page in pages:
        stream = _PICTURE if page is SCANNED else _typeset(page)
        objects.append(
            b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents %d 0 R "
            b"/Resources << /Font << /F1 3 0 R >> >> >>" % (len(objects) + 2)
        )
        objects.append(b"<< /Length %d >>\nstream\n%s\nendstream" % (len(stream), stream))
    body, table = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    lock = b"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <%s> /U <%s> >> /ID [<01> <01>]"
    trailer = b"/Size %d /Root 1 0 R " % (len(objects) + 1)
    trailer += lock % (b"ab" * 32, b"cd" * 32) if encrypted else b""
    end = b"xref\n0 %d\n%strailer\n<< %s >>\nstartxref\n%d\n%%%%EOF\n"
    return body + end % (len(objects) + 1, table, trailer, len(body))


def _typeset(text):
    wrapper = textwrap.TextWrapper(100, break_on_hyphens=False)
    lines = [line for paragraph in text.split("\n") for line in wrapper.wrap(paragraph) or [""]]
    shown = " ".join(f"<{line.encode('cp1252').hex()}> Tj T*" for line in lines)
    return f"BT /F1 10 Tf 12 TL 50 750 Td {shown} ET".encode()


def word(*blocks):
    """A string is a paragraph, or a heading if it begins with "# ". A list of rows is a table."""
    import docx

    document = docx.Document()
    for block in blocks:
        if not isinstance(block, str):
            table = document.add_table(0, len(block[0]))
            for row in block:
                for cell, value in zip(table.add_row().cells, row, strict=True):
                    cell.text = str(value)
        elif block.startswith("# "):
            document.add_heading(block[2:])
        else:
            document.add_paragraph(block)
    return saved(document)


def excel(**sheets):
    """A sheet for each keyword, from a list of rows."""
    import openpyxl

    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book)


def saved(document):
    content = io.BytesIO()
    document.save(content)
    return content.getvalue()

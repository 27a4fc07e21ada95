"""What could run in a page or a CSV file that was not rendered from Markdown."""

import csv
import io
import re
from collections.abc import Sequence

from gavel.protocols.errors import InputError

_ACTIVE_TAG = re.compile(r"<((?:\w+:)?script|i?frame|object|embed|applet)\b", re.IGNORECASE)
_ACTIVE_ADDRESS = re.compile(r"(?:^|[;=])(?:javascript:|vbscript:|data:text/html)")
# A sign alone, or in front of a number, starts no formula.
_FORMULA = re.compile(
    r"(?!\s*[-+]?[$€£¥]?(?:\d[\d.,]*|\.\d+)?(?:[eE][-+]?\d+| ?[%€])?\s*$)(?:\s*[-=+@]|[\t\r])"
)


def script_in(page: str) -> str | None:
    """The first thing in it that could run."""
    import lxml.html

    if tag := _ACTIVE_TAG.search(page):
        return f"<{tag[1]}>"
    # The parser stops at the end of the page, where a browser goes on.
    endless = re.sub(r"(?i)</(?:html|body)", "</p", page).encode()
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    for element in lxml.html.document_fromstring(b"<p>" + endless, parser).iter("*"):
        for name, value in element.items():
            if name.startswith("on") or _ACTIVE_ADDRESS.search(
                re.sub(r"[\0- ]", "", value.lower())
            ):
                return f"{name}={value[:40]!r}"
    return None


def without_formulas(text: str) -> str:
    """A CSV file's text, unchanged if no cell would be calculated."""
    header = text.partition("\n")[0]
    separator = max(",;\t", key=lambda sign: (header.count(sign), text.count(sign)))
    mark = "\ufeff" * text.startswith("\ufeff")
    try:
        rows = list(csv.reader(io.StringIO(text[len(mark) :], newline=""), delimiter=separator))
    except csv.Error as error:
        raise InputError(f"It is not CSV: {error}.") from None
    is_live = any(_FORMULA.match(cell) for row in rows for cell in row)
    return mark + inert_csv(rows, separator) if is_live else text


def inert_csv(rows: Sequence[Sequence[str]], separator: str) -> str:
    inert = ([f"'{cell}" if _FORMULA.match(cell) else cell for cell in row] for row in rows)
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(inert)
    return text.getvalue()

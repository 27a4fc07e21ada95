"""Tables as text in which every cell stands beside its column's name."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, repeat, takewhile, zip_longest

from gavel.agents.documents.cutting import PASSAGE_CHARS, Line, Passage, cut, span
from gavel.agents.documents.headers import (
    Header,
    Row,
    bare,
    could_be_values,
    find_header,
    is_form,
    is_word,
    stands_out,
)

_REPEATED_CHARS = 400
_NAME_CHARS = 100


def labelled(names: Sequence[str], cells: Sequence[str]) -> str:
    if not names:
        return " | ".join(cells)  # an empty cell keeps the others in their places
    pairs = zip(chain(names, repeat("")), cells, strict=False)
    return " | ".join(f"{n[:_NAME_CHARS]}: {c}" if n else c for n, c in pairs if c)


def table_lines(table: Sequence[Sequence[str]], *, header_rows: int = 0) -> list[Line]:
    """A table inside a document: a line for its header, and one for each other row.

    A merged cell's text stands in every position that it covers. `header_rows` is how many rows
    the file marks as header; with 0 they are inferred.
    """
    rows = without_doubled_columns(_with_banners(_tidy(Row(*row) for row in enumerate(table))))
    marked = sum(row.number < header_rows for row in rows)
    # Two columns are as often a form, with its names down the side, as a table with a header.
    is_narrow = not marked and all(len(row.cells) <= 2 for row in rows)
    head, body = _lines(rows, Header(0, ()) if is_narrow else find_header(rows, marked))
    return [Line(text) for _, text in head + body]


def table_passages(sheet: Iterable[Row], where: str = "") -> Iterator[Passage]:
    """Each passage repeats its table's title and header."""
    for rows in _tables(_tidy(sheet)):
        top, body = _lines(rows, Header(0, ()) if is_form(rows) else find_header(rows))
        head = "\n".join(text for _, text in top)
        if len(head) > _REPEATED_CHARS or not body:
            head, body = "", top + body
        for group in _groups(body, PASSAGE_CHARS - len(head)):
            place = where + span("row", group[0][0], group[-1][0])
            for piece in cut([Line(text) for _, text in group]):
                yield Passage(place, f"{head}\n{piece.text}".lstrip("\n"))
            if not top:
                # It may be a header after all, one of sizes or week numbers.
                head = f"(row {rows[0].number}: {body[0][1][:_REPEATED_CHARS]})"


def without_doubled_columns(rows: list[Row]) -> list[Row]:
    """A column that is merged with its neighbour in every row only makes that one wider."""
    grid = [row.cells for row in rows if not row.is_banner]
    doubled = set(range(1, max(map(len, grid), default=0))) if len(grid) > 1 else set()
    named: set[int] = set()
    for cells in takewhile(lambda _: doubled, grid):
        for n in range(1, len(cells) + 1):
            if n in doubled and [cells[n - 1]] != (list(cells[n : n + 1]) or [""]):
                doubled.remove(n)
            elif n in doubled and n not in named and cells[n - 1] and is_word(cells[n - 1]):
                named.add(n)
    if not (doubled := doubled & named):
        return rows
    return [
        row._replace(cells=[cell for n, cell in enumerate(row.cells) if n not in doubled])
        for row in rows
    ]


def _tidy(table: Iterable[Row]) -> list[Row]:
    """Without empty rows, empty cells at a row's end, and empty columns on the left."""
    rows = []
    for number, raw, is_banner in table:
        cells = [" ".join(cell.split()) for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(number, cells[-1:] if is_banner else cells, is_banner))
    return _flush_left(rows)


def _flush_left(rows: list[Row]) -> list[Row]:
    grid = [row.cells for row in rows if not row.is_banner]
    margin = 0
    while grid and not any(cells[margin] for cells in grid):
        margin += 1
    if not margin:
        return rows
    return [row if row.is_banner else Row(row.number, row.cells[margin:]) for row in rows]


def _with_banners(rows: Sequence[Row]) -> list[Row]:
    """One text in every cell is one cell across the table: a title, a subheading or a footnote."""
    width = max((len(row.cells) for row in rows), default=0)
    marked, is_top = [], True
    for row in rows:
        is_one = len(set(row.cells)) == 1 and len(row.cells) > 1
        # Further down, two cells may well agree, and so may a row of figures.
        is_wide = len(row.cells) == width > 2 and any(map(str.isalpha, row.cells[0]))
        marked.append(
            Row(row.number, row.cells[:1], True) if is_one and (is_top or is_wide) else row
        )
        is_top = is_top and len(set(row.cells)) == 1
    return marked


def _tables(rows: Sequence[Row]) -> list[list[Row]]:
    """After an empty row, a row of names above rows with figures begins another table."""
    blocks: list[list[Row]] = []
    for row in rows:
        if not blocks or row.number > blocks[-1][-1].number + 1:
            blocks.append([])
        blocks[-1].append(row)
    tables: list[list[Row]] = [[]]
    titles: list[Row] = []
    for block in blocks:
        if all(len(row.cells) == 1 for row in block):
            titles += [row._replace(is_banner=True) for row in block]
            continue
        # An empty row may only part groups of rows, and "absent" may stand among figures.
        goes_on = not titles and tables[-1] and len(tables[-1][-1].cells) == len(block[0].cells)
        if tables[-1] and _has_own_header(block) and not (goes_on and could_be_values(block, 0)):
            tables.append([])
        tables[-1] += titles + block
        titles = []
    tables[-1] += titles
    return [_flush_left(table) for table in tables if table]


def _has_own_header(block: list[Row]) -> bool:
    if len(block) < 2:
        return False
    header = find_header(block := _flush_left(block))
    return bool(header.levels) and stands_out(block, header.end - 1)


def _lines(
    rows: Sequence[Row], header: Header
) -> tuple[list[tuple[int, str]], list[tuple[int, str]]]:
    """The titles with the header, and the body, as text beside the number of its row."""
    head = [(row.number, " | ".join(filter(None, row.cells))) for row in rows[: header.start]]
    columns = [
        [part for part, _ in groupby(filter(None, column))]
        for column in zip_longest(*header.levels)
    ]
    body, names = rows[header.end :], []
    if columns:
        head.append((rows[header.start].number, " | ".join(map(" ".join, columns))))
        names = _names(columns, body)
    repeated = [row.cells for row in rows[header.start : header.end]]  # as on each printed page
    return head, [
        (row.number, labelled(() if row.is_banner or row.cells in repeated else names, row.cells))
        for row in body
    ]


def _names(columns: Sequence[Sequence[str]], body: Sequence[Row]) -> list[str]:
    """No two columns may read alike, so equal names are numbered, and so are missing ones."""
    names = [_name(parts) for parts in columns]
    names += [""] * (max((len(row.cells) for row in body), default=0) - len(names))
    unnamed = {n for row in body for n, cell in enumerate(row.cells) if cell and not names[n]}
    if len(unnamed := unnamed - {0}) > 1:
        names = [f"column {n + 1}" if n in unnamed else name for n, name in enumerate(names)]
    seen = Counter[str]()
    for n, name in enumerate(names):
        seen[name] += 1
        if name and seen[name] > 1:
            number = f" ({seen[name]})"
            names[n] = name[: _NAME_CHARS - len(number)] + number
    return names


def _name(parts: Sequence[str]) -> str:
    words = [bare(part) for part in parts]
    if len(" ".join(words)) > _NAME_CHARS:
        words = [part[: _NAME_CHARS // len(words) - 1] for part in words]
    return " ".join(words).strip().removesuffix(":")


def _groups(rows: Sequence[tuple[int, str]], chars: int) -> Iterator[list[tuple[int, str]]]:
    group: list[tuple[int, str]] = []
    size = 0
    for row in rows:
        if group and size + len(row[1]) > chars:
            yield group
            group, size = [], 0
        group.append(row)
        size += len(row[1]) + 1
    if group:
        yield group

"""Tables that are there to be computed on. They get an outline, and are never embedded."""

NOT_SEARCHED = "it is a large table or a database, so it was not searched; only code can use it"
OUTLINE = "outline"
"""The place of the one passage that such a table has."""
MAX_SEARCHED_BYTES = 2 * 2**20
MAX_SEARCHED_SHEET_BYTES = 5 * MAX_SEARCHED_BYTES
"""Of a workbook's XML, in which a cell takes about five times what it does in a CSV file."""

JSON_LINES = (".jsonl", ".ndjson")
TEXTS = (".csv", ".tsv", *JSON_LINES)
SQLITE, PARQUET = b"SQLite format 3\0", b"PAR1\x15"
_DATABASES = (".parquet", ".sqlite", ".sqlite3")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls")
TABLES = (*TEXTS, *_WORKBOOKS, *_DATABASES, ".db", ".db3")
_MAX_SMALL_BYTES = 100_000


def is_large(path: str, size_bytes: int) -> bool:
    """As far as that can be told without the content."""
    return size_bytes > MAX_SEARCHED_BYTES and path.lower().endswith((*TEXTS, *_DATABASES))


def is_outlined(path: str, size_bytes: int) -> bool:
    """Whether a task is told of it by its outline, and does not read it ahead."""
    if path.lower().endswith((*TEXTS, *_WORKBOOKS)):
        return size_bytes > _MAX_SMALL_BYTES
    return size_bytes > 0 and path.lower().endswith(TABLES)

"""What `read_file` gives for a table that is too large to read."""

from gavel.agents.documents.large_tables import NOT_SEARCHED, TEXTS, is_large, is_outlined
from gavel.agents.documents.passages import suffix_of
from gavel.agents.documents.text import UnreadableError
from gavel.agents.runtime.inputs import read_files
from gavel.agents.runtime.tables import outlines, rows_of
from gavel.agents.runtime.work import Work
from gavel.protocols.errors import InputError

_PAGE_ROWS = 20
_HOW = (
    "[This is too large to read: compute on it with code. For other rows give first_line and "
    "lines, which here count the rows under the header.]"
)


async def shown_table(work: Work, path: str, first_row: int, rows: int) -> str | None:
    """Its outline, and any rows that are asked for. None for any other file."""
    files = {path: (blob := work.workspace.files[path])}
    if blob.markdown or not is_outlined(path, blob.size):
        return None
    if not is_large(path, blob.size) and (
        suffix_of(path) in TEXTS or (await read_files(work, files))[path].problem != NOT_SEARCHED
    ):
        return None
    try:
        if first_row > 1:
            return await rows_of(work, path, first_row, rows if rows > 0 else _PAGE_ROWS)
        outline = (await outlines(work, files))[path]
        if outline.problem:
            raise UnreadableError(outline.problem)
        asked = [await rows_of(work, path, 1, rows)] if rows > 0 else []
    except UnreadableError as error:
        raise InputError(f"{path}: {error}.") from None
    return "\n\n".join((_HOW, outline.passages[0].text, *asked))

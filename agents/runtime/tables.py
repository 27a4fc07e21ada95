"""A task's larger tables, which are streamed from the store to a scratch file to be looked at."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile

from gavel.agents.documents.cutting import Passage
from gavel.agents.documents.large_tables import OUTLINE
from gavel.agents.documents.passages import Reading
from gavel.agents.documents.text import UnreadableError
from gavel.agents.imports import import_in_thread
from gavel.agents.runtime.work import Work
from gavel.protocols.errors import UnavailableError
from gavel.protocols.files import Blob

_MODULE = "gavel.agents.documents.large_tables.outline"


async def outlines(work: Work, files: Mapping[str, Blob]) -> dict[str, Reading]:
    """Each has one passage, or else a problem."""

    async def make(path: str) -> Reading:
        outline = (await import_in_thread(_MODULE)).outline
        try:
            text = await _on_disk(work, path, files[path], lambda file: outline(path, file))
        except UnreadableError as error:
            return Reading([], str(error))
        return Reading([Passage(OUTLINE, text)])

    library = await work.agent.resources.library()
    return await library.once(files, " outline", make, work.line.show, work.award.goal)


async def rows_of(work: Work, path: str, first: int, count: int) -> str:
    page, blob = (await import_in_thread(_MODULE)).page, work.workspace.files[path]
    return await _on_disk(work, path, blob, lambda file: page(path, file, first, count))


async def _on_disk(work: Work, path: str, blob: Blob, look: Callable[[Path], str]) -> str:
    resources = work.agent.resources
    try:
        resources.work.mkdir(parents=True, exist_ok=True, mode=0o700)
        with NamedTemporaryFile(prefix="table-", dir=resources.work) as file:
            async for piece in resources.files.read(work.award.goal, blob, path):
                await asyncio.to_thread(file.write, piece)
            file.flush()
            return await asyncio.to_thread(look, Path(file.name))
    except OSError as error:
        raise UnavailableError(f"Cannot write in {resources.work}: {error.strerror}.") from None

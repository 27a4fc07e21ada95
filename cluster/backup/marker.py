"""Keeps commands off a store that holds only part of a backup."""

from gavel.protocols import subjects
from gavel.protocols.errors import UnavailableError
from gavel.protocols.ports import Journal


async def check_whole(journal: Journal) -> None:
    if await journal.last(subjects.RESTORING):
        raise UnavailableError(
            "A restore into this store has not finished. "
            "If it was interrupted, run `gavel restore` again with the same file."
        )

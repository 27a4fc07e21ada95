"""`gavel read`."""

import asyncio
from pathlib import Path

from gavel.agents.documents.cutting import Passage
from gavel.agents.documents.large_tables import NOT_SEARCHED, OUTLINE
from gavel.agents.documents.large_tables.outline import outline
from gavel.agents.documents.passages import Reading, read_from_disk
from gavel.agents.documents.text import UnreadableError
from gavel.agents.redaction import Redactor
from gavel.cli.invocation import Invocation
from gavel.intake.inputs import gather
from gavel.intake.mistakes import expanded
from gavel.protocols.errors import InputError


async def command(call: Invocation) -> int:
    path = expanded(call.args.file)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name one file in it.")
    ((name, path),) = gather([str(path)], Path()).files.items()
    reading = await asyncio.to_thread(_read, name, path)
    if reading.problem:
        raise InputError(f"{name}: {reading.problem}.")
    hide = Redactor((), call.settings.environ).known
    passages = [{"place": hide(place), "text": hide(text)} for place, text in reading.passages]
    if reading.warnings:
        call.output.note(hide(reading.notes))
    warnings = list(map(hide, reading.warnings))
    call.output.report({"passages": passages, "warnings": warnings}, hide(reading.text))
    return 0


def _read(name: str, path: Path) -> Reading:
    if (reading := read_from_disk(name, path)).problem != NOT_SEARCHED:
        return reading
    try:
        return Reading([Passage(OUTLINE, outline(name, path))], "", ("this is only its outline",))
    except UnreadableError as error:
        return Reading([], str(error))

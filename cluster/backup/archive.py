"""A backup's file: a zip archive with each stream's records in msgpack, and last a manifest."""

import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO
from zipfile import BadZipFile, ZipFile

import msgpack

from gavel.cluster.nats.streams import LAYOUTS
from gavel.protocols import subjects
from gavel.protocols.codec import Wire
from gavel.protocols.errors import BadMessageError, InputError, NewerFormatError
from gavel.protocols.events import RECORD
from gavel.protocols.ports import Stored

FORMAT = 1
MANIFEST = "gavel-backup.json"
STATE, SUMMARIES, INBOX, EVENTS, STEPS, FILES = (
    f"GAVEL_{kind}" for kind in ("STATE", "SUMMARIES", "INBOX", "EVENTS", "STEPS", "FILES")
)
# A record is stored after those that it refers to, and a command leaves the inbox after its events
# are stored. So in this order, each stream's copy holds all that the earlier copies count on.
_ORDER = (STATE, "GAVEL_MEMORY", SUMMARIES, INBOX, EVENTS, STEPS, FILES)
STREAMS = {
    layout.name: layout
    for layout in sorted(LAYOUTS, key=lambda each: (*_ORDER, each.name).index(each.name))
    # A large body is copied as part of its record.
    if layout.name != "GAVEL_BODIES"
}
_TOKEN = "[A-Za-z0-9_-]{1,128}"
_TOKENS = rf"{_TOKEN}(\.{_TOKEN}){{0,7}}"
_FAULTS = (BadZipFile, zlib.error, msgpack.UnpackException, EOFError, OSError, RuntimeError)


class Manifest(Wire):
    format: int = FORMAT
    id: str
    at: float
    goals: tuple[str, ...]
    """The records of any other goal count for nothing: it was deleted during the backup."""


def goal_of(stream: str, stored: Stored) -> str | None:
    is_of_goals = stream in (SUMMARIES, INBOX, EVENTS, STEPS, FILES)
    return stored.subject.split(".")[3] if is_of_goals else None


def is_transient(stored: Stored) -> bool:
    """It is about the processes that run now, or the restore writes it anew."""
    marks = subjects.asking(subjects.ANY).removesuffix(subjects.ANY)
    return stored.subject.startswith(
        (subjects.LEASE, subjects.SUPERVISOR_LEASE, subjects.USERS, marks)
    )


class Backup:
    def __init__(self, file: IO[bytes], name: str) -> None:
        """Reads all of it, so that a fault shows before anything is restored."""
        try:
            self._zip = ZipFile(file)
            written = json.loads(self._zip.read(MANIFEST))
            if written["format"] > FORMAT or set(self._zip.namelist()) - {MANIFEST, *STREAMS}:
                raise NewerFormatError
            self.manifest = Manifest.model_validate(written)
            self._goals = {None, *self.manifest.goals}
            for stream in STREAMS:
                self._check(stream)
        except NewerFormatError:
            raise InputError(
                f"{name} comes from a newer Gavel. Upgrade to restore it; nothing was changed."
            ) from None
        except (*_FAULTS, LookupError, TypeError, ValueError):
            raise InputError(
                f"{name} is cut short, damaged, or no file from `gavel backup`. "
                "Use another copy; nothing was changed."
            ) from None

    def _check(self, stream: str) -> None:
        pattern = (
            STREAMS[stream].subjects.replace(".", r"\.").replace("*", _TOKEN).replace(">", _TOKENS)
        )
        for subject, seq, body in self.records(stream):
            is_own = re.fullmatch(pattern, subject)
            if not (is_own and isinstance(seq, int) and isinstance(body, bytes)):
                raise ValueError(subject)
            # What was damaged in the store is restored as it was.
            with suppress(BadMessageError):
                if stream == EVENTS:
                    RECORD.decode(body)

    def records(self, stream: str) -> Iterator[Stored]:
        """With the sequences that they had. An older backup may lack a stream."""
        if stream in _ORDER or stream in self._zip.namelist():
            with self._zip.open(stream) as member:
                for fields in msgpack.Unpacker(member, max_buffer_size=0):
                    if goal_of(stream, stored := Stored(*fields)) in self._goals:
                        yield stored

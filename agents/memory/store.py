"""Long-term memory's records. They live in the journal, and every index is made from them."""

import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256

from gavel.agents.logs import log
from gavel.protocols import subjects
from gavel.protocols.codec import Codec, Wire
from gavel.protocols.config.memory import MemoryConfig
from gavel.protocols.errors import BadMessageError, FencedError, StorageFullError
from gavel.protocols.ports import Journal, Stored
from gavel.protocols.product import Finding

_MAX_GOALS = 20


class Record(Wire):
    id: str
    finding: Finding
    """Its source is marked `recalled`, with the date on which it was first read."""
    goals: tuple[str, ...]
    """The goals that verified it, the first and the latest few."""
    stored_at: float
    read_at: float = 0
    """When its source was read."""
    recalls: int = 0
    recalled_at: float = 0


RECORD: Codec[Record] = Codec(Record)


def space_token(space: str) -> str:
    name = unicodedata.normalize("NFC", space)
    return sha256(name.encode(errors="backslashreplace")).hexdigest()[:24]


def record_id(finding: Finding) -> str:
    claim = " ".join(finding.claim.casefold().split()).rstrip(".")
    return sha256(f"{finding.source.id}\0{claim}".encode()).hexdigest()[:16]


def decoded(stored: Iterable[Stored]) -> dict[str, Record]:
    """By id. A damaged record is passed over, so that it does not take the space with it."""
    found = {}
    for subject, _, body in stored:
        try:
            found[subjects.last_token(subject)] = RECORD.decode(body)
        except BadMessageError:
            log.warning("passing over a damaged memory record", subject=subject)
    return found


async def records(journal: Journal, space: str) -> list[Record]:
    """Everything in a space, the newest first."""
    stored = await journal.read(subjects.memory(space_token(space), subjects.ANY))
    return sorted(decoded(stored).values(), key=lambda record: (-record.stored_at, record.id))


async def remember(
    journal: Journal,
    config: MemoryConfig,
    space: str,
    findings: Sequence[Finding],
    goal: str,
    now: float,
    read_at: float = 0,
) -> None:
    """Keep a goal's verified findings. A repeat changes nothing."""
    # What was recalled is there already, with its first date, or has been forgotten on purpose.
    fresh = {record_id(finding): finding for finding in findings if not finding.source.recalled}
    if not config.enabled or not fresh:
        return
    known = {record.id: record for record in await records(journal, space)}
    token = space_token(space)
    # Of two readings of one place that differ, only the later holds, whichever goal ends last.
    readings: dict[tuple[str, str], list[Record]] = {}
    for record in known.values():
        readings.setdefault(_place(record.finding), []).append(record)
    for key, finding in list(fresh.items()):
        for other in readings.get(_place(finding), ()):
            if other.finding.source.text == finding.source.text:
                continue
            if other.read_at > read_at:
                fresh.pop(key, None)
            elif other.read_at < read_at and other.id in known:
                del known[other.id]
                await drop(journal, space, other.id)
    kept = dict(list(fresh.items())[: config.max_findings])
    # Newcomers have had no chance to be recalled, so room is made among the others.
    others = sorted(
        (record for record in known.values() if record.id not in kept),
        key=lambda record: (record.recalls, record.recalled_at, record.stored_at, record.id),
    )
    for record in others[: max(0, len(others) + len(kept) - config.max_findings)]:
        await drop(journal, space, record.id)
    today = datetime.fromtimestamp(now, UTC).date().isoformat()
    for key, finding in kept.items():
        if key not in known:
            source = finding.source.model_copy(update={"recalled": today})
            dated = finding.model_copy(update={"source": source})
            record = Record(id=key, finding=dated, goals=(goal,), stored_at=now, read_at=read_at)
            await journal.append(subjects.memory(token, key), RECORD.encode(record), after=None)
        elif goal not in known[key].goals:
            await _amend(journal, space, key, partial(_verified_again, goal=goal, read_at=read_at))


def _place(finding: Finding) -> tuple[str, str]:
    return finding.source.origin, finding.source.place


def _verified_again(record: Record, goal: str, read_at: float) -> Record:
    goals = (record.goals[0], *record.goals[1:][2 - _MAX_GOALS :], goal)
    return record.model_copy(update={"goals": goals, "read_at": max(record.read_at, read_at)})


async def count_recall(journal: Journal, space: str, id: str, now: float) -> None:
    def counted(record: Record) -> Record:
        return record.model_copy(update={"recalls": record.recalls + 1, "recalled_at": now})

    await _amend(journal, space, id, counted)


async def withdraw(journal: Journal, space: str, findings: Iterable[Finding], goal: str) -> None:
    """A goal is deleted, and with it those of its findings that no other goal has verified."""

    def without(record: Record) -> Record:
        return record.model_copy(update={"goals": tuple(g for g in record.goals if g != goal)})

    for id in dict.fromkeys(map(record_id, findings)):
        with suppress(BadMessageError):
            await _amend(journal, space, id, without)
    await announce_erasure(journal, space)


async def drop(journal: Journal, space: str, id: str) -> None:
    await journal.purge(subjects.memory(space_token(space), id))


async def _amend(journal: Journal, space: str, id: str, change: Callable[[Record], Record]) -> None:
    """The fence keeps this from writing back a record that was forgotten meanwhile."""
    subject = subjects.memory(space_token(space), id)
    # A try fails only because another writer has succeeded, so each gets its turn.
    while stored := await journal.last(subject):
        if not (record := change(RECORD.decode(stored.body))).goals:
            await drop(journal, space, id)
            return
        with suppress(FencedError):
            await journal.append(subject, RECORD.encode(record), after=stored.seq)
            return


async def announce_erasure(journal: Journal, space: str = "") -> None:
    with suppress(StorageFullError):
        await journal.append(subjects.erased(space_token(space)), b"", after=None)


async def forget(
    journal: Journal,
    space: str,
    *,
    ids: Collection[str] = (),
    goal: str | None = None,
    everything: bool = False,
) -> int:
    """Remove these records, those that a goal verified, or all. Returns how many there were."""
    every = subjects.memory(space_token(space), subjects.ANY)
    if everything:
        count = len(await journal.read(every))
        await journal.purge(every)
    else:
        doomed = [r.id for r in await records(journal, space) if r.id in ids or goal in r.goals]
        count = len(doomed)
        for id in doomed:
            await drop(journal, space, id)
    await announce_erasure(journal, space)
    return count

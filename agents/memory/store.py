"""Long-term memory's records. They live in the journal, and every index is made from them."""

import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256

from gavel.agents.logs import QuietLogger
from gavel.protocols import subjects
from gavel.protocols.codec import Codec, Wire
from gavel.protocols.config.memory import MemoryConfig
from gavel.protocols.errors import BadMessageError, FencedError, InputError
from gavel.protocols.ports import Journal, Stored
from gavel.protocols.product import Finding

log = QuietLogger()

_WRITE_TRIES = 8


class Record(Wire):
    id: str
    finding: Finding
    """Its source is marked `recalled`, with the date on which it was first read."""
    goals: tuple[str, ...]
    """The goals that verified it, the first and the latest few."""
    stored_at: float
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
) -> None:
    """Keep a goal's verified findings. A repeat changes nothing."""
    # What was recalled is there already, with its first date, or has been forgotten on purpose.
    fresh = {record_id(finding): finding for finding in findings if not finding.source.recalled}
    if not config.enabled or not fresh:
        return
    kept = dict(list(fresh.items())[: config.max_findings])
    known = {record.id: record for record in await records(journal, space)}
    token = space_token(space)
    # Newcomers have had no chance to be recalled, so room is made among the others.
    others = sorted(
        (record for record in known.values() if record.id not in kept),
        key=lambda record: (record.recalls, record.recalled_at, record.stored_at, record.id),
    )
    for record in others[: max(0, len(others) + len(kept) - config.max_findings)]:
        await journal.purge(subjects.memory(token, record.id))
    today = datetime.fromtimestamp(now, UTC).date().isoformat()
    for key, finding in kept.items():
        if key not in known:
            source = finding.source.model_copy(update={"recalled": today})
            dated = finding.model_copy(update={"source": source})
            body = RECORD.encode(Record(id=key, finding=dated, goals=(goal,), stored_at=now))
            await journal.append(subjects.memory(token, key), body, after=None)
        elif goal not in known[key].goals:
            await _amend(journal, subjects.memory(token, key), goal=goal)


async def count_recall(journal: Journal, space: str, record: str, now: float) -> None:
    await _amend(journal, subjects.memory(space_token(space), record), recalled_at=now)


async def _amend(
    journal: Journal, subject: str, *, goal: str | None = None, recalled_at: float | None = None
) -> None:
    """The fence keeps this from writing back a record that was forgotten meanwhile."""
    for _ in range(_WRITE_TRIES):
        stored = await journal.last(subject)
        if stored is None:
            return
        record = RECORD.decode(stored.body)
        if goal is not None:
            goals = (record.goals[0], *record.goals[1:][-18:], goal)
            record = record.model_copy(update={"goals": goals})
        if recalled_at is not None:
            counted = {"recalls": record.recalls + 1, "recalled_at": recalled_at}
            record = record.model_copy(update=counted)
        with suppress(FencedError):
            await journal.append(subject, RECORD.encode(record), after=stored.seq)
            return


async def forget(
    journal: Journal,
    space: str,
    *,
    ids: Sequence[str] = (),
    goal: str | None = None,
    everything: bool = False,
) -> int:
    """Remove these records, those that a goal verified, or all. Returns how many there were."""
    token = space_token(space)
    if everything:
        count = len(await journal.read(subjects.memory(token, subjects.ANY)))
        await journal.purge(subjects.memory(token, subjects.ANY))
        return count
    known = {record.id: record for record in await records(journal, space)}
    if unknown := [key for key in ids if key not in known]:
        raise InputError(
            f"The memory space {space!r} has no finding {unknown[0]!r}, so nothing was forgotten. "
            "`gavel memory` lists the ids."
        )
    doomed = {*ids, *(record.id for record in known.values() if goal in record.goals)}
    for key in doomed:
        await journal.purge(subjects.memory(token, key))
    return len(doomed)

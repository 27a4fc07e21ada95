"""Notes that agents leave for each other on the board."""

import unicodedata
from collections.abc import Iterable

from gavel.agents.runtime.recorder import digest
from gavel.protocols.board import Write
from gavel.protocols.ports import SharedBoard

MAX_NOTE_CHARS = 1000
NOTES = "notes"
TOPICS = "topics"
_ORDER = "note order"
_FROM = " (from task "


def topic_key(topic: str) -> str:
    return f"topic/{topic}"


def writes(task: str, text: str, topic: str) -> list[Write]:
    if len(text) + len(topic) > MAX_NOTE_CHARS:
        raise ValueError(f"a note holds at most {MAX_NOTE_CHARS} characters")
    note = f"{text}{_FROM}{task})".encode()
    if not topic:
        return [Write("add", NOTES, note)]
    return [Write("assign", topic_key(topic), note), Write("add", TOPICS, topic.encode())]


def is_conflict(notes: Iterable[str]) -> bool:
    """Whether a topic's notes differ in their words. Who wrote them makes no difference."""
    texts = (unicodedata.normalize("NFC", note.rsplit(_FROM, 1)[0]) for note in notes)
    return len({tuple(text.split()) for text in texts}) > 1


def stamp(board: SharedBoard, note: Write) -> Write:
    """Places a note after all that its writer can see. The board itself orders by writer."""
    return Write("add", _ORDER, f"{len(board.read(_ORDER)) + 1} {digest(note.value)}".encode())


def read(board: SharedBoard) -> list[str]:
    """One line a note, newest first. Unlike values written to a topic at once are a conflict."""
    plain, topics = board.read(NOTES), board.read(TOPICS)
    if not (plain or topics):
        return []
    stamps = (value.decode().split() for value in board.read(_ORDER))
    places = {note: place for place, note in sorted((int(place), note) for place, note in stamps)}
    lines = [(places.get(digest(note), 0), f"- {note.decode()}") for note in plain]
    for topic in dict.fromkeys(name.decode() for name in topics):
        values = board.read(topic_key(topic))
        conflict = " (CONFLICT)" if is_conflict(value.decode() for value in values) else ""
        place = max((places.get(digest(value), 0) for value in values), default=0)
        lines.append((place, f"- {topic}{conflict}: {b' | '.join(values).decode()}"))
    return [line for _, line in sorted(lines, key=lambda each: each[0])][::-1]

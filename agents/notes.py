"""Notes that agents leave for each other on the board."""

from gavel.protocols.board import Write
from gavel.protocols.ports import SharedBoard

MAX_NOTE_CHARS = 1000
NOTES = "notes"
TOPICS = "topics"


def topic_key(topic: str) -> str:
    return f"topic/{topic}"


def writes(task: str, text: str, topic: str) -> list[Write]:
    if len(text) + len(topic) > MAX_NOTE_CHARS:
        raise ValueError(f"a note holds at most {MAX_NOTE_CHARS} characters")
    note = f"{text} (from task {task})".encode()
    if not topic:
        return [Write("add", NOTES, note)]
    return [Write("assign", topic_key(topic), note), Write("add", TOPICS, topic.encode())]


def read(board: SharedBoard) -> list[str]:
    """One line a note. Values written to one topic at once are all shown, as a conflict."""
    lines = []
    for topic in dict.fromkeys(name.decode() for name in board.read(TOPICS)):
        values = [value.decode() for value in board.read(topic_key(topic))]
        conflict = " (CONFLICT)" if len(values) > 1 else ""
        lines.append(f"- {topic}{conflict}: {' | '.join(values)}")
    return lines + [f"- {note.decode()}" for note in board.read(NOTES)]

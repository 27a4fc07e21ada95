"""JSON, as lines in which every value stands beside its path."""

import json
from collections.abc import Iterator

from gavel.agents.documents.cutting import Line, Passage, by_lines, cut, plain

_PATH_CHARS = 200


class _Fields(list[tuple[str, object]]):
    """An object's fields. A dict would drop one of two with the same name."""


def read_json(text: str) -> Iterator[Passage]:
    try:
        # Numbers stay as they are written.
        value = json.loads(text, parse_float=str, parse_int=str, object_pairs_hook=_Fields)
        entries = list(_entries("$", value))
    except (ValueError, RecursionError):
        # Comments, trailing commas and JSON Lines are all still worth reading.
        yield from by_lines(plain(text))
        return
    for piece in cut([Line(line) for _, line in entries]):
        first, last = entries[piece.first - 1][0], entries[piece.last - 1][0]
        yield Passage(first if first == last else f"{first} to {last}", piece.text)


def _entries(path: str, value: object) -> Iterator[tuple[str, str]]:
    """A line for each object, holding its plain fields, so that a record stays together."""
    path = path[-_PATH_CHARS:]
    if isinstance(value, _Fields):
        fields = [f"{name}: {_shown(item)}" for name, item in value if _is_plain(item)]
        if fields:
            yield path, " | ".join((path, *fields))
        for name, item in value:
            if not _is_plain(item):
                yield from _entries(f"{path}.{name}", item)
    elif isinstance(value, list) and not _is_plain(value):
        for number, item in enumerate(value):
            yield from _entries(f"{path}[{number}]", item)
    else:
        yield path, f"{path}: {_shown(value)}"


def _is_plain(value: object) -> bool:
    return not isinstance(value, list) or not any(isinstance(item, list | tuple) for item in value)


def _shown(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    return value if isinstance(value, str) else json.dumps(value)

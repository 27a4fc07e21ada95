"""Refuses a small input that stands for a huge one, before anything walks through it."""

import re
import tomllib
from collections import Counter, deque
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from gavel.intake.mistakes import MAX_FILE_BYTES
from gavel.protocols.errors import InputError

MAX_DEPTH = 100
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep, or holds itself. Flatten it."
_MAX_GROWTH = 100
_SEQUENCES = (str, list, tuple, set, frozenset, deque, bytes)
_DEEP_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:\\.|[^"\\\n])*+"|'[^'\n]*+')[ \t]*+){{{MAX_DEPTH}}}"""
)


def _parts(value: object) -> Collection[Any]:
    if isinstance(value, _SEQUENCES):
        return value
    return [*value, *value.values()] if isinstance(value, Mapping) else ()


def check_size(
    data: object, origin: str, parts_of: Callable[[Any], Collection[Any]] = _parts
) -> None:
    """YAML's aliases and Python's references put one value in many places. Each place counts.

    `parts_of` gives what a value holds: other values, or text.
    """
    found, places = {id(data): data}, Counter([id(data)])
    written: dict[int, int] = {}
    values = chars = 0
    for _ in range(MAX_DEPTH):
        level, places = places, Counter()
        for key, times in level.items():
            if isinstance(parts := parts_of(found[key]), str | bytes):
                chars += times * len(parts)
                continue
            written[key], values = len(parts), values + times * len(parts)
            for part in parts:
                found[id(part)] = part
                places[id(part)] += times
    if places:
        raise InputError(f"{origin}: {TOO_DEEP}")
    if values > _MAX_GROWTH * sum(written.values()):
        raise InputError(
            f"{origin}: its aliases or shared objects make it over {_MAX_GROWTH} times as large "
            "as it is written. Repeat less; in a schema, use $defs and $ref."
        )
    if chars > MAX_FILE_BYTES:
        raise InputError(
            f"{origin}: written out in full, its text is over the limit of "
            f"{MAX_FILE_BYTES >> 20} MiB. Put long text in an input file."
        )


def load_toml(text: str) -> dict[str, Any]:
    """Raises `ValueError`. The parser's time and memory grow with the square of a key's parts."""
    with suppress(RecursionError):
        if not _DEEP_KEY.search(text):
            return tomllib.loads(text)
    raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")

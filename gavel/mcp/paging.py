"""Fits the parts of a result into a model's context, and says how to get what does not fit."""

import codecs
import json
from itertools import accumulate
from typing import BinaryIO, NamedTuple

from pydantic import JsonValue

PAGE_CHARS = 20_000


class Page(NamedTuple):
    shown: JsonValue
    next: int | None
    """The offset of the rest, if there is any."""
    extent: str


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def page_of(value: JsonValue, offset: int = 0, room: int = PAGE_CHARS) -> Page:
    """A list by its entries, a text by its characters, and any other value as its JSON text."""
    if isinstance(value, list):
        return page_of_entries(value[offset:], offset, len(value), room)
    text = value if isinstance(value, str) else as_json(value)
    if not offset and len(text) <= room:
        return Page(value, None, "")
    unit = "characters" if isinstance(value, str) else "characters of its JSON"
    return _page(text[offset : offset + room], offset, offset + room, len(text), unit)


def page_of_entries(entries: list[JsonValue], offset: int, total: int, room: int) -> Page:
    """`entries` begin at `offset`. A whole page takes one of any size, or none could get it."""
    sizes = accumulate(len(as_json(entry)) for entry in entries)
    fit = next((number for number, size in enumerate(sizes) if size > room), len(entries))
    shown = entries[: fit or int(room >= PAGE_CHARS)]
    return _page(shown, offset, offset + len(shown), total, "entries")


def page_of_file(file: BinaryIO, offset: int) -> Page | None:
    """None unless it is UTF-8 text."""
    size = file.seek(0, 2)
    file.seek(min(offset, size))
    content = file.read(PAGE_CHARS)
    if offset:
        # An offset of the model's own may lie inside a letter.
        rest = content.lstrip(bytes(range(0x80, 0xC0)))
        offset, content = offset + len(content) - len(rest), rest
    if b"\0" in content or content.startswith(b"%PDF-"):
        return None
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(content, file.tell() == size)
    except UnicodeError:
        return None
    return _page(text, offset, offset + len(text.encode()), size, "bytes")


def _page(shown: JsonValue, start: int, end: int, total: int, unit: str) -> Page:
    extent = f"{end - start:,} of {total:,} {unit} are shown"
    return Page(shown, end if end < total else None, extent)

"""The order of a reply's parts, kept so that they go back as they came.

A layout holds reasoning verbatim, but only a slot for each text and call. Those are filled from the
message when it is sent, so whatever has redacted or shortened the message holds for them too.
"""

from typing import NamedTuple

from gavel.agents.models.apis.shapes import EMPTY, Json, count
from gavel.agents.models.parsing import clean, object_of, objects_of
from gavel.protocols.chat import Message, ToolCall


class Part(NamedTuple):
    fields: Json
    """The provider's own."""
    filling: str | ToolCall | None
    """None if the fields are the whole part."""


def kept(fields: Json) -> Json:
    return {"kept": fields}


def text_slot(text: str, fields: Json) -> Json:
    return {"text": fields, "chars": len(text)}


def call_slot(fields: Json) -> Json:
    return {"call": fields}


def says_more(layout: list[Json]) -> bool:
    """Whether it holds anything that the message itself does not."""
    return any(slot.get("kept") or slot.get("text") or slot.get("call") for slot in layout)


def parts_of(message: Message, layout: object) -> list[Part]:
    """An assistant's message in its first order, or else its text and then its calls."""
    text, calls = clean(message.content), list(message.tool_calls)
    if not text.strip():
        text = "" if calls else EMPTY
    slots = objects_of(layout)
    lengths = [count(slot, "chars") for slot in slots if "text" in slot]
    if sum(lengths) != len(text):
        lengths = [len(text), *(0 for _ in lengths[1:])]
    parts = []
    for slot in slots:
        if "kept" in slot:
            parts.append(Part(object_of(slot["kept"]), None))
        elif "text" in slot and lengths:
            length = lengths.pop(0)
            parts.append(Part(object_of(slot["text"]), text[:length]))
            text = text[length:]
        elif "call" in slot and calls:
            parts.append(Part(object_of(slot["call"]), calls.pop(0)))
    return parts + [Part({}, text)] * bool(text) + [Part({}, call) for call in calls]

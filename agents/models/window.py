"""Fitting a history into a model's window. Sizes are UTF-8 bytes, as in `Model.room`."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from gavel.protocols.chat import Message, ToolCall, ToolSchema

# What roles, ids and a chat template add to each message, call and tool.
_FRAME_BYTES = 16
# The text that takes as many tokens as a picture usually does.
_PICTURE_BYTES = 6000


class Fitted(NamedTuple):
    messages: tuple[Message, ...]
    dropped: tuple[Message, ...]
    """The messages left out, oldest first."""


def size(messages: Sequence[Message], tools: Sequence[ToolSchema] = ()) -> int:
    total = _FRAME_BYTES * (len(messages) + len(tools))
    for message in messages:
        total += _bytes(message.content) + _bytes(message.extra)
        total += _PICTURE_BYTES * len(message.pictures)
        for call in message.tool_calls:
            total += _FRAME_BYTES + _bytes(call.name) + _bytes(call.arguments)
    for tool in tools:
        total += tool.size_bytes
    return total


def excerpt(text: str, max_bytes: int) -> str:
    """The text if it fits, otherwise its head and tail around a marked gap."""
    data = text.encode(errors="replace")
    if len(data) <= max_bytes:
        return text
    kept = max_bytes - len(_gap(len(data)))
    if kept < 2:
        return "..."[: max(max_bytes, 0)]
    head = data[: kept - kept // 2].decode(errors="ignore")
    tail = data[-(kept // 2) :].decode(errors="ignore")
    return head + _gap(len(data) - _bytes(head + tail)) + tail


def without_pictures(
    message: Message, why: str = "The pictures were left out for room."
) -> Message:
    if not message.pictures:
        return message
    return message.model_copy(update={"content": f"{message.content}\n[{why}]", "pictures": ()})


def fit(messages: Sequence[Message], tools: Sequence[ToolSchema], room: int) -> Fitted:
    """Keep the opening and the newest turns, then shorten the longest contents.

    The result is always a valid history. It fits unless the tools and the opening's bare frames
    exceed `room` by themselves.
    """
    room -= size((), tools)
    total = size(messages)
    if total <= room:
        return Fitted(tuple(messages), ())
    start = _opening_length(messages)
    opening, rest = tuple(messages[:start]), tuple(messages[start:])
    cut = 0
    for following in _turn_starts(rest):
        if total <= room:
            break
        total -= size(rest[cut:following])
        cut = following
    kept = _shorten(opening + rest[cut:], room)
    if size(kept) > room:
        return Fitted(_shorten(opening, room), rest)
    return Fitted(kept, rest[:cut])


def _bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def _gap(missing_bytes: int) -> str:
    return f"\n[... {missing_bytes} bytes left out ...]\n"


def _opening_length(messages: Sequence[Message]) -> int:
    for position, message in enumerate(messages):
        if message.role != "system":
            return position + (message.role == "user")
    return len(messages)


def _turn_starts(messages: Sequence[Message]) -> list[int]:
    """A turn is an assistant's message with the results and remarks that answer it."""
    return [at for at, message in enumerate(messages) if at and message.role == "assistant"]


def _shorten(messages: tuple[Message, ...], room: int) -> tuple[Message, ...]:
    if size(messages) <= room:
        return messages
    # Provider fields are signed, so they go whole or not at all, and some providers insist on them.
    if sum(_bytes(message.extra) for message in messages) > room // 2:
        messages = tuple(message.model_copy(update={"extra": ""}) for message in messages)
    if sum(_PICTURE_BYTES * len(message.pictures) for message in messages) > room // 2:
        messages = tuple(map(without_pictures, messages))
    lengths = [_bytes(message.content) for message in messages]
    lengths += [_bytes(call.arguments) for message in messages for call in message.tool_calls]
    limit = _level(lengths, room - (size(messages) - sum(lengths)))
    return tuple(
        message.model_copy(
            update={
                "content": excerpt(message.content, limit),
                "tool_calls": tuple(_shorten_call(call, limit) for call in message.tool_calls),
            }
        )
        for message in messages
    )


def _level(lengths: list[int], room: int) -> int:
    """The greatest limit under which these lengths, each cut to it, add up to at most `room`."""
    for position, length in enumerate(sorted(lengths)):
        share = room // (len(lengths) - position)
        if length > share:
            return max(share, 0)
        room -= length
    return max(lengths, default=0)


def _shorten_call(call: ToolCall, max_bytes: int) -> ToolCall:
    """Servers parse the arguments in a history, so a shortened call must still hold an object."""
    if _bytes(call.arguments) <= max_bytes:
        return call
    shortened = json.dumps({"...": excerpt(call.arguments, max_bytes // 2)}, ensure_ascii=False)
    return call.model_copy(
        update={"arguments": shortened if _bytes(shortened) <= max_bytes else "{}"}
    )

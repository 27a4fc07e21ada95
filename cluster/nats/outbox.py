"""Sends one loop iteration's messages to a subject as one message, and decodes what comes."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

from gavel.agents.logs import log
from gavel.protocols.codec import Codec
from gavel.protocols.errors import BadMessageError, NewerFormatError
from gavel.protocols.ports import Bus

T = TypeVar("T")


class Outbox(Generic[T]):
    def __init__(self, bus: Bus, codec: Codec[list[T]]) -> None:
        self._bus = bus
        self._codec = codec
        self._waiting: dict[str, list[T]] = {}

    def send(self, subject: str, message: T) -> None:
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self.flush)
        self._waiting.setdefault(subject, []).append(message)

    def flush(self) -> None:
        waiting, self._waiting = self._waiting, {}
        for subject, messages in waiting.items():
            self._bus.publish(subject, self._codec.encode(messages))


def each_message(codec: Codec[list[T]], handle: Callable[[T], None]) -> Callable[[bytes], None]:
    def receive(body: bytes) -> None:
        try:
            messages = codec.decode(body)
        except (BadMessageError, NewerFormatError) as error:
            log.warning("dropped a message", error=str(error)[:300])
            return
        for message in messages:
            handle(message)

    return receive

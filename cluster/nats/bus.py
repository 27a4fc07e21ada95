"""The bus on core NATS. A message past the server's payload limit travels in fragments."""

import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from nats.aio.msg import Msg

from gavel.cluster.nats.channel import Channel, Listener
from gavel.cluster.nats.connect import HEADER_BYTES
from gavel.cluster.telemetry.logs import log
from gavel.protocols.subjects import in_market

MAX_MESSAGE_BYTES = 256 * 1024 * 1024
_MAX_UNSENT_BYTES = 64 * 1024 * 1024
_MAX_UNFINISHED = 64
_UNFINISHED_SECONDS = 30
_FRAGMENT = "Gavel-Fragment"


class NatsBus:
    def __init__(self, channel: Channel, market: str) -> None:
        self._channel = channel
        self._market = market

    def publish(self, subject: str, body: bytes) -> None:
        subject = in_market(subject, self._market)
        if len(body) > MAX_MESSAGE_BYTES:
            log.error("message over the limit", subject=subject, limit_bytes=MAX_MESSAGE_BYTES)
            return
        if self._channel.unsent_bytes > _MAX_UNSENT_BYTES:
            return
        room = self._channel.max_payload_bytes - HEADER_BYTES
        if len(body) <= room:
            self._channel.send(subject, body)
            return
        name, starts = secrets.token_hex(8), range(0, len(body), room)
        for index, start in enumerate(starts):
            headers = {_FRAGMENT: f"{name} {index} {len(starts)}"}
            self._channel.send(subject, body[start : start + room], headers=headers)

    async def subscribe(
        self, subject: str, handler: Callable[[bytes], None]
    ) -> Callable[[], Awaitable[None]]:
        fragments = _Fragments()

        def deliver(message: Msg) -> None:
            label = message.headers and message.headers.get(_FRAGMENT)
            body = fragments.add(label, message.data) if label else message.data
            if body is not None:
                handler(body)

        listener = Listener(in_market(subject, self._market), deliver)
        try:
            await self._channel.listen(listener)
            await self._channel.persist(self._channel.round_trip)
        except BaseException:
            await self._channel.forget(listener)
            raise
        return partial(self._channel.forget, listener)


@dataclass
class _Unfinished:
    began: float
    parts: list[bytes] = field(default_factory=list)
    size: int = 0


class _Fragments:
    """One sender's fragments arrive in order, so a gap means that the message is lost."""

    def __init__(self) -> None:
        self._unfinished: dict[str, _Unfinished] = {}

    def add(self, label: str, part: bytes) -> bytes | None:
        """The whole message, if this completes it."""
        name, index, count = label.split()
        message = self._unfinished.setdefault(name, _Unfinished(time.monotonic()))
        if int(index) != len(message.parts):
            del self._unfinished[name]
            return None
        message.parts.append(part)
        message.size += len(part)
        if len(message.parts) == int(count):
            return b"".join(self._unfinished.pop(name).parts)
        self._evict()
        return None

    def _evict(self) -> None:
        held_bytes = sum(message.size for message in self._unfinished.values())
        for name, oldest in list(self._unfinished.items()):
            fits = held_bytes <= MAX_MESSAGE_BYTES and len(self._unfinished) <= _MAX_UNFINISHED
            if fits and time.monotonic() - oldest.began < _UNFINISHED_SECONDS:
                return
            held_bytes -= self._unfinished.pop(name).size

"""Contents of any size, as numbered chunks under a subject that holds their hash.

This stands in for nats-py's object store, which makes an ordered consumer for each read. For many
small files that measured about ten times as slow, and such a consumer is slow to notice a restart.
A chunk is immutable, so putting it again is harmless and any replica may serve it.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from gavel.cluster.nats.streams import FENCE, ConflictError, Streams
from gavel.protocols.errors import InputError, LostFileError
from gavel.protocols.files import Blob
from gavel.protocols.limits import MAX_FILE_BYTES, MAX_INLINE_BYTES
from gavel.protocols.subjects import is_token

T = TypeVar("T")

# Part of the stored format: a content's size gives the number of its chunks.
_CHUNK_BYTES = 256 * 1024
_IN_FLIGHT = 32
_IN_FLIGHT_FOR_ONE = 4


class Chunks:
    """A `shelf` is one or more subject tokens, and is what can be dropped."""

    def __init__(self, streams: Streams, kind: str) -> None:
        self._prefix = f"gavel.chunks.{kind}"
        self._stream = streams.holding(f"{self._prefix}.>")
        self._channel = self._stream.channel
        self._turns = asyncio.Semaphore(_IN_FLIGHT)

    async def put(self, shelf: str, content: bytes) -> Blob:
        blob = Blob(await _sha256(content), len(content))
        await self._for_each_chunk(
            shelf, blob, lambda subject, at: self._write(subject, content[at : at + _CHUNK_BYTES])
        )
        return blob

    async def get(self, shelf: str, blob: Blob) -> bytes | None:
        """None if it is missing or does not match its hash."""
        try:
            chunks = await self._for_each_chunk(shelf, blob, lambda subject, _: self._read(subject))
        except KeyError:
            return None
        content = b"".join(chunks)
        return content if await _sha256(content) == blob.sha256 else None

    async def drop(self, shelf: str) -> None:
        # Draining first takes in the chunks of a cancelled `put` that are still on their way.
        await self._channel.persist(self._stream.drain)
        await self._channel.persist(self._stream.erase, f"{self._prefix}.{shelf}.*.*")

    async def holds_any(self, shelf: str) -> bool:
        chunks = f"{self._prefix}.{shelf}.*.*"
        return bool(await self._channel.persist(self._stream.subjects, chunks))

    async def _write(self, subject: str, chunk: bytes) -> None:
        """Never over an earlier copy, whose bytes would then be out of the reach of `drop`."""
        try:
            await self._stream.write(subject, chunk, {FENCE: "0"})
        except ConflictError:
            await self._stream.catch_up()
            stored = await self._stream.last(subject)
            if stored and stored.body == chunk:
                return
            if stored:
                await self._stream.erase(subject, stored.seq)
            raise

    async def _read(self, subject: str) -> bytes:
        direct = f"$JS.API.DIRECT.GET.{self._stream.name}.{subject}"
        answer = await self._channel.request(direct)
        if "Status" not in (answer.headers or {}):
            return answer.data
        await self._stream.catch_up()
        record = await self._stream.last(subject)
        if record is None:
            raise KeyError(subject)
        return record.body

    async def _for_each_chunk(
        self, shelf: str, blob: Blob, call: Callable[[str, int], Awaitable[T]]
    ) -> list[T]:
        async def one(start: int) -> T:
            async with self._turns:
                subject = f"{self._prefix}.{shelf}.{blob.sha256}.{start // _CHUNK_BYTES}"
                return await call(subject, start)

        starts = range(0, blob.size, _CHUNK_BYTES)
        if len(starts) == 1:
            return [await self._channel.persist(one, 0)]
        results: list[T] = []
        for first in range(0, len(starts), _IN_FLIGHT_FOR_ONE):
            group = starts[first : first + _IN_FLIGHT_FOR_ONE]
            tasks = [asyncio.create_task(self._channel.persist(one, n)) for n in group]
            try:
                results += await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()
        return results


class NatsFileStore:
    def __init__(self, streams: Streams) -> None:
        self._chunks = Chunks(streams, "file")

    async def put(self, goal: str, content: bytes) -> Blob:
        if len(content) > MAX_FILE_BYTES:
            raise InputError(
                f"A file of {len(content):,} bytes is over the limit of {MAX_FILE_BYTES >> 20} MiB."
            )
        return await self._chunks.put(_shelf(goal), content)

    async def get(self, goal: str, blob: Blob, name: str = "") -> bytes:
        content = await self._chunks.get(_shelf(goal), blob) if is_token(blob.sha256) else None
        if content is None:
            raise LostFileError(
                f"The file {name or blob.sha256[:12]} of goal {goal} is missing or damaged in "
                "NATS. Restore its store from a backup, or submit the goal again."
            )
        return content

    async def drop(self, goal: str) -> None:
        await self._chunks.drop(_shelf(goal))


def _shelf(goal: str) -> str:
    if not is_token(goal):
        raise ValueError(f"{goal!r} cannot be part of a subject")
    return goal


async def _sha256(content: bytes) -> str:
    if len(content) <= MAX_INLINE_BYTES:
        return hashlib.sha256(content).hexdigest()
    return (await asyncio.to_thread(hashlib.sha256, content)).hexdigest()

"""Contents of any size, as numbered chunks under a subject that holds their hash.

This stands in for nats-py's object store, which makes an ordered consumer for each read. For many
small files that measured about ten times as slow, and such a consumer is slow to notice a restart.
A chunk is immutable, so putting it again is harmless and any replica may serve it.
"""

import asyncio
import hashlib
import io
import json
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from gavel.cluster.nats.streams import FENCE, ConflictError, Streams
from gavel.protocols.errors import InputError, LostFileError
from gavel.protocols.files import Blob
from gavel.protocols.limits import MAX_FILE_BYTES, MAX_INLINE_BYTES
from gavel.protocols.subjects import is_token

T = TypeVar("T")
A = TypeVar("A")

# Part of the stored format: a content's size gives the number of its chunks.
_CHUNK_BYTES = 256 * 1024
_IN_FLIGHT = 32
_PIECE_BYTES = 4 * _CHUNK_BYTES
"""What one content has in flight."""


class Chunks:
    """A `shelf` is one or more subject tokens, and is what can be dropped."""

    def __init__(self, streams: Streams, kind: str) -> None:
        self._prefix = f"gavel.chunks.{kind}"
        self._stream = streams.holding(f"{self._prefix}.>")
        self._channel = self._stream.channel
        self._turns = asyncio.Semaphore(_IN_FLIGHT)

    async def put(self, shelf: str, content: bytes) -> Blob:
        blob = Blob(await _sha256(content), len(content))
        await self._write_part(shelf, blob, 0, content)
        return blob

    async def write(self, shelf: str, blob: Blob, pieces: AsyncIterable[bytes]) -> None:
        start, held = 0, b""
        async for piece in pieces:
            held += piece
            whole = len(held) - len(held) % _CHUNK_BYTES
            await self._write_part(shelf, blob, start, held[:whole])
            start, held = start + whole, held[whole:]
        await self._write_part(shelf, blob, start, held)

    async def get(self, shelf: str, blob: Blob) -> bytes | None:
        """None if it is missing or does not match its hash."""
        try:
            return await _joined(self.read(shelf, blob))
        except KeyError:
            return None

    async def read(self, shelf: str, blob: Blob) -> AsyncIterator[bytes]:
        """Raises `KeyError` before the last piece, if any is missing or the hash does not match."""
        digest, seq = hashlib.sha256(), 0
        for start in range(0, blob.size or 1, _PIECE_BYTES):
            end = min(start + _PIECE_BYTES, blob.size)
            subjects = (self._subject(shelf, blob, at) for at in range(start, end, _CHUNK_BYTES))
            wanted = [(subject, seq and seq + n) for n, subject in enumerate(subjects)]
            found = await self._together(self._read, wanted)
            digest.update(piece := b"".join(chunk for chunk, _ in found))
            if end == blob.size and digest.hexdigest() != blob.sha256:
                raise KeyError(blob.sha256)
            seq = found[-1][1] + 1 if found else 0
            yield piece

    async def drop(self, shelf: str) -> None:
        # Draining first takes in the chunks of a cancelled `put` that are still on their way.
        await self._channel.persist(self._stream.drain)
        await self._channel.persist(self._stream.erase, f"{self._prefix}.{shelf}.*.*")

    async def holds_any(self, shelf: str) -> bool:
        chunks = f"{self._prefix}.{shelf}.*.*"
        return bool(await self._channel.persist(self._stream.subjects, chunks))

    def _subject(self, shelf: str, blob: Blob, start: int) -> str:
        return f"{self._prefix}.{shelf}.{blob.sha256}.{start // _CHUNK_BYTES}"

    async def _write_part(self, shelf: str, blob: Blob, start: int, part: bytes) -> None:
        for first in range(0, len(part), _PIECE_BYTES):
            chunks = [
                (self._subject(shelf, blob, start + at), part[at : at + _CHUNK_BYTES])
                for at in range(first, min(first + _PIECE_BYTES, len(part)), _CHUNK_BYTES)
            ]
            await self._together(self._write, chunks)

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

    async def _read(self, subject: str, seq: int) -> tuple[bytes, int]:
        """The chunk and its sequence. `seq` is the lowest that it is likely to have, or 0.

        The server holds in memory for seconds each block of its store that is read, unless it sees
        a reader go through the block in order, which a look-up by subject alone does not show.
        """
        asked = {"seq": seq, "next_by_subj": subject} if seq else {"last_by_subj": subject}
        direct = f"$JS.API.DIRECT.GET.{self._stream.name}"
        answer = await self._channel.request(direct, json.dumps(asked).encode())
        if answer.headers and "Status" not in answer.headers:
            return answer.data, int(answer.headers["Nats-Sequence"])
        await self._stream.catch_up()
        record = await self._stream.last(subject)
        if record is None:
            raise KeyError(subject)
        return record.body, record.seq

    async def _together(
        self, call: Callable[[str, A], Awaitable[T]], chunks: Sequence[tuple[str, A]]
    ) -> list[T]:
        async def one(subject: str, argument: A) -> T:
            async with self._turns:
                return await call(subject, argument)

        if len(chunks) == 1:
            return [await self._channel.persist(one, *chunks[0])]
        tasks = [asyncio.create_task(self._channel.persist(one, *chunk)) for chunk in chunks]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()


class NatsFileStore:
    def __init__(self, streams: Streams) -> None:
        self._chunks = Chunks(streams, "file")

    async def put(self, goal: str, content: bytes) -> Blob:
        _check_size(len(content))
        return await self._chunks.put(_shelf(goal), content)

    async def write(self, goal: str, blob: Blob, pieces: AsyncIterable[bytes]) -> None:
        _check_size(blob.size)
        await self._chunks.write(_shelf(goal), blob, pieces)

    async def get(self, goal: str, blob: Blob, name: str = "") -> bytes:
        return await _joined(self.read(goal, blob, name))

    async def read(self, goal: str, blob: Blob, name: str = "") -> AsyncIterator[bytes]:
        if is_token(blob.sha256):
            with suppress(KeyError):
                async for piece in self._chunks.read(_shelf(goal), blob):
                    yield piece
                return
        raise LostFileError(
            f"The file {name or blob.sha256[:12]} of goal {goal} is missing or damaged in "
            "NATS. Restore its store from a backup, or submit the goal again."
        )

    async def drop(self, goal: str) -> None:
        await self._chunks.drop(_shelf(goal))


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise InputError(
            f"A file of {size_bytes:,} bytes is over the limit of {MAX_FILE_BYTES >> 20} MiB."
        )


def _shelf(goal: str) -> str:
    if not is_token(goal):
        raise ValueError(f"{goal!r} cannot be part of a subject")
    return goal


async def _joined(pieces: AsyncIterable[bytes]) -> bytes:
    """In half the memory that a list of them would take."""
    whole = io.BytesIO()
    async for piece in pieces:
        whole.write(piece)
    return whole.getvalue()


async def _sha256(content: bytes) -> str:
    if len(content) <= MAX_INLINE_BYTES:
        return hashlib.sha256(content).hexdigest()
    return (await asyncio.to_thread(hashlib.sha256, content)).hexdigest()

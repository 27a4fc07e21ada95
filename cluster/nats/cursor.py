"""Reads a subject in batches through a throwaway consumer, which is replaced at any doubt.

nats-py's ordered consumer takes 10 to 20 s to notice that a restarted server has forgotten it.
"""

import asyncio
import json
import secrets
import time
from contextlib import suppress

from nats.aio.msg import Msg

from gavel.cluster.nats.channel import ANSWER_SECONDS, Listener, UnansweredError
from gavel.cluster.nats.streams import LimitError, Record, Stream
from gavel.cluster.telemetry.logs import log

# A batch of the largest records stays under the 64 MiB that a server buffers for one client.
_BATCH = 200
_PULL_SECONDS = 1.0
_LONGEST_CREATE_SECONDS = 30.0
# The server removes the consumer of a process that died.
_ABANDONED_SECONDS = 10
# Past this rate a reader fetches what has gathered, rather than being woken for each record.
_BUSY_RECORDS_A_SECOND = 40
_GATHER_SECONDS = 0.05
_POLL_SECONDS = 0.1
# A quick pull ends with the last record that is there. A short expiry would do that too, but the
# server may drop a pull that expires before its first record, and not say so.
_WAITING_PULL, _QUICK_PULL = (
    json.dumps({"batch": _BATCH, "expires": int(_PULL_SECONDS * 1e9), "no_wait": quick}).encode()
    for quick in (False, True)
)
# Recent servers end a quick pull with 404, and older ones with 408, as all do a pull that expires.
_PULL_ENDED = ("404", "408")


class Cursor:
    def __init__(self, stream: Stream, subject: str, after: int) -> None:
        self.after = after
        self.caught_up = False
        self._stream = stream
        self._channel = stream.channel
        self._subject = subject
        self._create_seconds = ANSWER_SECONDS
        self._consumer = ""
        self._listener: Listener | None = None
        self._arrived: list[Msg] = []
        self._stirred = asyncio.Event()
        self._broken = False
        self._refused = False
        self._delivered = 0
        self._owed = 0
        self._last_pull = (0.0, 0)
        """When it was made, and how many records had been delivered by then."""

    async def next(self) -> list[Record]:
        """The next records, or none when a pull has ended. May raise `UnansweredError`."""
        if not self._refused and (self._broken or not self._listener):
            try:
                await self._replace_consumer()
            except LimitError as error:
                log.warning("reading slowly, with no consumer", cause=str(error))
                self._refused = True
        if self._refused:
            return await self._poll()
        if not self._owed:
            await self._pull()
        if not self._arrived and not self._broken:
            self._stirred.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_PULL_SECONDS + ANSWER_SECONDS):
                    await self._stirred.wait()
            self._broken = self._broken or not self._arrived
        records = self._take()
        if self._broken and not records:
            raise UnansweredError("the consumer was lost")
        return records

    async def _poll(self) -> list[Record]:
        if record := await self._stream.next(self._subject, self.after):
            self.after = record.seq
            return [record]
        self.caught_up = True
        await asyncio.sleep(_POLL_SECONDS)
        return []

    async def _pull(self) -> None:
        now = time.monotonic()
        (then, before), self._last_pull = self._last_pull, (now, self._delivered)
        busy = self.caught_up and self._delivered - before > _BUSY_RECORDS_A_SECOND * (now - then)
        if busy:
            await asyncio.sleep(_GATHER_SECONDS)
        self._owed = _BATCH
        subject = f"$JS.API.CONSUMER.MSG.NEXT.{self._stream.name}.{self._consumer}"
        pull = _QUICK_PULL if busy else _WAITING_PULL
        self._channel.send(subject, pull, f"_INBOX.{self._consumer}")

    def skip_to(self, seq: int) -> None:
        """The consumer has fallen behind the leader, so go on with another."""
        self.after, self._broken = seq, True

    async def close(self) -> None:
        listener, self._listener = self._listener, None
        if listener:
            self._channel.tidy_later(self._delete(self._consumer))
            await self._channel.forget(listener)

    async def _delete(self, consumer: str) -> None:
        with suppress(UnansweredError):
            await self._channel.request(f"$JS.API.CONSUMER.DELETE.{self._stream.name}.{consumer}")

    async def _replace_consumer(self) -> None:
        await self.close()
        if not self._channel.connected:
            await self._channel.round_trip()
        self._consumer = secrets.token_hex(8)
        self._arrived, self._delivered, self._owed = [], 0, 0
        self._broken = True
        self._listener = Listener(f"_INBOX.{self._consumer}", self._on_message, self._on_loss)
        await self._channel.listen(self._listener)
        config = {
            "name": self._consumer,
            "filter_subject": self._subject,
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": self.after + 1,
            "ack_policy": "none",
            "mem_storage": True,
            "num_replicas": 1,
            "inactive_threshold": _ABANDONED_SECONDS * 10**9,
        }
        # A cluster may place it on a dead node, which calls for a short wait, and a long
        # history calls for a long one.
        seconds = self._create_seconds
        self._create_seconds = min(1.25 * seconds, _LONGEST_CREATE_SECONDS)
        request = {"stream_name": self._stream.name, "config": config}
        await self._stream.ask("CONSUMER.CREATE", request, seconds, f".{self._consumer}")
        self._create_seconds, self._broken = ANSWER_SECONDS, False

    def _take(self) -> list[Record]:
        arrived, self._arrived = self._arrived, []
        records = []
        for message in arrived:
            if not message.reply:
                self._owed, self.caught_up = 0, True
                ended = (message.headers or {}).get("Status") in _PULL_ENDED
                self._broken = self._broken or not ended
                continue
            # $JS.ACK.[domain.account.]stream.consumer.tries.seq.delivery.time.pending
            tokens = message.reply.split(".")
            seq, delivery, _, pending = map(int, tokens[5:9] if len(tokens) == 9 else tokens[7:11])
            if delivery != self._delivered + 1:
                self._broken = True
                break
            self._delivered, self._owed = delivery, max(0, self._owed - 1)
            self.caught_up = pending == 0
            if seq > self.after:
                self.after = seq
                records.append(Record(message.subject, seq, message.data, message.headers or {}))
        return records

    def _on_message(self, message: Msg) -> None:
        self._arrived.append(message)
        self._stirred.set()

    def _on_loss(self) -> None:
        self._broken = True
        self._stirred.set()

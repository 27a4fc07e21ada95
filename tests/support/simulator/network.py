"""The bus and the journal as one process sees them through the weather."""

import asyncio
from contextlib import aclosing
from contextvars import Context
from dataclasses import dataclass

from gavel.protocols.errors import FencedError
from gavel.protocols.gossip import GOSSIP

_HOP_SECONDS = 0.001
_RECONNECT_SECONDS = 0.25


@dataclass(frozen=True)
class Weather:
    """The chance of each fault, per message or call."""

    loss: float = 0.0
    duplication: float = 0.0
    delay: float = 0.0
    garbled_gossip: float = 0.0
    slow_journal: float = 0.0
    strike_at_write: float = 0.0
    model_fault: float = 0.0
    tool_fault: float = 0.0
    failed_write: float = 0.0
    bug: float = 0.0
    """An exception in the coordinator's work on a goal, per event."""


class Bus:
    def __init__(self, world, process):
        self._world, self._process = world, process

    def publish(self, subject, body):
        world = self._world
        if self._process.dead or self._process.off_bus:
            return
        world.published[subject.split(".")[2]] += 1
        for listener in world.listeners.get(subject, ()):
            world.delivered[subject.split(".")[2]] += 1
            if world.strikes("loss"):
                continue
            seen = body
            if subject.startswith("gavel.bus.board.") and world.weather.garbled_gossip:
                seen = self._maybe_garbled(body)
            for _ in range(1 + world.strikes("duplication")):
                late = world.random.expovariate(1.0) if world.strikes("delay") else 0.0
                world.loop.call_later(
                    _HOP_SECONDS + late, listener, seen, context=listener.process.context
                )

    def _maybe_garbled(self, body):
        if b"entries" not in body:
            return body
        message = GOSSIP.decode(body)
        if not message.entries or not self._world.strikes("garbled_gossip"):
            return body
        first, *others = message.entries
        entries = (first._replace(value=(first.value or b"") + b"?"), *others)
        return GOSSIP.encode(message.model_copy(update={"entries": entries}))

    async def subscribe(self, subject, handler):
        await _reach(self._process)
        listener = _Listener(self._process, handler)
        listeners = self._world.listeners.setdefault(subject, [])
        listeners.append(listener)

        async def unsubscribe():
            listener.handler = None
            listeners.remove(listener)

        return unsubscribe


class _Listener:
    def __init__(self, process, handler):
        self.process, self.handler = process, handler

    def __call__(self, body):
        if self.handler and not self.process.dead and not self.process.off_bus:
            self.handler(body)


async def _reach(process):
    process.must_live()
    while process.off_journal:
        await asyncio.sleep(_RECONNECT_SECONDS)


class Journal:
    def __init__(self, world, process):
        self._world, self._process, self._store = world, process, world.journal

    def _hop_seconds(self):
        world = self._world
        if world.strikes("slow_journal"):
            seconds = world.random.expovariate(world.random.choice([0.2, 2, 20]))
            world.slow_until = max(world.slow_until, world.loop.now + seconds)
            return seconds
        return _HOP_SECONDS

    async def append(self, subject, body, *, after):
        """Once sent, a record may land whatever becomes of its writer."""
        await _reach(self._process)
        world = self._world
        if error := world.write_error(subject):
            await asyncio.sleep(self._hop_seconds())
            raise error
        answer = world.loop.create_future()
        lost_with_writer = world.random.random() < 0.5

        def land():
            if answer.cancelled() and lost_with_writer:
                return
            try:
                seq = world.write(self._process.name, subject, body, after)
            except FencedError:
                seq = None
            world.loop.call_later(self._hop_seconds(), acknowledge, seq)

        def acknowledge(seq):
            if not answer.done():
                answer.set_result(seq)

        world.loop.call_later(self._hop_seconds(), land, context=Context())
        # Filing a goal is rare and takes several writes, so each gets more chances of a strike.
        chances = {"lease": 0, "record": 6, "summary": 6}.get(subject.split(".")[2], 1)
        if any(world.strikes("strike_at_write") for _ in range(chances)):
            world.strike(self._process)
        seq = await answer
        await _reach(self._process)
        if seq is None:
            raise FencedError(subject)
        return seq

    async def _answer(self, call, *arguments, **options):
        await _reach(self._process)
        result = await call(*arguments, **options)
        await asyncio.sleep(self._hop_seconds())
        return result

    async def sync(self):
        await self._store.sync()

    async def read(self, subject, *, after=0, enough=0):
        return await self._answer(self._store.read, subject, after=after, enough=enough)

    async def last(self, subject):
        return await self._answer(self._store.last, subject)

    async def purge(self, subject, *, through=None):
        await self._answer(self._store.purge, subject, through=through)

    def follow(self, subject, *, after=0):
        self._world.follows.append(records := self._follow(subject, after))
        return records

    async def _follow(self, subject, after):
        async with aclosing(self._store.follow(subject, after=after)) as records:
            async for stored in records:
                await _reach(self._process)
                await asyncio.sleep(self._hop_seconds())
                yield stored

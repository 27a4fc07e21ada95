"""One NATS connection that mends itself, with ordered sends and cheap requests.

Each socket gets a new nats-py client. Its own reconnection would replay buffered messages long
after their senders gave up, and would leave requests waiting for answers that cannot come.
"""

import asyncio
import itertools
import random
import secrets
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar, TypeVarTuple

import nats.errors
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from gavel.cluster.nats.connect import RefusedError, addresses, open_client
from gavel.cluster.nats.internals import DirectClient
from gavel.cluster.telemetry.logs import log
from gavel.protocols.deployment import NatsAccess
from gavel.protocols.errors import UnavailableError

T = TypeVar("T")
Args = TypeVarTuple("Args")
Headers = dict[str, str]

ANSWER_SECONDS = 2.0
_WATCHDOG_SECONDS = 1.0
_FIRST_PAUSE_SECONDS = 0.01
_LONGEST_PAUSE_SECONDS = 0.2
# A try that seems to take longer has been through a sleep of this machine, which is no outage.
_LONGEST_TRY_SECONDS = 10.0
_CLOSE_SECONDS = 1.0
_CHECK_ADDRESS = "Check that it is running and that the address is right."
_CHECK_SERVER = "See its log. A cluster needs most of its servers up, and below max_file_store."


class UnansweredError(Exception):
    """A request may or may not have taken effect, and is worth making again."""


@dataclass(eq=False)
class Listener:
    subject: str
    handler: Callable[[Msg], None]
    on_loss: Callable[[], None] = lambda: None
    subscription: Subscription | None = None


class Channel:
    def __init__(self, access: NatsAccess, name: str, patience_seconds: float | None) -> None:
        self.max_payload_bytes = 0
        self.server_version = (0, 0)
        self.losses = 0
        """How often the connection was lost."""
        self._access = access
        self._name = name
        self._patience_seconds = patience_seconds
        self._loop = asyncio.get_running_loop()
        self._servers = itertools.cycle(random.sample(access.servers, len(access.servers)))
        self._client: DirectClient | None = None
        self._closed = False
        self._trouble = "the connection was lost"
        self._inbox = f"_INBOX.{secrets.token_hex(8)}."
        self._request_numbers = itertools.count()
        self._requests: dict[str, tuple[asyncio.Future[Msg | str], float]] = {}
        """Each with its deadline. One timer serves them all, which is cheaper than one each."""
        self._expiry: tuple[float, asyncio.Handle] | None = None
        self._answers = 0
        self._listeners = {Listener(f"{self._inbox}*", self._on_answer)}
        self._chores: set[asyncio.Task[None]] = set()
        self._mender: asyncio.Task[None] | None = None

    @property
    def connected(self) -> bool:
        return self._client is not None

    @property
    def unsent_bytes(self) -> int:
        return self._client.unsent_bytes if self._client else 0

    async def open(self) -> None:
        try:
            connection = await self.persist(self._connect)
        except RefusedError as error:
            raise UnavailableError(f"NATS at {addresses(self._access)} {error}") from error
        self._mender = asyncio.create_task(self._keep(*connection))

    async def close(self) -> None:
        """Gives clean-ups and unsent messages a moment to get through."""
        try:
            with suppress(TimeoutError, UnansweredError):
                async with asyncio.timeout(_CLOSE_SECONDS):
                    if self._chores and self.connected:
                        await asyncio.wait(self._chores)
                    await self.round_trip()
        finally:
            self._closed = True
            tasks = [task for task in (self._mender, *self._chores) if task]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def send(
        self, subject: str, body: bytes, reply: str = "", headers: Headers | None = None
    ) -> None:
        """Dropped while there is no connection."""
        if self._client:
            self._client.send(subject, body, reply, headers)

    async def request(
        self,
        subject: str | None,
        body: bytes = b"",
        headers: Headers | None = None,
        seconds: float = ANSWER_SECONDS,
    ) -> Msg:
        """One try. With no subject the request is its own answer."""
        if not self._client:
            raise UnansweredError(self._trouble)
        reply = f"{self._inbox}{next(self._request_numbers)}"
        future, deadline = self._loop.create_future(), self._loop.time() + seconds
        self._requests[reply] = future, deadline
        self._expire_at(deadline)
        self.send(subject or reply, body, reply, headers)
        try:
            answer: Msg | str = await future
        finally:
            self._requests.pop(reply, None)
        if isinstance(answer, str):
            raise UnansweredError(answer)
        if answer.headers and answer.headers.get("Status") == "503":
            raise UnansweredError("JetStream is off, still starting or out of disk space")
        return answer

    async def round_trip(self) -> None:
        """The server has then seen all that was sent."""
        await self.request(None)

    async def persist(self, call: Callable[[*Args], Awaitable[T]], *args: *Args) -> T:
        """Repeat a call until it is answered or patience runs out."""
        waited, looked_at, pause = 0.0, time.monotonic(), _FIRST_PAUSE_SECONDS
        while not self._closed:
            try:
                return await call(*args)
            except UnansweredError as error:
                patience = self._patience_seconds
                waited += min(time.monotonic() - looked_at, _LONGEST_TRY_SECONDS)
                looked_at = time.monotonic()
                if patience is not None and waited >= patience:
                    fix = _CHECK_SERVER if self._client else _CHECK_ADDRESS
                    raise UnavailableError(
                        f"NATS at {addresses(self._access)} did not answer within {patience:g} s: "
                        f"{error}. {fix}"
                    ) from error
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        raise UnavailableError("The connection to NATS has been closed.")

    async def listen(self, listener: Listener) -> None:
        """It is subscribed again after each reconnection."""
        self._listeners.add(listener)
        if self._client:
            with suppress(nats.errors.ConnectionClosedError):
                await self._subscribe(self._client, listener)

    async def forget(self, listener: Listener) -> None:
        self._listeners.discard(listener)
        subscription, listener.subscription = listener.subscription, None
        if subscription:
            with suppress(nats.errors.Error, OSError):
                await subscription.unsubscribe()

    def tidy_later(self, chore: Coroutine[Any, Any, None]) -> None:
        """Clean up for a caller that is being cancelled and cannot wait."""
        task = asyncio.create_task(chore)
        self._chores.add(task)
        task.add_done_callback(self._on_tidied)

    def _on_tidied(self, task: asyncio.Task[None]) -> None:
        self._chores.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.warning("nats clean-up failed", error=str(error))

    def _on_answer(self, message: Msg) -> None:
        self._answers += 1
        self._settle(message.subject, message)

    def _settle(self, reply: str, answer: Msg | str) -> None:
        request = self._requests.pop(reply, None)
        if request and not request[0].done():
            request[0].set_result(answer)

    def _expire_at(self, deadline: float) -> None:
        if self._expiry is None or deadline < self._expiry[0]:
            if self._expiry:
                self._expiry[1].cancel()
            self._expiry = deadline, self._loop.call_at(deadline, self._expire, deadline)

    def _expire(self, now: float) -> None:
        self._expiry = None
        for reply, (_, deadline) in list(self._requests.items()):
            if deadline <= now:
                self._settle(reply, "no answer came in time")
        if self._requests:
            self._expire_at(min(deadline for _, deadline in self._requests.values()))

    async def _subscribe(self, client: DirectClient, listener: Listener) -> None:
        def deliver(message: Msg) -> None:
            try:
                if listener in self._listeners:
                    listener.handler(message)
            except Exception:
                log.exception("message not handled", subject=message.subject)

        listener.subscription = await client.listen(listener.subject, deliver)

    async def _connect(self) -> tuple[DirectClient, asyncio.Event]:
        for _ in self._access.servers:
            lost = asyncio.Event()
            try:
                client = await open_client(next(self._servers), self._access, self._name, lost.set)
                for listener in self._listeners:
                    listener.subscription = None
                while late := [each for each in self._listeners if not each.subscription]:
                    for listener in late:
                        await self._subscribe(client, listener)
            except (OSError, nats.errors.Error) as error:
                self._trouble = str(error) or "no greeting came in time"
            else:
                self._client, self.max_payload_bytes = client, client.max_payload
                version = client.connected_server_version
                self.server_version = (version.major, version.minor)
                return client, lost
        raise UnansweredError(self._trouble)

    async def _keep(self, client: DirectClient, lost: asyncio.Event) -> None:
        while True:
            await self._serve(client, lost)
            log.warning("nats connection lost", client=self._name)
            while not self._client:
                try:
                    client, lost = await self._connect()
                except (UnansweredError, RefusedError) as error:
                    self._trouble = str(error)
                    await asyncio.sleep(random.uniform(0.5, 1) * _LONGEST_PAUSE_SECONDS)
            log.info("nats connection restored", client=self._name)

    async def _serve(self, client: DirectClient, lost: asyncio.Event) -> None:
        """Returns when the connection is of no more use."""
        jobs = (self._watch(), lost.wait())
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._disconnect()
            for task in tasks:
                task.cancel()
            deadline = asyncio.timeout(_CLOSE_SECONDS)
            with suppress(OSError, nats.errors.Error):
                async with deadline:
                    await client.close()
            if deadline.expired():
                client.abort()

    def _disconnect(self) -> None:
        self._client, self._trouble = None, "the connection was lost"
        self.losses += 1
        for reply in list(self._requests):
            self._settle(reply, self._trouble)
        for listener in self._listeners:
            listener.on_loss()

    async def _watch(self) -> None:
        """Returns when the server has gone silent."""
        heard = -1
        while self._answers != heard:
            heard = self._answers
            await asyncio.sleep(_WATCHDOG_SECONDS)
            # One silence proves nothing: it may be this process that was stalled.
            for _ in range(2):
                if self._answers == heard:
                    with suppress(UnansweredError):
                        await self.request(None, seconds=2 * _WATCHDOG_SECONDS)

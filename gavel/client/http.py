"""Requests to a remote Gavel, with its errors raised as they would be here."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from functools import cache
from typing import Any, BinaryIO, TypeVar

import httpx2
from pydantic import TypeAdapter, ValidationError

from gavel.agents.proxies import transport_for
from gavel.protocols.errors import (
    ForbiddenError,
    GavelError,
    InputError,
    StorageFullError,
    UnavailableError,
)

T = TypeVar("T")

PATIENCE_SECONDS = 60.0
_BRIEF_SECONDS = 3.0
_RETRY_SECONDS = 0.5
# Of each kind. The rest of a burst waits here, so that few connect and few are turned away.
_AT_ONCE = 16
_LONGEST_WAIT_SECONDS = 60.0
_REMIND_SECONDS = 60.0
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)
_TIMEOUT = httpx2.Timeout(300, connect=10)
# More than two of the server's keep-alives, which come every 15 s.
_STREAM_TIMEOUT = httpx2.Timeout(35, connect=10)


class _OutageError(UnavailableError):
    """The server, or something in front of it or behind it, is away. It may come back."""


class _NoRoomError(GavelError):
    """A 429: nothing was done, and there may be room after `seconds`."""

    def __init__(self, message: str, retry_after: str) -> None:
        super().__init__(message)
        self.seconds = max(float(retry_after), _RETRY_SECONDS) if retry_after.isdecimal() else 5.0


class Api:
    def __init__(
        self,
        url: str,
        client: httpx2.AsyncClient,
        announce: Callable[[str], None],
        *,
        patient: bool = True,
    ) -> None:
        """Unless `patient`, a 429 is an error, and an outage is waited out only briefly."""
        self._patient = patient
        self.url, self.client, self.announce = url, client, announce
        self.submitting = asyncio.Semaphore(_AT_ONCE)
        self._reading = asyncio.Semaphore(_AT_ONCE)
        self._opening = asyncio.Semaphore(_AT_ONCE)
        self._told_at: dict[str, float] = {}
        self._refused_at = -math.inf

    async def get(self, shape: type[T], path: str, **query: Any) -> T:
        given = {name: value for name, value in query.items() if value is not None}
        return self.read(shape, (await self.patiently("GET", path, params=given)).content)

    def read(self, shape: type[T], body: str | bytes) -> T:
        """Fields that a newer server has added are left out."""
        try:
            found: T = _adapter(shape).validate_json(body, extra="ignore")
        except ValidationError:
            raise UnavailableError(
                f"The answer of {self.url} cannot be read. Check that the URL is Gavel's, and that "
                "its version is no older than this one."
            ) from None
        return found

    async def once(self, method: str, path: str, **parts: Any) -> httpx2.Response:
        """Only a 429 is tried again."""
        while True:
            try:
                async with self._reading if method == "GET" else nullcontext():
                    began = time.monotonic()
                    return await self._send(method, path, **parts)
            except httpx2.RequestError as error:
                raise self._unreachable(error) from None
            except _NoRoomError as error:
                await self._wait_for_room(error, time.monotonic() - began)

    async def _send(
        self, method: str, path: str, into: BinaryIO | None = None, **parts: Any
    ) -> httpx2.Response:
        """With `into`, the answer's body takes the place of what that file holds."""
        async with self.client.stream(method, path, **parts) as response:
            if into and response.is_success:
                into.truncate(into.seek(0))
                async for piece in response.aiter_bytes():
                    into.write(piece)
            else:
                await response.aread()
        return self._checked(response)

    async def patiently(self, method: str, path: str, **parts: Any) -> httpx2.Response:
        """For a request that is safe to repeat: waits out a restart of the server."""
        since = None
        while True:
            try:
                return await self.once(method, path, **parts)
            except _OutageError as error:
                since = await self._wait(error, since)

    async def frames(self, path: str, **query: bool) -> AsyncGenerator[tuple[str, str]]:
        """The name and data of each server-sent event, with no gap or repeat. The caller stops."""
        last_id, since = "0", None
        while True:
            outage = _OutageError(f"Gavel at {self.url} ended the stream. The goal goes on.")
            try:
                async with AsyncExitStack() as held:
                    source = await self._open_stream(held, path, query, last_id)
                    try:
                        async for event in source:
                            last_id = event.id or last_id
                            yield event.event, event.data
                    finally:
                        # Even a keep-alive, which is no event, shows that the server was back.
                        since = None if source.response.num_bytes_downloaded else since
            except httpx2.RequestError as error:
                outage = self._unreachable(error)
            except _OutageError as error:
                outage = error
            since = await self._wait(outage, since)

    async def _open_stream(
        self, held: AsyncExitStack, path: str, query: dict[str, bool], last_id: str
    ) -> httpx2.EventSource:
        async with self._opening:
            while True:
                opening = self.client.sse(
                    path,
                    params=query,
                    headers={"last-event-id": last_id},
                    timeout=_STREAM_TIMEOUT,
                    # A plan or a result is one event, of any size that the journal holds.
                    max_event_size=None,
                )
                source = await held.enter_async_context(opening)
                try:
                    if not source.response.is_success:
                        await source.response.aread()
                    self._checked(source.response)
                    return source
                except _NoRoomError as error:
                    await held.aclose()
                    await self._wait_for_room(error, 0)

    async def _wait_for_room(self, error: _NoRoomError, sending_seconds: float) -> None:
        if not self._patient:
            raise error
        self._refused_at = time.monotonic()
        self._tell(f"Waiting for room at {self.url}; Ctrl-C stops. {error}")
        # Each try sends its files again, which must not keep the line and the server busy.
        await asyncio.sleep(min(max(error.seconds, 4 * sending_seconds), _LONGEST_WAIT_SECONDS))

    async def _wait(self, error: _OutageError, since: float | None) -> float:
        seconds = PATIENCE_SECONDS if self._patient else _BRIEF_SECONDS
        # A 429 shows that the server was back, so this is another outage.
        if since is None or since < self._refused_at:
            since = time.monotonic()
            self._tell(f"No answer from {self.url}; trying again for {seconds:g} s.")
        elif time.monotonic() > since + seconds:
            raise error
        await asyncio.sleep(_RETRY_SECONDS)
        return since

    def _tell(self, line: str) -> None:
        """Once for all the requests that meet the same thing."""
        if (now := time.monotonic()) > self._told_at.get(line, -math.inf) + _REMIND_SECONDS:
            self._told_at[line] = now
            self.announce(line)

    def _unreachable(self, error: httpx2.RequestError) -> _OutageError:
        return _OutageError(
            f"Gavel at {self.url} does not answer ({str(error) or type(error).__name__}). "
            "Check the URL, and that the server is up."
        )

    def _checked(self, response: httpx2.Response) -> httpx2.Response:
        status = response.status_code
        if response.is_success:
            return response
        try:
            message = str(response.json()["error"]["message"])
        except (ValueError, LookupError, TypeError):
            message = (
                f"{self.url} answered with HTTP {status}, and not as Gavel does. Check the URL."
            )
        if status in (502, 503, 504):
            raise _OutageError(message)
        if status == 403:
            raise ForbiddenError(message)
        if status == 507:
            raise StorageFullError(message)
        if status == 429:
            raise _NoRoomError(message, response.headers.get("retry-after", ""))
        raise (GavelError if status >= 500 else InputError)(message)


@asynccontextmanager
async def open_api(
    url: str,
    token: str,
    announce: Callable[[str], None],
    transport: httpx2.AsyncBaseTransport | None = None,
    *,
    patient: bool = True,
) -> AsyncIterator[Api]:
    async with httpx2.AsyncClient(
        base_url=f"{url}/v1",
        headers={"authorization": f"Bearer {token}"},
        timeout=_TIMEOUT,
        transport=transport or transport_for(url, connections=None),
        limits=httpx2.Limits(max_connections=None),
    ) as client:
        yield Api(url, client, announce, patient=patient)

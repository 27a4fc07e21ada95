"""Creates the streams, and gives them size limits where they need some.

A clustered server that reaches its `max_file_store` leads no stream, so nothing can be read or
deleted. It sets aside the room for each limit, and a stream at its limit only refuses writes.
"""

import asyncio
from typing import Any

from gavel.cluster.nats.channel import Channel
from gavel.cluster.nats.streams import (
    NEEDS_MAX_BYTES,
    SUBJECTS_OVERLAP,
    LimitError,
    Stream,
    Streams,
    parse,
)
from gavel.cluster.telemetry.logs import log
from gavel.protocols.deployment import NatsAccess
from gavel.protocols.errors import StorageFullError, UnavailableError

_DEFAULT_BYTES = 16 * 2**30
_LEAST_BYTES = 2**20
_REPORT_SECONDS, _REPORT_TRIES = 0.25, 20


class Provisioning:
    """Call it again after `UnansweredError`."""

    def __init__(self, channel: Channel, streams: Streams, access: NatsAccess) -> None:
        self._channel = channel
        self._streams = streams.all
        self._access = access
        self._room_bytes = int((access.store_gb or 0) * 2**30)
        """For all the streams together, or 0 while they need no limit."""
        self._ours_to_limit: set[str] = set()
        self._tries_left = 0
        """Once a cluster has granted the room, it refuses only until its servers next report."""

    async def __call__(self) -> None:
        while True:
            found = await self._list()
            try:
                if not found and self._access.replicas > 1 and not self._access.store_gb:
                    # A cluster of 2.15 goes by its servers' last reports, and so grants a quick
                    # run of limits that add up to too much. One stream asks for all of it first.
                    await self._provide(self._streams[0], None, 100)
                    self._tries_left = _REPORT_TRIES
                    continue
                for stream in self._streams:
                    await self._provide(stream, found.get(stream.name), stream.layout.percent)
                return
            except LimitError as error:
                # The server checks the name first, so a stream that another process creates at
                # that very moment is taken for a different one with the same subjects.
                if error.code == SUBJECTS_OVERLAP and (await self._list()).keys() - found.keys():
                    continue
                if error.code != NEEDS_MAX_BYTES or self._room_bytes:
                    raise
                self._room_bytes = _DEFAULT_BYTES
            except StorageFullError as error:
                if self._tries_left:
                    self._tries_left -= 1
                    await asyncio.sleep(_REPORT_SECONDS)
                    continue
                # Only by refusing does a server tell how much it has.
                if self._room_bytes > _LEAST_BYTES and not self._access.store_gb:
                    self._room_bytes //= 2
                    continue
                problem = (
                    "NATS cannot set aside the room for Gavel's streams. Lower store_gb in [nats], "
                    "or raise the server's max_file_store and the account's limits on storage."
                )
                if any(stream.name not in found for stream in self._streams):
                    raise UnavailableError(problem) from error
                log.warning("streams keep their size", cause=problem)
                return

    async def _list(self) -> dict[str, dict[str, Any]]:
        answer = await self._channel.request("$JS.API.STREAM.LIST", b'{"subject":"gavel.>"}')
        found = {info["config"]["name"]: info for info in parse(answer.data).get("streams") or ()}
        for stream in self._streams:
            config = found[stream.name]["config"] if stream.name in found else {}
            stream.replicated = config.get("num_replicas", self._access.replicas) > 1
            if stream.replicated and self._channel.server_version < (2, 10):
                raise UnavailableError(
                    "Streams with replicas need nats-server 2.10 or later, since an older cluster "
                    "lets two writers pass one fence. Upgrade nats-server, or use a single server."
                )
            if self._access.store_gb or config.get("max_bytes", -1) < 0:
                self._ours_to_limit.add(stream.name)
            if stream.replicated and not self._room_bytes:
                self._room_bytes = _DEFAULT_BYTES
        return found

    async def _provide(self, stream: Stream, info: dict[str, Any] | None, percent: int) -> None:
        layout = stream.layout
        config = {
            "name": stream.name,
            "subjects": [layout.subjects, stream.marker],
            "storage": "file",
            "num_replicas": self._access.replicas,
            "allow_direct": layout.last_only,
            "allow_rollup_hdrs": True,
            **(info["config"] if info else {}),
            # In all of version 0.1's streams, the server dropped a replaced record itself.
            "max_msgs_per_subject": 1 if layout.last_only and not layout.erases else -1,
        }
        if self._room_bytes and stream.name in self._ours_to_limit:
            share = self._room_bytes * percent // 100
            # A limit below what a stream holds would drop its oldest records.
            least = info["state"]["bytes"] + share // 4 if info else 0
            if (limit := config.get("max_bytes", -1)) > 0:
                least = min(least, limit)
            config |= {"max_bytes": max(share, least), "discard": "new"}
        if info is None or config != info["config"]:
            await stream.ask("STREAM.UPDATE" if info else "STREAM.CREATE", config)

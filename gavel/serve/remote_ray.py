"""Keeps the nodes running on an existing Ray cluster, through a driver that is replaced at need."""

import asyncio
import json
import os
import re
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from gavel.cluster.nodes.jobs import ClusterSpec
from gavel.cluster.ray.driver_process import DriverProcess, JoinRay
from gavel.cluster.ray.internals import DRIVER_SETTINGS
from gavel.cluster.telemetry.logs import log, redact
from gavel.protocols.errors import InputError, UnavailableError

FIRST_CONTACT_SECONDS = 60.0
_SILENT_SECONDS = 20
_CONNECT_SECONDS = 5.0
_RETRY_SECONDS = 2.0
_MAX_LINE_CHARS = 2000
_ADDRESS = re.compile(r"\[?(?P<host>[\w.:-]+?)\]?:(?P<port>\d{1,5})")


def check_address(address: str) -> None:
    parts = _ADDRESS.fullmatch(address)
    if address != "auto" and not (parts and 0 < int(parts["port"]) < 2**16):
        raise InputError(
            f"{address!r} is not a Ray address. Give the head's HOST:PORT, such as head:6379, or "
            "auto. Run gavel serve on a node of that cluster: ray:// addresses do not work."
        )


class RemoteRay:
    def __init__(self, ray: JoinRay, spec: ClusterSpec, folder: Path) -> None:
        self.spec = spec
        self.proven: ClusterSpec | None = None
        """The last spec that started."""
        self._ray = ray
        self._folder = folder
        self._driver: DriverProcess | None = None
        """The last one that joined."""
        self._applying = asyncio.Lock()
        printed, self._output = os.pipe()
        threading.Thread(target=_copy_to_log, args=(printed,), daemon=True).start()

    async def change(self, spec: ClusterSpec) -> None:
        """Raises `UnavailableError` if it cannot start. Away from Ray, it is kept for later."""
        async with self._applying:
            if self._driver:
                with suppress(ConnectionError):
                    await self._apply(self._driver, spec)
            self.spec = spec

    async def run(self) -> None:
        """Keep the nodes running. Raises only if the cluster or the spec has never worked."""
        began, last_cause, address = time.monotonic(), "", self._ray.address
        while True:
            try:
                await self._supervise()
            except OSError as error:
                cause = str(error).rstrip(".") or "it does not answer"
            if not self._driver and time.monotonic() - began > FIRST_CONTACT_SECONDS:
                raise UnavailableError(
                    f"Cannot join Ray at {address}: {cause}. Check the address, the token "
                    "(RAY_AUTH_TOKEN) and Ray's version, and run gavel serve on one of its nodes."
                )
            if cause != last_cause:
                log.warning("cannot reach Ray; trying again", address=address, cause=cause)
            last_cause = cause
            await asyncio.sleep(_RETRY_SECONDS)

    async def _supervise(self) -> None:
        # Ray itself takes minutes to find that nothing listens.
        if parts := _ADDRESS.fullmatch(self._ray.address):
            async with asyncio.timeout(_CONNECT_SECONDS):
                _, writer = await asyncio.open_connection(parts["host"], int(parts["port"]))
            writer.close()
        driver = DriverProcess(
            self._ray,
            _SILENT_SECONDS,
            # Ray puts a driver's folder on every worker's import path.
            cwd=self._folder,
            env=os.environ | DRIVER_SETTINGS,
            stdout=self._output,
            stderr=self._output,
        )
        try:
            await driver.joined()
            log.info("joined Ray", address=self._ray.address)
            self._driver = driver
            await self._rebuild(driver)
            await driver.lost()
        finally:
            await driver.stop()

    async def _rebuild(self, driver: DriverProcess) -> None:
        while True:
            async with self._applying:
                try:
                    return await self._apply(driver, self.spec)
                except UnavailableError as error:
                    if self.proven is None:
                        raise
                    log.error(
                        "the nodes did not start; trying the last good config", cause=str(error)
                    )
                    self.spec = self.proven
            await asyncio.sleep(_RETRY_SECONDS)

    async def _apply(self, driver: DriverProcess, spec: ClusterSpec) -> None:
        await driver.apply(spec, has_run=spec == self.proven)
        self.proven = spec


def _copy_to_log(descriptor: int) -> None:
    """Ray's own code prints plain text, which must not break a stream of JSON lines."""
    with os.fdopen(descriptor, encoding="utf-8", errors="replace") as printed:
        for text in filter(None, map(str.strip, printed)):
            with suppress(ValueError):
                if isinstance(json.loads(text), dict):
                    sys.stderr.write(f"{redact(text)}\n")
                    continue
            log.warning(text[:_MAX_LINE_CHARS], logger="ray")

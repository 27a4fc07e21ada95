"""The one scrape target: it asks every node over the bus, and adds up what they answer."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from itertools import accumulate
from typing import NamedTuple

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from gavel.cluster.telemetry.metrics import (
    COORDINATORS,
    METRICS,
    READING,
    Labels,
    Metric,
    Reading,
    Sample,
)
from gavel.protocols import subjects
from gavel.protocols.errors import UnavailableError
from gavel.protocols.ports import Bus

MAX_SERIES = 2000
"""For each metric. Further ones are added up under the label value `other`."""
# A killed node takes with it what it has counted since it last answered.
POLL_SECONDS = 5.0
_ANSWER_SECONDS = 1.0
_FORGET_SECONDS = 3600.0

_Parts = defaultdict[int, float]


class _Heard(NamedTuple):
    at: float
    reading: Reading


class Totals(Collector):
    """Adds each node's growth to totals of its own, so no counter falls when a node goes."""

    def __init__(self, now: float) -> None:
        self._began = now
        self._nodes: dict[str, _Heard] = {}
        self._series: dict[str, dict[Labels, _Parts]] = {
            name: {} if metric.labels else {(): defaultdict(float)}
            for name, metric in METRICS.items()
        }
        for role in ("leader", "standby"):
            self._parts(Sample(COORDINATORS.name, (role,), 0))

    def add(self, reading: Reading, now: float) -> None:
        known = self._nodes.get(reading.node)
        if known and reading.age_seconds < known.reading.age_seconds:
            return
        self._nodes[reading.node] = _Heard(now, reading)
        # What a node counted before we knew of it may have been exported by an earlier server.
        has_past = not known and reading.age_seconds > min(now - self._began, _FORGET_SECONDS)
        earlier = reading.counts if has_past else known.reading.counts if known else ()
        before = {(s.name, s.labels, s.part): s.value for s in earlier}
        for sample in reading.counts:
            growth = sample.value - before.get((sample.name, sample.labels, sample.part), 0)
            self._parts(sample)[sample.part] += max(growth, 0)

    def heard_since(self, since: float) -> set[str]:
        return {name for name, (at, _) in self._nodes.items() if at >= since}

    def live_since(self, since: float) -> set[str]:
        return {name for name in self.heard_since(since) if not self._nodes[name].reading.last}

    def refresh(self, since: float) -> None:
        """Set the gauges from the nodes heard since then. One that nobody gives falls to 0."""
        for name in self._nodes.keys() - self.heard_since(since - _FORGET_SECONDS):
            del self._nodes[name]
        for name, series in self._series.items():
            for parts in series.values() if METRICS[name].kind == "gauge" else ():
                parts[0] = 0
        gauges = [s for node in self.live_since(since) for s in self._nodes[node].reading.gauges]
        for sample in gauges:
            # For a moment two leaders may describe the same market.
            parts = self._parts(sample)
            parts[0] = max(parts[0], sample.value)
        for role, count in Counter(s for s in gauges if s.name == COORDINATORS.name).items():
            self._parts(role)[0] = count

    def _parts(self, sample: Sample) -> _Parts:
        metric, labels = METRICS.get(sample.name), sample.labels
        # During an upgrade, a node may count what this version does not know.
        if metric is None or len(labels) != len(metric.labels):
            return defaultdict(float)
        series = self._series[metric.name]
        if labels not in series and len(series) >= MAX_SERIES:
            labels = ("other",) * len(labels)
        return series.setdefault(labels, defaultdict(float))

    def collect(self) -> Iterator[Family]:
        for name, series in self._series.items():
            yield _family(METRICS[name], sorted(series.items()))


def _family(metric: Metric, series: list[tuple[Labels, _Parts]]) -> Family:
    if metric.kind == "histogram":
        histogram = HistogramMetricFamily(metric.name, metric.help, labels=metric.labels)
        bounds = [*map(floatToGoString, metric.buckets), "+Inf"]
        for labels, parts in series:
            counts = accumulate(parts[index] for index in range(len(bounds)))
            histogram.add_metric(labels, list(zip(bounds, counts, strict=True)), parts[len(bounds)])
        return histogram
    kind = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
    family = kind(metric.name, metric.help, labels=metric.labels)
    for labels, parts in series:
        family.add_metric(labels, parts[0])
    return family


class _Scraper:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._asked_at = time.monotonic()
        self._totals = Totals(self._asked_at)
        self._answered = asyncio.Event()
        self._asking = asyncio.Lock()

    def receive(self, body: bytes) -> None:
        self._totals.add(READING.decode(body), time.monotonic())
        self._answered.set()

    async def poll(self) -> None:
        while True:
            await self._ask()
            await asyncio.sleep(POLL_SECONDS)

    async def _ask(self) -> None:
        async with self._asking:
            previous, self._asked_at = self._asked_at, time.monotonic()
            awaited = self._totals.live_since(previous)
            self._bus.publish(subjects.SCRAPE, b"")
            with suppress(TimeoutError):
                async with asyncio.timeout(_ANSWER_SECONDS if awaited else _ANSWER_SECONDS / 4):
                    while not awaited or awaited - self._totals.heard_since(self._asked_at):
                        self._answered.clear()
                        await self._answered.wait()
            # A node that is slow once still counts as alive.
            self._totals.refresh(since=previous)

    async def page(self, _: web.Request) -> web.Response:
        await self._ask()
        headers = {"Content-Type": CONTENT_TYPE_LATEST}
        return web.Response(body=generate_latest(self._totals), headers=headers)


@asynccontextmanager
async def serving_metrics(bus: Bus, *, host: str, port: int) -> AsyncIterator[str]:
    """Gives the URL to scrape. Port 0 takes a free one."""
    scraper, app = _Scraper(bus), web.Application()
    app.router.add_get("/metrics", scraper.page)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_ANSWER_SECONDS)
    await runner.setup()
    unsubscribe = await bus.subscribe(subjects.READINGS, scraper.receive)
    polling = asyncio.create_task(scraper.poll())
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise UnavailableError(
                f"Cannot serve metrics on {host}:{port}: {error.strerror}. "
                "Choose another with --metrics-port, or metrics_port under [server]."
            ) from None
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}/metrics"
    finally:
        polling.cancel()
        await runner.cleanup()
        await unsubscribe()

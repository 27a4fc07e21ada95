import asyncio
import json
import time
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from gavel.cluster.nodes.agent_node import AgentNode
from gavel.cluster.telemetry import metrics
from gavel.cluster.telemetry.instruments import instrumented_agent, instrumented_coordinator
from gavel.cluster.telemetry.metrics import Reading, Sample
from gavel.cluster.telemetry.metrics_server import MAX_SERIES, Totals, serving_metrics
from gavel.cluster.telemetry.tracing import trace_id
from gavel.protocols.errors import UnavailableError
from support.endpoint import error, in_turn
from support.solo import solo, worker
from support.waiting import until

MODELS = {
    "cheap": {"input_usd_per_mtok": 1, "output_usd_per_mtok": 1},
    "dear": {"input_usd_per_mtok": 20, "output_usd_per_mtok": 20},
}


class Page:
    def __init__(self, text):
        self.samples = [s for f in text_string_to_metric_families(text) for s in f.samples]

    def __call__(self, name, **labels):
        found = [
            sample.value
            for sample in self.samples
            if sample.name == f"gavel_{name}" and labels.items() <= sample.labels.items()
        ]
        assert found, f"no series {name} {labels}"
        return sum(found)


async def scrape(url):
    async with aiohttp.request("GET", url) as response:
        return Page(await response.text())


def instrumented(gavel, name):
    node = gavel.nodes[name]
    if isinstance(node, AgentNode):
        return instrumented_agent(node._agent, name, gavel.link.bus)
    return instrumented_coordinator(node, gavel.environ)


@asynccontextmanager
async def watched(gavel):
    async with AsyncExitStack() as stack:
        server = serving_metrics(gavel.link.bus, host="127.0.0.1", port=0)
        url = await stack.enter_async_context(server)
        for name in gavel.nodes:
            await stack.enter_async_context(instrumented(gavel, name))
        yield url


async def test_an_escalation_shows_in_series_that_began_at_zero(stage):
    replies = in_turn(error(500, "Oops."), "Wrong.", "Right.")
    async with stage(replies, worker(), models=MODELS) as (gavel, endpoint), watched(gavel) as url:
        before = await scrape(url)
        result = await gavel.run("Goal", **solo(checks=[{"contains": "Right"}]))
        after = await scrape(url)
    counted = {
        "wins_total": 3,
        "bids_total": 6,
        "time_to_award_seconds_count": 3,
        "escalations_total": 1,
        "check_failures_total": 1,
        "attempts_total": 2,
        "model_errors_total": 1,
        "model_call_seconds_count": len(endpoint.requests),
        "tokens_total": result.tokens,
        "spend_usd_total": pytest.approx(result.spent_usd),
        "goals_started_total": 1,
        "handovers_total": 0,
        "repairs_total": 0,
    }
    assert {name: after(name) for name in counted} == counted
    assert not any(before(name) for name in counted)
    assert after("attempts_total", model=result.tasks[0].model, outcome="success") == 1
    assert after("auctions_total", skill="work") >= 1
    assert (after("bidders", skill="work"), after("goals", status="done")) == (2, 1)


async def test_a_take_over_counts_nothing_twice_and_shows_what_is_stuck(
    stage, quick_leases, monkeypatch
):
    async def hang(request):
        await asyncio.sleep(60)

    async with stage(hang, worker()) as (gavel, endpoint), watched(gavel) as url:
        agent, leader = gavel.nodes
        await gavel.submit("Goal", **solo())
        await until(lambda: endpoint.requests)
        assert (await scrape(url))("utilisation_ratio", specialist="worker") == 1 / 32
        async with instrumented(gavel, await gavel.start()):
            await gavel.stop(leader)
            await gavel.stop(agent)
            async with asyncio.timeout(30):
                while not (page := await scrape(url))("handovers_total"):
                    await asyncio.sleep(0.1)
            assert (page("wins_total"), page("goals_started_total")) == (1, 1)
            assert (page("waiting_tasks", skill="work"), page("bidders", skill="work")) == (1, 0)
            assert (page("goals", status="running"), page("stalled_goals")) == (1, 0)
            monkeypatch.setattr(metrics, "STALLED_SECONDS", 0)
            assert (await scrape(url))("stalled_goals") == 1


def test_totals_only_grow_and_leave_out_what_an_earlier_server_exported():
    totals = Totals(now=100)

    def report(node, age, count, now):
        counts = (Sample(metrics.ROLLBACKS.name, (), count), Sample("gavel_newer", (), 1))
        totals.add(Reading(node=node, age_seconds=age, counts=counts), now)
        totals.refresh(since=now)
        return Page(generate_latest(totals).decode())("rollbacks_total")

    assert report("old", age=50, count=40, now=101) == 0
    assert report("old", age=52, count=43, now=103) == 3
    assert report("old", age=51, count=41, now=103) == 3
    assert report("reborn", age=1, count=2, now=110) == 5
    assert report("reborn", age=9000, count=2, now=9109) == 5
    assert report("old", age=9060, count=43, now=9111) == 5


def test_series_are_bounded():
    totals = Totals(now=0)
    counts = tuple(Sample(metrics.AUCTIONS.name, (f"s{n}",), 1) for n in range(MAX_SERIES + 5))
    totals.add(Reading(node="a", age_seconds=0, counts=counts), now=1)
    assert Page(generate_latest(totals).decode())("auctions_total", skill="other") == 5


async def test_a_port_in_use_is_named(link):
    async with serving_metrics(link.bus, host="127.0.0.1", port=0) as url:
        port = int(url.split(":")[2].split("/")[0])
        with pytest.raises(UnavailableError, match=f"{port}.*--metrics-port"):
            async with serving_metrics(link.bus, host="127.0.0.1", port=port):
                pass


@asynccontextmanager
async def collector():
    spans = []

    async def receive(request):
        assert request.headers["X-Key"] == "the-collector-key"
        batch = ExportTraceServiceRequest.FromString(await request.read())
        spans.extend(
            s for r in batch.resource_spans for scope in r.scope_spans for s in scope.spans
        )
        return web.Response()

    app = web.Application()
    app.router.add_post("/v1/traces", receive)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}", spans
    finally:
        await runner.cleanup()


@pytest.mark.parametrize("capture", [False, True])
async def test_a_goal_is_one_trace_with_prompts_only_on_request(stage, capture):
    began = time.time_ns()
    async with collector() as (address, spans):
        tracing = {"endpoint": address, "headers_env": {"X-Key": "KEY"}, "capture_content": capture}
        settings = {"tracing": tracing, "environ": {"KEY": "the-collector-key"}}
        async with stage(in_turn("Plums."), worker(), **settings) as (gavel, _), watched(gavel):
            result = await gavel.run("Name a fruit", **solo())
            await gavel.goals.filed(await gavel.state(result.id))
    chat, award, goal = sorted(spans, key=lambda span: span.start_time_unix_nano, reverse=True)
    assert [s.name for s in (goal, award, chat)] == [
        "invoke_workflow goal",
        "invoke_agent worker",
        "chat fake",
    ]
    assert {int.from_bytes(span.trace_id) for span in spans} == {trace_id(result.id)}
    parents = [span.parent_span_id for span in (goal, award, chat)]
    assert parents == [b"", goal.span_id, award.span_id]
    assert began < goal.start_time_unix_nano < chat.end_time_unix_nano < goal.end_time_unix_nano
    assert ("fruit" in str(spans), "Plums" in str(spans)) == (capture, capture)
    if capture:
        attributes = {pair.key: pair.value.string_value for pair in chat.attributes}
        assert json.loads(attributes["gen_ai.output.messages"])[0]["role"] == "assistant"

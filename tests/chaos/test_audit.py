"""Each counter of `gavel chaos` can fail: a real run's evidence is doctored, and audited again."""

import asyncio
import copy
import time
from random import Random

import pytest

from gavel.chaos import plugin
from gavel.chaos.audit import Journalled, audit
from gavel.chaos.endpoint import MAX_OUTPUT_TOKENS, PRICES, Endpoint
from gavel.chaos.ledger import SEND, STORE, URL_VARIABLE, Grant, Ledger, Strike
from gavel.chaos.user import User
from gavel.cluster.nats.connection import connect
from gavel.protocols.steps import Replied
from support.market import market
from support.nats import running_server
from support.office import OTHERS_OFF, named, replace, shorten_leases
from support.waiting import until

COUNTERS = (
    "goals_lost",
    "recorded_calls_repeated",
    "effects_repeated",
    "overspend_tokens",
    "overspend_usd",
    "broken_streams_taken",
)


async def one_goal_with_a_crash(folder, patch):
    ledger = Ledger()
    endpoint = Endpoint(ledger, Random(0))
    model = {"max_output_tokens": MAX_OUTPUT_TOKENS, **PRICES}
    with running_server(folder / "nats") as server:
        async with endpoint.serving(), connect(server.access, "test") as link:
            patch.setenv(URL_VARIABLE, endpoint.url)
            models = {"m": model | {"base_url": f"{endpoint.url}/v1"}}
            async with market(
                link,
                folder,
                endpoint,
                plugin.drill,
                plugin.routine,
                models=models,
                specialists=OTHERS_OFF,
            ) as gavel:
                user = User(gavel.goals, ledger)
                working = asyncio.create_task(user.run())
                await until(lambda: ledger.calls and ledger.calls[-1][1:3] == ("c", 2))
                user.submitting = False
                ledger.strikes.append(Strike("agent_kill", *named(gavel, "drill"), time.time()))
                await replace(gavel, "drill")
                await working
                (id,) = ledger.grants
                goal = Journalled(await gavel.goals.history(id), await gavel.goals.step_logs(id))
    return ledger, id, goal


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        shorten_leases(patch)
        patch.setattr("gavel.chaos.user._GRANT_TOKENS", 10**6)
        patch.setattr("gavel.chaos.user.GOALS_IN_FLIGHT", 1)
        patch.setattr("gavel.chaos.endpoint._MODEL_SECONDS", (0.2, 0.2))
        patch.setattr("gavel.chaos.endpoint._BREAKING_SHARE", 0)
        patch.setattr("gavel.chaos.endpoint._TOOL_SECONDS", (0, 0))
        return asyncio.run(one_goal_with_a_crash(tmp_path_factory.mktemp("chaos"), patch))


@pytest.fixture
def run(evidence):
    return copy.deepcopy(evidence)


def broken(ledger, id, goal):
    report = audit(ledger, {id: goal}, 1)
    counts = {name: count for name in COUNTERS if (count := getattr(report, name))}
    assert report.passed == (not counts)
    return counts


def call_at(ledger, task, step):
    found = next(call for call in ledger.calls if call[1:3] == (task, step))
    return found._replace(tokens=0, nano_usd=0)


def test_a_call_in_flight_is_counted_apart(run):
    ledger, id, goal = run
    report = audit(ledger, {id: goal}, 1)
    assert (report.broken, report.in_flight_calls_repeated, report.hand_overs) == ([], 1, 1)
    assert not audit(ledger, {id: goal}, 2).passed


@pytest.mark.parametrize(("task", "step"), [("a", 0), ("a", 1), ("c", 0), ("c", 2)])
def test_a_call_that_no_crash_explains(run, task, step):
    run[0].enter(call_at(run[0], task, step))
    assert broken(*run) == {"recorded_calls_repeated": 1}


def test_a_crash_does_not_excuse_a_call_that_was_recorded_twice(run):
    ledger, _, goal = run
    lost = next(n for n, call in enumerate(ledger.calls) if call[1:3] == ("c", 2))
    last_log = list(goal.logs.values())[-1]
    replied = next(entry for entry in last_log if isinstance(entry, Replied))
    message = replied.reply.message.model_copy(update={"content": f"receipt {lost}"})
    reply = replied.reply.model_copy(update={"message": message})
    place = last_log.index(replied)
    last_log[:0] = [last_log[place - 1], replied.model_copy(update={"reply": reply})]
    assert broken(*run) == {"recorded_calls_repeated": 1}


@pytest.mark.parametrize(("step", "key"), [(SEND, ""), (STORE, "another key")])
def test_an_effect_that_happened_twice(run, step, key):
    run[0].enter(call_at(run[0], "a", step)._replace(key=key))
    assert broken(*run)["effects_repeated"] == 1


def test_a_budget_that_was_passed_before_it_was_raised(run):
    ledger, id, _ = run
    ledger.grants[id] = [Grant(0, ledger.calls[0].tokens - 7), Grant(1, 10**6)]
    assert broken(*run) == {"overspend_tokens": 7}
    ledger.grants[id] = [Grant(0, sum(call.nano_usd for call in ledger.calls) - 500, "nano_usd")]
    assert broken(*run) == {"overspend_usd": 5e-7}


def test_a_stream_that_broke_off_may_be_made_again_but_is_no_answer(run):
    calls = run[0].calls
    run[0].enter(call_at(run[0], "a", 0)._replace(broke_off=True))
    assert broken(*run) == {}
    calls[0] = calls[0]._replace(broke_off=True)
    assert broken(*run) == {"broken_streams_taken": 1}


def test_a_goal_that_vanished_did_not_end_or_lacks_an_effect(run):
    ledger, id, goal = run
    assert broken(ledger, id, Journalled((), {}))["goals_lost"] == 1
    assert broken(ledger, id, goal._replace(records=goal.records[:-1])) == {"goals_lost": 1}
    holed = [r for r in goal.records if all(event.kind != "awarded" for event in r.events)]
    assert broken(ledger, id, goal._replace(records=holed))["goals_lost"] == 1
    ledger.calls = [c._replace(goal="other") if c[1:3] == ("b", SEND) else c for c in ledger.calls]
    assert broken(ledger, id, goal) == {"goals_lost": 1}

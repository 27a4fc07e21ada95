"""A leading coordinator among many goals, on real NATS."""

import asyncio
import threading

from gavel.cluster.goals import track_records
from gavel.cluster.nodes import awarded_boards
from gavel.cluster.nodes.backlog import Backlog
from gavel.cluster.nodes.term import Term
from gavel.protocols import subjects
from gavel.protocols.commands import COMMAND, Cancel, Pause, Resume
from support.endpoint import calls
from support.goals import staffed, task, task_of
from support.track_record import stored_record
from support.waiting import until

ONE = {"strategy": "solo", "tasks": [task("a")]}


def leader(gavel):
    return next(name for name in gavel.nodes if name.startswith("coordinator"))


async def test_users_take_turns_in_the_backlog_and_priority_orders_their_own():
    done = asyncio.Queue()
    async with asyncio.TaskGroup() as tasks:
        backlog = Backlog(done.put, tasks)
        for goal, priority in (("ann1", 0), ("ann2", 0), ("ann3", 5), ("bob1", 0), ("ann1", 0)):
            backlog.add(goal, goal[:3], priority)
    assert [done.get_nowait() for _ in range(done.qsize())] == ["ann3", "bob1", "ann1", "ann2"]


async def test_a_command_does_not_wait_for_new_goals(link, tmp_path, endpoint, monkeypatch):
    answer, go_on, adopt = threading.Event(), asyncio.Event(), Term._adopt
    endpoint.handler = lambda request: answer.wait(60) and "Done."
    async with staffed(link, tmp_path, endpoint) as gavel:
        first = await gavel.submit("Go", **ONE)
        await until(lambda: endpoint.requests)

        async def slowly(term, goal):
            if goal in new[:-1] or len(new) < 20:
                await go_on.wait()
            await adopt(term, goal)

        monkeypatch.setattr(Term, "_adopt", slowly)
        new = []
        for _ in range(20):
            new.append(await gavel.submit("Go", **ONE))
        for id in (first, new[-1]):
            await gavel.goals.command(id, Cancel())
            assert (await gavel.result(id, 10)).status == "cancelled"
        go_on.set()
        answer.set()
        assert {(await gavel.result(id)).status for id in new[:-1]} == {"done"}
    assert len(endpoint.requests) == 20


async def test_a_command_does_not_wait_for_goals_that_are_being_filed(
    link, tmp_path, endpoint, monkeypatch
):
    answer, go_on, file = threading.Event(), asyncio.Event(), Term._file

    async def slowly(term, state):
        await go_on.wait()
        await file(term, state)

    monkeypatch.setattr(Term, "_file", slowly)
    endpoint.handler = lambda request: answer.wait(60) and "Done."
    async with staffed(link, tmp_path, endpoint) as gavel:
        first = await gavel.submit("Go", **ONE)
        await until(lambda: endpoint.requests)
        poor = [await gavel.submit("Go", **ONE, budget={"tokens": 1}) for _ in range(10)]
        assert {(await gavel.result(id)).status for id in poor} == {"paused"}
        for id in (*poor, first):
            await gavel.goals.command(id, Cancel())
        assert (await gavel.result(first, 10)).status == "cancelled"
        go_on.set()
        answer.set()
        assert {(await gavel.result(id)).status for id in poor} == {"cancelled"}


async def test_an_unreadable_command_does_not_keep_a_goal_from_its_cancel(link, tmp_path, endpoint):
    async def is_filed():
        return not await link.journal.last(subjects.inbox(id))

    answer = threading.Event()
    endpoint.handler = lambda request: answer.wait(60) and "Done."
    async with staffed(link, tmp_path, endpoint) as gavel:
        id = await gavel.submit("Go", **ONE)
        await until(lambda: endpoint.requests)
        for body in (b"damaged", COMMAND.encode(Cancel())):
            await link.journal.append(subjects.inbox(id), body, after=None)
        await until(lambda: link.journal.last(subjects.summary(id)), 10)
        answer.set()
        await until(is_filed)
        assert (await gavel.result(id)).status == "cancelled"


async def test_a_goal_whose_board_was_given_up_goes_on(link, tmp_path, endpoint, monkeypatch):
    monkeypatch.setattr(awarded_boards, "MAX_BOARDS", 2)
    held, long = [], "x" * 20_000
    async with staffed(link, tmp_path, endpoint, models={"m": {"max_concurrency": 1}}) as gavel:
        term = gavel.nodes[leader(gavel)].term
        submitted = threading.Event()

        def answer(request):
            submitted.wait(60)
            held.append(len(term.boards.goals))
            return (
                str(f"first {long}" in request.text)
                if "Second" in request.text
                else f"first {long}"
            )

        endpoint.handler = answer
        tasks = [task("a"), {**task("b"), "do": "Second.", "needs": ["a"]}]
        ids = [await gavel.submit("Go", strategy="solo", tasks=tasks) for _ in range(6)]
        await until(lambda: len(term.core.goals) == 6)
        submitted.set()
        assert [(await gavel.result(id)).answer for id in ids] == ["True"] * 6
    assert max(held[:6]) == 2


async def test_the_leader_tells_the_record_that_the_journal_gives(
    link, tmp_path, endpoint, monkeypatch
):
    async def told():
        return await track_records.track_record(link.bus, link.journal, "", gavel.goals.clock())

    async with staffed(link, tmp_path, endpoint) as gavel:
        ids = await asyncio.gather(*(gavel.submit("Go", **ONE) for _ in range(30)))
        for id in ids:
            await gavel.goals.filed(await gavel.state(id))
        stored = (await stored_record(gavel.goals)).totals()
        with monkeypatch.context() as patch:
            patch.delattr(track_records, "open_goals")
            from_leader = await told()
        await gavel.stop(leader(gavel))
        assert from_leader == stored == (await told()).totals()
    assert stored.spending.total.tokens == endpoint.tokens
    assert stored.bidder("work", "worker", endpoint.requests[0].model).attempts == 30


async def test_a_note_outlasts_a_pause(link, tmp_path, endpoint):
    resumed = threading.Event()

    def answer(request):
        if task_of(request) == "a" and not request.tool_results:
            return calls(("post_note", {"text": "The code is heron."}))
        if task_of(request) == "c":
            resumed.wait(60)
        return str("heron" in request.text)

    endpoint.handler = answer
    async with staffed(link, tmp_path, endpoint) as gavel:
        tasks = [task("a"), task("b", "a"), task("c", "b"), task("d", "c")]
        id = await gavel.submit("Go", strategy="solo", tasks=tasks)
        await until(lambda: len(endpoint.requests) == 4)
        await gavel.goals.command(id, Pause())
        await gavel.goals.filed(await gavel.state(id))
        agents = [node for name, node in gavel.nodes.items() if name != leader(gavel)]
        await until(lambda: not any(agent.boards.goals for agent in agents))
        resumed.set()
        await gavel.goals.command(id, Resume())
        assert (await gavel.result(id)).answer == "True"

import pytest

from gavel.protocols import events as ev
from gavel.protocols import steps
from gavel.protocols.award import Asking, Deferred, Failed, Question, Sealed, Tally
from gavel.protocols.commands import Submit
from gavel.protocols.cost import FREE
from gavel.protocols.goal import Budget, GoalSpec
from gavel.views.trace import Trace

ENDED = Failed(reason="No.")


def awarded(award, task):
    who = {"agent": "x", "specialist": "s", "model": "m", "priced": True}
    return ev.Awarded(award=award, task=task, attempt=0, allowance=FREE, bids=(), **who)


def closed(award, outcome=ENDED, **seconds):
    return ev.Closed(award=award, tally=Tally(outcome=outcome, **seconds))


def traced(*timeline):
    tasks = [{"id": id, "skill": "w", "do": "Do it."} for id in "ab"]
    submit = Submit(spec=GoalSpec(goal="Goal", tasks=tasks), owner="ann", at=100)
    trace = Trace("g")
    started = [(101, ev.Started(task=id, arm="solo", review=False)) for id in "ab"]
    for at, event in ((101, ev.Opened(submit=submit)), *started, *timeline):
        trace.state.apply(event, at)
        trace.see(event)
    return trace


def time_use(*timeline):
    state = traced(*timeline).state
    return {use: pytest.approx(part) for use, part in state.time_use.seconds.items() if part}


def test_awards_that_run_side_by_side_share_the_time():
    assert time_use(
        (102, awarded("a1", "a")),
        (102, awarded("a2", "b")),
        (112, closed("a1", model_seconds=10)),
        (122, closed("a2", tool_seconds=16)),
        (122, ev.Stopped(status="done", reason=None)),
        (900, ev.Deleted()),
    ) == {"queue": 2, "model": 5, "tools": 12, "check": 3}


def test_each_kind_of_wait_has_its_name_and_a_jump_of_the_clock_is_none():
    asking = Asking(question=Question(key="k", why="approval", text="May I?"))
    assert time_use(
        (101, awarded("a1", "a")),
        (101, closed("a1", Deferred(why="rate_limited", reason="429"))),
        (101, ev.Waiting(task="a", attempt=0, reason="429", seconds=7)),
        (108, awarded("a2", "a")),
        (108, closed("a2", asking)),
        (108, ev.Stopped(status="paused", reason="A question.")),
        (168, ev.Answered(question="a2", approved=True)),
        (168, ev.Resumed(budget=Budget())),
        (168, awarded("a3", "a")),
        (178, ev.Adopted(coordinator="next")),
        (5178, ev.Ticked(skipped_seconds=5000)),
        (5181, closed("a3", Sealed())),
        (5181, ev.Stopped(status="paused", reason="No money.")),
        (5211, ev.Stopped(status="cancelled", reason=None)),
    ) == {"queue": 1, "provider": 7, "person": 60, "recovery": 13, "paused": 30}


TICK, ADOPTED = ev.Ticked(), ev.Adopted(coordinator="next")
PAUSED, RESUMED = ev.Stopped(status="paused", reason="A fault."), ev.Resumed(budget=Budget())
BREAKS = {
    "killed": ([(9000, ADOPTED), (9006, closed("a1", Sealed()))], 4),
    "ended just before the kill": ([(9000, ADOPTED), (9000, closed("a1"))], 4),
    "outlived its coordinator": ([(130, ADOPTED), (131, closed("a1", model_seconds=28))], 28),
    "slept": ([(9000, ev.Ticked(skipped_seconds=8894)), (9002, closed("a1"))], 6),
    "paused by a fault": ([(106, PAUSED), (9000, RESUMED), (9001, closed("a1"))], 5),
}


@pytest.mark.parametrize(("then", "seconds"), BREAKS.values(), ids=BREAKS)
def test_time_in_which_nothing_ran_is_no_part_of_an_award(then, seconds):
    trace = traced((102, awarded("a1", "a")), (106, TICK), *then)
    (attempt,) = trace.task("a").attempts
    (award,) = attempt.awards
    assert (award.at, award.ended_at, attempt.seconds) == (102, 102 + seconds, seconds)
    assert trace.state.tasks["a"].seconds == seconds


def test_an_open_award_is_no_older_for_a_stop_and_the_next_has_its_own_time():
    timeline = [(102, awarded("a1", "a")), (106, TICK), (9000, ADOPTED)]
    assert traced(*timeline).task("a").attempts[0].awards[0].at == 9000 - 4
    timeline += [(9006, closed("a1", Sealed())), (9007, awarded("a2", "a")), (9010, closed("a2"))]
    timeline += [(9010, awarded("a3", "b")), (9012, ev.Stopped(status="failed", reason="A fault."))]
    awards = [award for task in traced(*timeline).tasks() for award in task.attempts[0].awards]
    assert [(a.at, a.ended_at) for a in awards] == [(102, 106), (9007, 9010), (9010, 9012)]


def test_steps_that_overlap_count_once():
    def tool(at, seconds):
        result = steps.ToolResult()
        return steps.ToolEnded(
            step="t", tool="t", arguments="", result=result, at=at, seconds=seconds
        )

    log = [
        steps.Reserved(step="a", worst=FREE, at=10),
        steps.Reserved(step="b", worst=FREE, at=11),
        steps.Settled(step="b", cost=FREE, at=12),
        steps.Settled(step="a", cost=FREE, at=14),
        tool(at=17, seconds=4),
        tool(at=18, seconds=2),
        tool(at=30, seconds=None),
        steps.Ended(outcome=ENDED),
    ]
    tally = steps.tally(log)
    assert (tally.model_seconds, tally.tool_seconds) == (4, 4)

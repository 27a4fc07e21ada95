import pytest

from gavel.coordinator.state import GoalState
from gavel.protocols import events as ev
from gavel.protocols import steps
from gavel.protocols.award import Asking, Deferred, Failed, Question, Sealed, Tally
from gavel.protocols.commands import Submit
from gavel.protocols.cost import FREE
from gavel.protocols.goal import Budget, GoalSpec

ENDED = Failed(reason="No.")


def awarded(award, task):
    who = {"agent": "x", "specialist": "s", "model": "m", "priced": True}
    return ev.Awarded(award=award, task=task, attempt=0, allowance=FREE, bids=(), **who)


def closed(award, outcome=ENDED, **seconds):
    return ev.Closed(award=award, tally=Tally(outcome=outcome, **seconds))


def time_use(*timeline):
    tasks = [{"id": id, "skill": "w", "do": "Do it."} for id in "ab"]
    submit = Submit(spec=GoalSpec(goal="Goal", tasks=tasks), owner="ann", at=100)
    state = GoalState("g")
    state.apply(ev.Opened(submit=submit), 101)
    for id in "ab":
        state.apply(ev.Started(task=id, arm="solo", review=False), 101)
    for at, event in timeline:
        state.apply(event, at)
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

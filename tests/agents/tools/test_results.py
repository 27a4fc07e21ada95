"""What a model is shown of the values that people's tools return."""

import itertools
import json
import sqlite3
from collections import deque, namedtuple
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace

import numpy
import pytest
from pydantic import BaseModel

from gavel import GavelError, ToolContext, tool
from gavel.agents.tools import results
from gavel.testing import Call, run_attempt
from support.solo import worker


def attempt_with(function, calls=1, effect="read", **fields):
    made = tool(effect=effect)(function)
    replies = [*[Call(made.name)] * calls, "Done."]
    return run_attempt(worker(made, **fields), "Work.", replies=replies)


def shown(function):
    return attempt_with(function).calls[0].result


@dataclass
class Sample:
    values: object


class Scan(BaseModel):
    page: int
    image: bytes


class Bare:
    def __init__(self):
        self.depth, self._hidden = 3, 4


class Tide(Enum):
    HIGH = "high"


CASES = [
    (numpy.arange(1500), list(range(1500))),
    (numpy.eye(2, dtype=bool), [[True, False], [False, True]]),
    ({numpy.int64(1): numpy.float32(0.5)}, {"1": 0.5}),
    (numpy.array(["2040-01-02T03:04"], "datetime64[ns]"), ["2040-01-02T03:04:00.000000000"]),
    (numpy.array([(1, 2.5)], [("id", int), ("kg", float)]), [{"id": 1, "kg": 2.5}]),
    ([float("nan"), -numpy.float64("inf")], ["NaN", "-Infinity"]),
    (Sample([b"text", bytearray(b"\xff" * 9)]), {"values": ["text", "(9 bytes of binary data)"]}),
    (Scan(page=1, image=b"\xff\xd8"), {"page": 1, "image": "(2 bytes of binary data)"}),
    ({"a": map(str, range(2)), "b": filter(None, [0, 1])}, {"a": ["0", "1"], "b": [1]}),
    ([{1: 2}.values(), range(2), deque([b"x"])], [[2], [0, 1], ["x"]]),
    ([{10, 9}, frozenset("cab")], [[9, 10], ["a", "b", "c"]]),
    (namedtuple("Point", "x y")(1, 2), {"x": 1, "y": 2}),
    ({("a,b", "c"): 1}, {'["a,b","c"]': 1}),
    ({1: "number", "1": "text"}, [[1, "number"], ["1", "text"]]),
    ([Decimal("1.10"), date(2040, 1, 2), Tide.HIGH], ["1.10", "2040-01-02", "high"]),
    ([Bare(), SimpleNamespace(kg=numpy.ones(1))], [{"depth": 3}, {"kg": [1.0]}]),
]


def test_values_become_json_with_nothing_left_out():
    values = iter(value for value, _ in CASES)

    def give(number: int):
        return next(values)

    replies = [*(Call("give", number=number) for number in range(len(CASES))), "Done."]
    attempt = run_attempt(worker(tool(give)), "Work.", replies=replies)

    expected = [json.dumps(each, separators=(",", ":")) for _, each in CASES]
    assert [call.result for call in attempt.calls] == expected


def test_a_frame_keeps_its_index_and_every_column():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"town": ["Ulm", "Ulm"], "mm": pandas.array([4, None], "Int64")})
    days = pandas.Series(pandas.to_datetime(["2040-01-02", None]), ["first", "last"])

    assert results.plain([frame, frame.groupby("town").sum(), frame[["mm", "mm"]][:1], days]) == [
        [{"town": "Ulm", "mm": 4}, {"town": "Ulm", "mm": None}],
        [{"town": "Ulm", "mm": 4}],
        [[["mm", 4], ["mm", 4]]],
        {"first": "2040-01-02T00:00:00", "last": None},
    ]


def test_a_cursor_is_read_in_the_thread_that_made_it():
    def query():
        with closing(sqlite3.connect(":memory:")) as db:
            db.row_factory = sqlite3.Row
            yield db.execute("select 1 as id, 2 as kg")
            yield db.execute("select 1 as id, 2 as id")

    assert json.loads(shown(query)) == [[{"id": 1, "kg": 2}], [[["id", 1], ["id", 2]]]]


def test_what_a_generator_returns_comes_last():
    def load():
        yield "half"
        return "whole"

    assert shown(load) == '["half","whole"]'


def test_an_async_generator_runs():
    async def count():
        state = {}
        for state["n"] in range(2):
            yield state

    assert shown(count) == '[{"n":0},{"n":1}]'


@pytest.mark.parametrize("is_async", [False, True])
def test_an_error_after_a_yield_fails_the_call_and_is_no_refusal(is_async):
    def post():
        yield "first sent"
        raise ValueError("no stamps left")

    async def post_async():
        for each in post():
            yield each

    attempt = attempt_with(post_async if is_async else post, calls=2, effect="once")

    assert attempt.calls[0].result.endswith('no stamps left\nBefore that: ["first sent"]')
    assert "would pause and ask" in attempt.failures[0]


def test_an_endless_iterator_meets_the_limit(monkeypatch):
    def forever():
        return itertools.count()

    monkeypatch.setattr(results, "MAX_RESULT_CHARS", 1000)
    assert "over the limit of 1,000 characters" in shown(forever)


def test_a_connection_of_another_thread_is_the_users_to_mend():
    @asynccontextmanager
    async def connect():
        with closing(sqlite3.connect(":memory:")) as db:
            yield db

    def query(context: ToolContext):
        return context.setup.execute("select 1")

    with pytest.raises(GavelError, match=r"tool query .*check_same_thread=False"):
        attempt_with(query, setup=connect)

"""Functions as people declare them, and what of the model's arguments reaches them."""

import json
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import partial, update_wrapper
from typing import Annotated

import pytest
from pydantic import BaseModel, ConfigDict, Field

from gavel import InputError, ToolContext, tool
from gavel.agents.tools.parameters import parse
from gavel.testing import Call, run_attempt
from support.solo import worker


def result_of(made, /, **arguments):
    replies = [Call(made.name, **arguments), "Done."]
    return run_attempt(worker(made), "Work.", replies=replies).calls[0].result


@tool(approval=True)
def heat(
    room: Annotated[str, Field(alias="in", min_length=2)],
    degrees: int = Field(19, le=30, description="Celsius."),
    hours: Annotated[int, Field(gt=0)] = 2,
    days: list[str] = Field(default_factory=lambda: ["today"]),  # noqa: B008
    *,
    copy: int = Field(ge=1),
) -> str:
    return f"{room} {degrees} {hours} {days} {copy}"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"in": "den", "copy": 1}, "den 19 2 ['today'] 1"),
        ({"in": "None", "copy": 1, "degrees": 30, "days": []}, "None 30 2 [] 1"),
        ({"in": "den", "copy": 1, "degrees": 31}, "degrees: Input should be less than or equal"),
        ({"in": "den", "copy": 1, "hours": 0}, "hours: Input should be greater than 0"),
        ({"in": "d", "copy": 1}, "in: String should have at least 2"),
        ({"in": "den"}, "copy: Field required"),
    ],
)
def test_what_a_field_says_holds(arguments, said):
    assert said in result_of(heat, **arguments)


def test_what_a_field_says_is_in_the_schema():
    assert heat.parameters["required"] == ["in", "copy"]
    assert heat.parameters["properties"]["degrees"] == {
        "type": "integer",
        "default": 19,
        "maximum": 30,
        "description": "Celsius.",
    }


class Class(Enum):
    FIRST = "first"


@dataclass
class Seat:
    row: int


class Trip(BaseModel):
    model_config = ConfigDict(strict=True)

    on: date
    kind: Class
    seat: Seat
    stops: set[str]
    fare: Decimal


@tool
def book(trip: Trip) -> str:
    return repr((trip.on, trip.kind, trip.seat, trip.stops, trip.fare))


TRIP = {"on": "2040-01-02", "kind": "first", "seat": {"row": 3}, "stops": ["Linz"], "fare": "9.90"}


def test_a_strict_model_takes_what_json_can_say_and_no_more():
    expected = (date(2040, 1, 2), Class.FIRST, Seat(3), {"Linz"}, Decimal("9.90"))

    assert result_of(book, trip=TRIP) == repr(expected)
    spelt = parse(json.dumps({"trip": TRIP}).replace('"9.90"', "9.90"))
    assert book(**book.validate(spelt)) == repr(expected)
    assert "Not run" in result_of(book, trip=TRIP | {"seat": {"row": "3"}})


def test_a_number_keeps_the_digits_that_the_model_wrote():
    @tool
    def pay(amounts: list[Decimal], version: str, rate: float) -> None: ...

    given = parse('{"amounts": [12345678901234567.89, 0.10], "version": 3.10, "rate": 1.50}')

    assert repr(pay.validate(given)) == repr(
        {
            "amounts": [Decimal("12345678901234567.89"), Decimal("0.10")],
            "version": "3.10",
            "rate": 1.5,
        }
    )


def test_an_optional_context_is_given_and_hidden():
    @tool
    def look(context: ToolContext | None = None) -> bool:
        return context.folder.is_dir()

    assert (look.parameters["properties"], result_of(look)) == ({}, "true")


def test_a_lazy_parameter_arrives_unread():
    @tool
    def add(numbers: Iterable[int]) -> int:
        return sum(numbers)

    assert result_of(add, numbers=[1, 2, 3]) == "6"


class Meter:
    """Read the meter."""

    unit = "kWh"

    def __init__(self, level=7):
        self.level = level

    @tool
    def read(self: "Meter", times: int) -> "str":
        return f"{self.level * times} {self.unit}"

    @tool
    @classmethod
    def of_class(cls, times: int) -> str:
        return f"{7 * times} {cls.unit}"

    @tool
    @staticmethod
    def static(times: int) -> str:
        return f"{7 * times} kWh"

    @staticmethod
    @tool
    def static_outside(times: int) -> str:
        return f"{7 * times} kWh"

    async def __call__(self, times: "int") -> str:
        return self.read(times)


def measure(meter: Meter, times: int, unit: str = "") -> str:
    """Read the meter."""
    return f"{meter.level * times} {unit}"


FIXED = partial(measure, Meter(), unit="kWh")
NAMED = update_wrapper(partial(measure, Meter(), unit="kWh"), measure)


def test_any_callable_is_a_tool_of_its_open_parameters():
    made = [Meter().read, Meter.of_class, Meter().of_class, Meter().static, Meter().static_outside]
    made += map(tool, (Meter(), Meter().__call__, FIXED, NAMED))
    tools = [replace(each, name=f"t{number}") for number, each in enumerate(made)]
    replies = [*(Call(each.name, times=2) for each in tools), "Done."]

    attempt = run_attempt(worker(*tools), "Work.", replies=replies)

    assert [list(each.parameters["properties"]) for each in tools] == [["times"]] * 9
    assert [call.result for call in attempt.calls] == ["14 kWh"] * 9


def test_a_partial_and_an_object_have_their_own_name_and_words():
    said = [(made.name, made.description) for made in map(tool, (FIXED, Meter()))]

    assert said == [("measure", "Read the meter."), ("Meter", "Read the meter.")]


def test_a_method_needs_its_object():
    with pytest.raises(InputError, match="'read' is a method; take it from an object"):
        worker(Meter.read)


KEY_OF_A_CALL = """
import datetime, enum, json, uuid
from pydantic import Field
from gavel import Specialist, ToolContext, tool
from gavel.testing import Call, run_attempt

Day = enum.Enum("Day", "mon tue wed thu fri")

@tool
def plan(
    context: ToolContext,
    tags: set[str],
    days: set[Day] = set(Day),
    teams: dict[str, set[str]] = {"a": set("uvwxyz")},
    at: datetime.datetime = datetime.datetime.now(),
    id: uuid.UUID = Field(default_factory=uuid.uuid4),
) -> str:
    return context.idempotency_key

planner = Specialist(name="p", skills=["p"], instructions="Plan.", tools=[plan])
attempt = run_attempt(planner, "Plan.", replies=[Call("plan", tags=list("abcdef")), "Done."])
print(json.dumps([attempt.calls[0].result, plan.parameters]))
"""


def test_a_call_and_its_schema_are_the_same_in_any_process(monkeypatch):
    def said(seed):
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        return json.loads(subprocess.check_output([sys.executable, "-P", "-c", KEY_OF_A_CALL]))

    first = said("1")
    assert len(first[0]) == 16
    assert said("2") == first


def test_a_routine_gets_the_typed_value_of_a_partial():
    def seat_in(row: int) -> Seat:
        return Seat(row)

    async def routine(steps):
        return repr(await steps.call(tool(partial(seat_in, 4))))

    assert run_attempt(worker(routine=routine), "Work.", replies=[]).answer == "Seat(row=4)"

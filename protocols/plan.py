"""What the planner and the critic hand to the coordinator, and what makes a task graph valid."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from typing import Annotated

from pydantic import BaseModel, ConfigDict, WithJsonSchema, field_validator

from gavel.protocols.goal import Name, TaskSpec, Text

# A server that turns a schema into a grammar cannot count up to the limit, so that is left out.
_Prose = Annotated[Text, WithJsonSchema({"type": "string"})]


class Step(BaseModel):
    """A task as a model may write it: it can set no check, strategy or model."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    id: Name
    skill: Name
    do: _Prose
    needs: tuple[Name, ...] = ()
    criteria: tuple[_Prose, ...] = ()

    def spec(self) -> TaskSpec:
        return TaskSpec.model_validate(self.model_dump() | {"id": self.id.lstrip("@") or "task"})


class Plan(BaseModel):
    """The answer of a `plan` task, as JSON."""

    model_config = ConfigDict(defer_build=True)

    tasks: tuple[Step, ...]


class Verdict(BaseModel):
    """The answer of a `review` task, as JSON."""

    model_config = ConfigDict(defer_build=True)

    reasons: tuple[str, ...] = ()
    approved: bool
    score: float = 0.0
    """Ranks rejected attempts; higher is better."""

    # Only `approved` decides, so a slip in the other two must not void it.
    @field_validator("reasons", mode="before")
    @classmethod
    def _as_texts(cls, value: object) -> list[str]:
        return [
            str(each) for each in (value if isinstance(value, list | tuple) else [value]) if each
        ]

    @field_validator("score", mode="before")
    @classmethod
    def _as_number(cls, value: object) -> float:
        return value if isinstance(value, int | float) else 0.0


def defects(
    tasks: Sequence[TaskSpec], skills: Collection[str] | None, known: Collection[str] = ()
) -> list[str]:
    """What is wrong with a graph. Its tasks may also need the `known` ones."""
    if not tasks:
        return ["the plan has no tasks"]
    found = []
    graph: dict[str, tuple[str, ...]] = {}
    for task in tasks:
        if task.id in graph or task.id in known:
            found.append(f"the id {task.id!r} is used twice")
        graph[task.id] = task.needs
        if skills is not None and task.skill not in skills:
            close = get_close_matches(task.skill, list(skills), n=1)
            hint = f"did you mean {close[0]!r}? " if close else ""
            found.append(
                f"task {task.id!r} has the unknown skill {task.skill!r} "
                f"({hint}the skills are: {', '.join(sorted(skills))})"
            )
    for task in tasks:
        for need in task.needs:
            if need not in graph and need not in known:
                found.append(f"task {task.id!r} needs {need!r}, which is not a task")
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        found.append(f"the tasks' needs form a cycle: {' -> '.join(error.args[1][:20])}")
    return found[:10] + [f"and {len(found) - 10} more faults"] * (len(found) > 10)

"""A goal from a sentence or a file, checked before anything starts."""

import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from gavel._mistakes import read_text, validated
from gavel.protocols.errors import InputError
from gavel.protocols.goal import GoalSpec
from gavel.protocols.plan import defects

_SUFFIXES = (".yaml", ".yml", ".json")
_LISTS = ("inputs", "constraints", "needs", "criteria")


class Written(NamedTuple):
    spec: GoalSpec
    """Its inputs are absolute paths."""
    origin: str


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Leaves every value as text for the schema to read, so `contains: no` and `1.10` survive."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
            if key.value in (
                "goal",
                "do",
                "id",
                "skill",
                "contains",
                "matches",
                "file",
                "run",
                *_LISTS,
            ):
                for scalar in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if isinstance(scalar, yaml.ScalarNode) and scalar.value:
                        scalar.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


def read_goal(goal: str | os.PathLike[str], fields: Mapping[str, Any]) -> Written:
    """`fields` override the file's, except that inputs add to its own and budgets merge."""
    fields = _tidied(fields)
    data: dict[str, Any] = {"goal": goal}
    origin, base = "goal", Path.cwd()
    if _is_file(goal):
        path = Path(goal).expanduser()
        data, origin, base = _parse(path), str(path), path.absolute().parent
    if isinstance(data.get("budget"), dict) and isinstance(fields.get("budget"), dict):
        fields["budget"] = data["budget"] | fields["budget"]
    more = validated(GoalSpec, {"goal": "-", "inputs": fields.pop("inputs", ())}, "goal").inputs
    spec = validated(GoalSpec, data | fields, origin)
    inputs = [base / Path(path).expanduser() for path in spec.inputs]
    inputs += [Path(path).expanduser().absolute() for path in more]
    if found := defects(spec.tasks, None) if spec.tasks else None:
        raise InputError(f"{origin}: tasks: {'; '.join(found)}.")
    return Written(spec.model_copy(update={"inputs": tuple(map(str, inputs))}), origin)


def check_against(written: Written, skills: Collection[str], models: Collection[str]) -> None:
    spec, origin = written
    if spec.tasks is None:
        if "plan" not in skills:
            raise InputError(f"{origin}: no specialist offers the skill 'plan'. List `tasks`.")
        return
    if found := defects(spec.tasks, skills):
        raise InputError(f"{origin}: tasks: {'; '.join(found)}.")
    for task in spec.tasks:
        if task.model and task.model not in models:
            raise InputError(
                f"{origin}: task {task.id!r}: model: {task.model!r} is not configured. "
                f"The models are: {', '.join(models)}."
            )


def _is_file(goal: str | os.PathLike[str]) -> bool:
    """A sentence may end in a file's name; a path with spaces has to exist."""
    if not isinstance(goal, str):
        return isinstance(goal, os.PathLike)
    if not goal.lower().endswith(_SUFFIXES):
        return False
    return not re.search(r"\s", goal) or os.path.isfile(goal)  # noqa: PTH113 (never raises)


def _parse(path: Path) -> dict[str, Any]:
    text = read_text(path, "goal file")
    try:
        is_json = path.suffix.lower() == ".json"
        data = json.loads(text) if is_json else yaml.load(text, _Loader)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(
            f"{path}{line}: not valid YAML: {getattr(error, 'problem', None) or error}. "
            "Indent with spaces, and put text that holds ': ' in quotes."
        ) from None
    if not isinstance(data, dict):
        raise InputError(f"{path}: a goal file holds named fields, at least `goal: ...`.")
    return _tidied(data)


def _tidied(fields: Mapping[str, Any]) -> dict[str, Any]:
    """An empty field is an absent one, and one item stands for a list of it."""
    tidied = {name: value for name, value in fields.items() if value is not None}
    for name in tidied.keys() & _LISTS:
        items = tidied[name] if isinstance(tidied[name], list | tuple) else [tidied[name]]
        tidied[name] = [os.fspath(i) if isinstance(i, os.PathLike) else i for i in items]
    if isinstance(tasks := tidied.get("tasks"), list):
        tidied["tasks"] = [_tidied(task) if isinstance(task, dict) else task for task in tasks]
    return tidied

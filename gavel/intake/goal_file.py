"""A goal from a sentence or a file, checked before anything starts."""

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from gavel.intake.mistakes import expanded, likely_cause, read_text, validated
from gavel.protocols.errors import InputError
from gavel.protocols.goal import GoalSpec, TaskSpec
from gavel.protocols.plan import defects

_SUFFIXES = (".yaml", ".yml", ".json")
_LISTS = ("inputs", "constraints", "needs", "criteria", "checks")
_WORDED = ("goal", "do", "constraints", "criteria", "contains", "matches", "inputs", "file")
_YAML = "tag:yaml.org,2002:"
_TEXT_TAG = f"{_YAML}str"
_JSON_TAGS = tuple(f"{_YAML}{name}" for name in ("null", "bool", "int", "float"))


class _DoubtfulError(Exception):
    """Valid syntax that would silently mean something else than its writer did."""


class Written(NamedTuple):
    spec: GoalSpec
    """Its inputs are absolute paths."""
    origin: str


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Leaves values as text for the schema to read, so `contains: no` and `id: 1.10` survive."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._lines = re.split("\r\n|[\r\n\x85\u2028\u2029]", text)

    def construct_document(self, node: yaml.Node) -> Any:
        seen, pending = set(), [(node, False)]
        for inner, in_schema in pending:
            if inner in seen:
                continue
            seen.add(inner)
            if isinstance(inner, yaml.MappingNode):
                _check_fields(inner)
                if not in_schema:
                    _check_uncut(inner, self._lines)
                pending += [(v, in_schema or k.value == "schema") for k, v in inner.value]
            elif isinstance(inner, yaml.SequenceNode):
                pending += [(item, in_schema) for item in inner.value]
            # A JSON Schema needs its numbers and booleans, but has no dates.
            elif inner.tag not in (_JSON_TAGS if in_schema else _JSON_TAGS[:1]):
                inner.tag = _TEXT_TAG if inner.tag.startswith(_YAML) else inner.tag
        return super().construct_document(node)


def _check_fields(mapping: yaml.MappingNode) -> None:
    names = set()
    for key, value in mapping.value:
        if key.tag != f"{_YAML}merge" and isinstance(key, yaml.ScalarNode):
            key.tag = _TEXT_TAG
        if (name := str(key.value)) in names:
            raise _DoubtfulError(
                f"line {key.start_mark.line + 1}: {name} is given twice. Keep one."
            )
        names.add(name)
        if name in ("tokens", "max_words") and re.fullmatch(r"\d+\.\d{3}", str(value.value)):
            raise _DoubtfulError(
                f"line {key.start_mark.line + 1}: {name}: write {value.value} without the point."
            )


def _check_uncut(mapping: yaml.MappingNode, lines: Sequence[str]) -> None:
    """To YAML, `goal: Fix issue #12` is "Fix issue" and a comment."""
    for key, value in mapping.value:
        for item in value.value if isinstance(value, yaml.SequenceNode) else [value]:
            if key.value in _WORDED and isinstance(item, yaml.ScalarNode) and not item.style:
                end = item.end_mark
                if cut := re.match(r" (#[^\s#]\S*)", lines[end.line][end.column :]):
                    raise _DoubtfulError(
                        f"line {end.line + 1}: {key.value}: the text would end before {cut[1]}. "
                        "Put it in quotes, or if that is a comment, put a space after the #."
                    )


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise _DoubtfulError(f"{name} is given twice. Keep one.")
    return dict(pairs)


def read_goal(goal: str | os.PathLike[str], fields: Mapping[str, Any]) -> Written:
    """`fields` override the file's, except that inputs add to its own and budgets merge."""
    fields = _tidied(fields)
    data: dict[str, Any] = {"goal": goal}
    origin, base = "goal", Path.cwd()
    if _is_file(goal):
        path = expanded(goal)
        data, origin, base = _parse(path), str(path), path.absolute().parent
    if isinstance(data.get("budget"), dict) and isinstance(fields.get("budget"), dict):
        fields["budget"] = data["budget"] | fields["budget"]
    more = validated(GoalSpec, {"goal": "-", "inputs": fields.pop("inputs", ())}, "goal").inputs
    spec = validated(GoalSpec, data | fields, origin)
    inputs = [base / expanded(path) for path in spec.inputs]
    inputs += [expanded(path).absolute() for path in more]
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
        if re.fullmatch(r"[^\s\0]*[./][^\s\0]*", goal) and os.access(goal, os.F_OK):
            raise InputError(
                f"{goal} is not a goal file, which ends in .yaml, .yml or .json. To work on it, "
                f"give a sentence and --input {goal}"
            )
        return False
    return not re.search(r"\s", goal) or os.path.isfile(goal)  # noqa: PTH113 (never raises)


def _parse(path: Path) -> dict[str, Any]:
    text = read_text(path, "goal file")
    try:
        if path.suffix.lower() == ".json" and text.strip():
            data = json.loads(text, object_pairs_hook=_json_object)
        else:
            data = yaml.load(text, _Loader)
    except _DoubtfulError as error:
        raise InputError(f"{path}: {error}") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}: not valid JSON: {error.msg}."
            + (likely_cause(text) or " JSON takes no comments and no comma after the last item.")
        ) from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(
            f"{path}{line}: not valid YAML: {getattr(error, 'problem', None) or error}."
            + (likely_cause(text) or " Indent with spaces, and put text that holds ': ' in quotes.")
        ) from None
    if not isinstance(data, dict):
        raise InputError(f"{path}: a goal file holds named fields, at least `goal: ...`.")
    return _tidied(data)


def _tidied(fields: Mapping[str, Any]) -> dict[str, Any]:
    """An empty field is an absent one, and one item stands for a list of it."""
    # An unknown one stays to be refused: `{do: Add a, b}` gives an empty field named `b`.
    known = GoalSpec.model_fields.keys() | TaskSpec.model_fields.keys()
    tidied = {k: value for k, value in fields.items() if value is not None or k not in known}
    for name in tidied.keys() & _LISTS:
        items = tidied[name] if isinstance(tidied[name], list | tuple) else [tidied[name]]
        tidied[name] = [os.fspath(i) if isinstance(i, os.PathLike) else i for i in items]
    if isinstance(tasks := tidied.get("tasks"), list):
        tidied["tasks"] = [_tidied(task) if isinstance(task, dict) else task for task in tasks]
    return tidied

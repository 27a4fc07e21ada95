"""`output=` as a Python type: its schema goes to the agents, and its validators stay here."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_json

from gavel.agents.tools.parameters import explain, json_schema
from gavel.client.service import Service
from gavel.protocols.errors import GavelError, InputError
from gavel.views.items import Item
from gavel.views.result import ENDED, Result

# The kinds of pydantic's own schema of which a JSON Schema says all.
_PLAIN = {"model", "model-fields", "model-field", "definitions", "definition-ref", "default"}
_PLAIN |= {"str", "int", "float", "bool", "none", "any", "literal", "list", "nullable", "enum"}
_IDLE_ROUNDS = 30
_RETRY_SECONDS = _SLICE_SECONDS = 1.0
_UNVALIDATED = "It passed while the goal ran, but its Python type refuses it now"


class Typed:
    def __init__(self, kind: Any) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(kind)
            self.schema = json_schema(self._adapter)
        except (PydanticUserError, TypeError, NameError) as error:
            raise InputError(
                "output must be a Pydantic model's class, another type that fits JSON, or a JSON "
                f"Schema. {str(error).splitlines()[0]}"
            ) from None
        self.has_validator = not all(_plainness(self._adapter.core_schema))

    @classmethod
    def taken_from(cls, fields: dict[str, Any]) -> "Typed | None":
        """If `output` is a type, it is replaced in `fields` by what agents need of it."""
        if isinstance(fields.get("output"), Mapping | str | None):
            return None
        typed = cls(fields["output"])
        fields.update(output=typed.schema, has_validator=typed.has_validator)
        return typed

    def _read(self, answer: str | bytes) -> tuple[Any, str]:
        """The value, or what is wrong."""
        try:
            return self._adapter.validate_json(answer), ""
        except ValidationError as error:
            return None, explain(error)
        except Exception as error:
            return None, f"a validator raised {type(error).__name__}: {error}"

    async def validate(self, service: Service, id: str) -> None:
        """Answer the agents of that goal, until it has ended or this is cancelled."""
        problems, idle = dict[str, str](), 0
        while self.has_validator:
            try:
                answers = await service.unvalidated(id, problems)
                idle = 0 if answers else idle + 1
                if idle > _IDLE_ROUNDS:
                    if (await service.status(id)).status in ENDED:
                        return
                    idle = 0
            except InputError:
                return
            except GavelError:
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            # Agents wait only for as long as they hear from this. They send the rest again.
            due = time.monotonic() + _SLICE_SECONDS
            problems = {
                award: self._read(answer)[1]
                for award, answer in answers.items()
                if time.monotonic() < due
            }

    def item(self, item: Item) -> Item:
        if item.status != "done":
            return item
        output, problem = self._read(to_json(item.output))
        if problem:
            return replace(item, status="failed", output=None, reason=f"{_UNVALIDATED}: {problem}")
        return replace(item, output=output)

    def result(self, result: Result) -> Result:
        """With its value in the type. A batch's `items` must be so already."""
        if result.rows:
            failed = [item for item in result.items if item.status == "failed"]
            late = [item for item in failed if (item.reason or "").startswith(_UNVALIDATED)]
            if not late:
                return result
            counts = {"done": result.rows.done - len(late), "failed": len(failed)}
            reason = (
                f"{len(late):,} rows that results.csv lists as done have failed here. "
                f"Row {late[0].key}: {late[0].reason}"
            )
            update = {"rows": result.rows.model_copy(update=counts)}
            return _faulted(result, reason).model_copy(update=update)
        if result.status != "done":
            return result
        output, problem = self._read(result.answer)
        result = result.model_copy(update={"output": output})
        return _faulted(result, f"{_UNVALIDATED}: {problem}") if problem else result


def _faulted(result: Result, reason: str) -> Result:
    status = "partial" if result.status == "done" else result.status
    return result.model_copy(
        update={"status": status, "reason": " ".join(filter(None, (result.reason, reason)))}
    )


def _plainness(node: object) -> Iterator[bool]:
    if isinstance(node, dict):
        if isinstance(kind := node.get("type"), str):
            yield kind in _PLAIN and not (node.get("post_init") or node.get("custom_init"))
        yield not (node.get("strict") is True or node.get("str_strip_whitespace") is True)
        node = list(node.values())
    for part in node if isinstance(node, list | tuple) else ():
        yield from _plainness(part)

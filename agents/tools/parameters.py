"""A function's parameters as a model sees them: their schema, and the check of its arguments."""

import inspect
import json
from collections.abc import Callable, Collection, Mapping, Set
from datetime import date, time
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, Self, get_type_hints
from uuid import UUID

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, NoDefault

# Lets a parameter have any name, even one that pydantic's models use.
_PREFIX = "p_"
_CONFIG = ConfigDict(
    extra="forbid",
    coerce_numbers_to_str=True,
    alias_generator=lambda field: field.removeprefix(_PREFIX),
)


class _Schema(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        """Titles only repeat the names, and each byte of a request is reserved from the budget."""
        return False

    def get_default_value(self, schema: Any) -> Any:
        """A schema tells a tool from its next version, so it must be the same in any process."""
        default = super().get_default_value(schema)
        is_sorted = isinstance(default, Set) and set(map(type, default)) in ({str}, {int})
        return NoDefault if _may_vary(default) and not is_sorted else default


def _may_vary(value: object) -> bool:
    if isinstance(value, BaseModel) or hasattr(value, "__dataclass_fields__"):
        value = getattr(value, "__dict__", {})
    if isinstance(value, dict | list | tuple):
        return any(map(_may_vary, value.values() if isinstance(value, dict) else value))
    return (
        bool(value) if isinstance(value, Set) else isinstance(value, date | time | UUID | PurePath)
    )


def json_schema(model: Any) -> dict[str, Any]:
    make = model.json_schema if isinstance(model, TypeAdapter) else model.model_json_schema
    schema: dict[str, Any] = make(schema_generator=_Schema)
    schema.pop("title", None)
    return schema


def explain(error: ValidationError) -> str:
    problems = ((".".join(map(str, e["loc"])), e["msg"]) for e in error.errors())
    return "; ".join(f"{place}: {what}" if place else what for place, what in problems)


def type_of(annotation: Any, function: Callable[..., Any]) -> Any:
    """One at a time, since those that no model sees may name what only a type checker imports."""
    if annotation is inspect.Parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"": annotation})
    names = getattr(inspect.unwrap(function), "__globals__", {})
    return get_type_hints(holder, names, include_extras=True)[""]


def model_of(name: str, parameters: Collection[inspect.Parameter]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for each in parameters:
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise TypeError(f"a model can pass only named parameters, and {each.name!r} is not one")
        is_bare = each.default is each.empty
        fields[_PREFIX + each.name] = (
            each.annotation if is_bare else (each.annotation, each.default)
        )
    return create_model(name, __config__=_CONFIG, **fields)


class _Spelt(float):
    """A number such as 1.10. pydantic makes a `Decimal` or a text of what `str` gives."""

    digits: str

    def __new__(cls, digits: Any) -> Self:
        number = super().__new__(cls, digits)
        number.digits = str(digits)
        return number

    def __str__(self) -> str:
        return self.digits


def parse(arguments: str) -> dict[str, Any]:
    """The model's arguments, with every digit that it wrote."""
    parsed = json.loads(
        arguments or "{}",
        parse_float=lambda digits: (float if str(float(digits)) == digits else _Spelt)(digits),
    )
    if not isinstance(parsed, dict):
        raise ValueError("they must be a JSON object")
    return parsed


def keywords(model: type[BaseModel], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Raises `ValueError` with words for the model."""
    try:
        # As JSON, in which even a strict model takes a text for a date, and a list for a tuple.
        values = model.model_validate_json(json.dumps(arguments))
        if _is_spelt(arguments):
            values = model.model_validate(arguments, strict=False)
    except ValidationError as error:
        raise ValueError(explain(error)) from None
    return {field.removeprefix(_PREFIX): value for field, value in values}


def _is_spelt(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_is_spelt, value.values() if isinstance(value, dict) else value))
    return isinstance(value, _Spelt)

"""Turns pydantic's findings into sentences that name the file, the field and the fix."""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from gavel.protocols.errors import InputError

M = TypeVar("M", bound=BaseModel)

MAX_FILE_BYTES = 20 * 1024 * 1024
_MAX_SHOWN = 5
_PASTED = {
    "^```": "is a Markdown fence; remove it",
    "(^ *|[:=-])\xa0": "has a no-break space; type a plain one",
    "= *[“‘]": "has curly quotes; type straight ones",
}
_PLAINER = {
    "missing": "is missing",
    "tuple_type": "must be a list, like [a, b]",
    "model_type": "must hold named fields",
    "dict_type": "must hold named fields",
    "int_parsing": "must be a whole number, in digits only",
    "float_parsing": "must be a number like 0.50, with no unit",
    "bool_parsing": "must be true or false",
    "string_type": "must be text; put it in quotes",
    "string_unicode": "is not valid Unicode text",
}


def expanded(path: str | os.PathLike[str]) -> Path:
    """`Path.expanduser` raises for a name such as `~notes.md`."""
    if "\0" in os.fspath(path):
        raise InputError(f"{os.fspath(path)!r} is not a path.")
    return Path(os.path.expanduser(path))  # noqa: PTH111


def read_text(path: Path, what: str) -> str:
    from gavel.agents.documents.text import UnreadableError, decode

    try:
        with path.open("rb") as file:
            if len(content := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
                raise InputError(f"{path}: a {what} has at most {MAX_FILE_BYTES >> 20} MiB.")
        return decode(content)
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such {what}.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read this {what}: {error.strerror}.") from None
    except UnreadableError as error:
        raise InputError(f"{path}: a {what} must be text: {error}") from None


def likely_cause(text: str) -> str:
    """Of a syntax error in text that was pasted: what the parser's own words would not reveal."""
    for pattern, cause in _PASTED.items():
        if found := re.search(pattern, text, re.MULTILINE):
            line = text.count("\n", 0, found.start()) + 1
            return f" Line {line} {cause}."
    return ""


def validated(model: type[M], data: object, origin: str) -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        found = error.errors(include_url=False)
    # A list whose only item is wrong is reported as too short as well.
    found = [e for e in found if e["type"] != "too_short"] or found
    lines = [f"{origin}: {_sentence(model, detail)}" for detail in found[:_MAX_SHOWN]]
    raise InputError("\n".join(lines))


def _sentence(model: type[BaseModel], detail: ErrorDetails) -> str:
    place = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in detail["loc"]).lstrip(".")
    what = _PLAINER.get(detail["type"]) or detail["msg"].removeprefix("Value error, ")
    if detail["type"] == "extra_forbidden":
        names = _fields_at(model, detail["loc"][:-1])
        close = get_close_matches(str(detail["loc"][-1]), names, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The fields are: {', '.join(names)}."
        if detail["input"] is None and not close:
            hint += " Inside { }, put a value that holds a comma in quotes."
        what = f"unknown field. {hint}"
    return f"{place}: {what}" if place else what


def _fields_at(model: type[BaseModel], path: tuple[int | str, ...]) -> list[str]:
    skip = False
    for part in path:
        if isinstance(part, str) and not skip and part in model.model_fields:
            annotation = model.model_fields[part].annotation
            skip = getattr(annotation, "__origin__", None) is dict
            model = _model_in(annotation) or model
        else:
            skip = False
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)

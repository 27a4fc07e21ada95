"""What a tool returns, as JSON's own types with nothing left out.

Arrays and tables are known by their methods, so that no library need be imported, or installed.
"""

import dataclasses
import inspect
from collections import deque
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator, Sequence, Set
from contextlib import AbstractContextManager, suppress
from enum import Enum
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

from gavel.agents.tools.tool import contained, invoke
from gavel.protocols.errors import GavelError
from gavel.protocols.steps import ToolResult

MAX_RESULT_CHARS = 20_000_000
_SHOWN_CHARS = 2000
_SCALARS = frozenset({type(None), bool, int, float, str})
_MISSING = ("NAType", "NaTType")  # pandas
_TO_LIST = ("to_dicts", "to_pylist", "tolist", "to_list")  # polars, pyarrow, numpy and torch


class TooLongError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"the result is over the limit of {MAX_RESULT_CHARS:,} characters")


async def result_of(function: Callable[..., Any], keywords: dict[str, Any]) -> ToolResult:
    def in_thread() -> Any:
        # A generator's body blocks like any other, and a cursor is bound to its thread.
        value = function(**keywords)
        return value if isinstance(value, Awaitable | AsyncIterable) else _as_result(value)

    is_async = inspect.iscoroutinefunction(function)
    value = await (invoke(function, **keywords) if is_async else invoke(in_thread))
    with contained():
        if isinstance(value, AsyncIterable):
            with _Yielded() as yielded:
                async for item in value:
                    yielded.add(item)
            value = yielded.items
        return _as_result(value)


def _as_result(value: Any) -> ToolResult:
    if isinstance(value, ToolResult):
        return value
    text = value if isinstance(value, str) else as_json(plain(value))
    if len(text) > MAX_RESULT_CHARS:
        raise TooLongError
    return ToolResult.model_construct(text=text, is_json=not isinstance(value, str))


def as_json(value: Any) -> str:
    """Of a value that `plain` gave."""
    try:
        return to_json(value, inf_nan_mode="strings").decode()
    except ValueError:
        return repr(value)


def plain(value: Any) -> Any:
    """This runs what the value has put off, such as a generator's body, and raises its errors."""
    try:
        return _plain(value)
    except RecursionError:
        # The call did succeed, and a model that is told otherwise makes it again.
        return repr(value)


class _Yielded(AbstractContextManager["_Yielded"]):
    def __init__(self) -> None:
        self.items: list[Any] = []
        self._chars = 0

    def add(self, item: Any) -> None:
        self.items.append(plain(item))
        self._chars += len(as_json(self.items[-1])) + 1
        if self._chars > MAX_RESULT_CHARS:
            raise TooLongError

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self.items and isinstance(error, Exception) and not isinstance(error, TooLongError):
            # No longer a refusal, whatever its type: a part of the work has been done.
            said = as_json(self.items)
            said = said if len(said) <= _SHOWN_CHARS else f"...{said[-_SHOWN_CHARS:]}"
            raise GavelError(f"{type(error).__name__}: {error}\nBefore that: {said}") from error


def _plain(value: Any) -> Any:
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind in (list, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, bytes | bytearray | memoryview):
        return _text_or_size(bytes(value))
    if isinstance(value, Enum):
        return _plain(value.value)
    if kind.__name__ in _MISSING:
        return None
    if isinstance(value, BaseModel):
        with suppress(ValueError):
            return value.model_dump(mode="json", by_alias=True, fallback=_plain)
        return _plain(value.model_dump(by_alias=True))
    if (pairs := _pairs(value)) is not None:
        return _object(pairs)
    if isinstance(value, Set):
        items = sorted(map(_plain, value), key=as_json)
        return sorted(items) if set(map(type, items)) <= {int, float} else items
    if isinstance(value, Iterator):
        return _drained(value)
    if hasattr(kind, "itertuples"):
        return _records(value)
    if hasattr(kind, "dtype") and (listed := _with_names(value)) is not None:
        return listed
    for method in _TO_LIST:
        if hasattr(kind, method):
            listed = getattr(value, method)()
            return str(value) if type(listed) is kind else _plain(listed)
    if isinstance(value, list | tuple | deque):
        return _plain(list(value))
    with suppress(PydanticSerializationError):
        return to_jsonable_python(value)
    return _described(value)


def _text_or_size(content: bytes) -> str:
    with suppress(UnicodeDecodeError):
        if b"\0" not in content:
            return content.decode()
    return f"({len(content)} bytes of binary data)"


def _pairs(value: Any) -> Iterable[tuple[Any, Any]] | None:
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(kind)]
    if isinstance(value, SimpleNamespace):
        return vars(value).items()
    if hasattr(kind, "_fields") and isinstance(value, Iterable):
        return zip(value._fields, value, strict=True)  # type: ignore[attr-defined]
    if not callable(getattr(kind, "keys", None)) or hasattr(kind, "itertuples"):
        return None
    if hasattr(kind, "items"):
        return list(value.items())
    # A database's row may have two columns of one name.
    keys = list(value.keys())
    values = value if isinstance(value, Sequence) else [value[key] for key in keys]
    return zip(keys, values, strict=True)


def _object(pairs: Iterable[tuple[Any, Any]]) -> Any:
    """A list of pairs if two keys would be the same."""
    listed = [[_plain(key), _plain(item)] for key, item in pairs]
    named = {key if isinstance(key, str) else as_json(key): item for key, item in listed}
    return named if len(named) == len(listed) else listed


def _drained(items: Iterable[Any]) -> list[Any]:
    def with_return() -> Iterator[Any]:
        if (last := (yield from items)) is not None:  # type: ignore[func-returns-value]
            yield last

    with _Yielded() as yielded:
        for item in with_return():
            yielded.add(item)
    return yielded.items


def _records(frame: Any) -> list[Any]:
    """The rows of a pandas frame, with its index unless that only counts them."""
    if any(frame.index.names) or list(frame.index) != list(range(len(frame))):
        frame = frame.reset_index(allow_duplicates=True)
    rows = frame.itertuples(index=False, name=None)
    return [_object(zip(frame.columns, row, strict=True)) for row in rows]


def _with_names(array: Any) -> Any:
    """What numpy's `tolist` would strip of its unit, or of the names of its fields."""
    if getattr(array.dtype, "kind", "") in ("m", "M"):
        return array.astype(str).tolist()
    if names := getattr(array.dtype, "names", None):
        return _plain(list(array)) if array.ndim else _object((n, array[n]) for n in names)
    return None


def _described(value: Any) -> Any:
    """An object with no JSON form: its words if it has any, but never just its address."""
    kind = type(value)
    if isinstance(value, Iterable) and not any("__str__" in vars(k) for k in kind.__mro__[:-1]):
        return _drained(value)
    if isinstance(value, Awaitable | AsyncIterable):
        raise TypeError(f"its result holds a {kind.__name__}, which it must await itself")
    with suppress(Exception):
        if (text := str(value)) != object.__repr__(value):
            return text
    names = (*getattr(value, "__dict__", ()), *getattr(kind, "__slots__", ()))
    public = [(name, getattr(value, name, None)) for name in names if not name.startswith("_")]
    return _object(public) or f"({kind.__name__})"

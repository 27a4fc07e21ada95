"""A function that a model can call, and the `@tool` decorator that makes one."""

import asyncio
import inspect
import re
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args, get_type_hints, overload

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from gavel.agents.runtime.recorder import Stop
from gavel.protocols.chat import ToolSchema
from gavel.protocols.errors import InputError

Effect = Literal["read", "idempotent", "once"]
DEFAULT_TIMEOUT_SECONDS = 300.0


@dataclass(frozen=True)
class ToolContext:
    """Annotate a parameter of a tool or a check with this to be given it. No model sees it."""

    setup: Any
    """What the specialist's `setup` yielded."""
    folder: Path
    """The task's own copy of the files. What is left here is delivered."""
    idempotency_key: str
    """The same whenever this call is made again, after a crash or in a later attempt."""


@dataclass
class Version:
    """A digest of what stands behind a tool: its code, or its server's definition."""

    known: str = ""
    read: Callable[[], Awaitable[str]] | None = None

    async def refresh(self) -> None:
        if self.read:
            self.known = await self.read()


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    """The JSON schema of the arguments."""
    function: Callable[..., Any]
    """Sync or async; takes the validated arguments as keywords."""
    validate: Callable[[dict[str, Any]], dict[str, Any]]
    """Returns the keywords, or raises `ValueError` with words for the model."""
    effect: Effect = "once"
    approval: bool = False
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    given: dict[str, type] = field(default_factory=dict)
    """The parameters that Gavel fills in, with their types."""
    needs_sandbox: bool = False
    version: Version = field(default_factory=Version, compare=False)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @property
    def schema(self) -> ToolSchema:
        return ToolSchema(name=self.name, description=self.description, parameters=self.parameters)


class Given:
    """Base of the types, besides `ToolContext`, whose parameters Gavel fills in."""


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and every byte of a request is reserved from the budget."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema(model: Any) -> dict[str, Any]:
    schema: dict[str, Any] = model.model_json_schema(schema_generator=_Untitled)
    schema.pop("title", None)
    return schema


def explain(error: ValidationError) -> str:
    problems = ((".".join(map(str, e["loc"])), e["msg"]) for e in error.errors())
    return "; ".join(f"{place}: {what}" if place else what for place, what in problems)


@contextmanager
def contained() -> Iterator[None]:
    """Turn `sys.exit()` and its like into an ordinary error, which ends no agent."""
    try:
        yield
    except (Exception, Stop, GeneratorExit):
        raise
    except BaseException as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        raise RuntimeError(f"it raised {error!r}") from error


async def invoke(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """Call a user's function without blocking the loop, which sends the heartbeats."""
    if inspect.iscoroutinefunction(function):
        with contained():
            return await function(*args, **keywords)
    future: Future[Any] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*args, **keywords))
            except BaseException as error:
                # A future would swallow these, or raise them in the loop itself.
                unfit = isinstance(error, StopIteration | CancelledError)
                if unfit or not isinstance(error, Exception):
                    error = RuntimeError(f"it raised {error!r}")
                future.set_exception(error)

    # A thread of its own: in a pool, calls that never return would starve the others.
    threading.Thread(target=run, daemon=True).start()
    result = await asyncio.wrap_future(future)
    with contained():
        return await result if isinstance(result, Awaitable) else result


def _signature(function: Callable[..., Any]) -> tuple[dict[str, Any], dict[str, type]]:
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    given: dict[str, type] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        hint = hints.get(name, Any)
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"a model can pass only named parameters, and {name!r} is not one")
        if inspect.isclass(hint) and issubclass(hint, ToolContext | Given):
            given[name] = hint
        else:
            default = ... if parameter.default is parameter.empty else parameter.default
            # The alias lets a parameter have any name, even one that pydantic's models use.
            fields[f"p_{name}"] = (hint, Field(default, alias=name))
    return fields, given


def _build(function: Callable[..., Any], effect: Effect, approval: bool, timeout: float) -> Tool:
    if not callable(function):
        raise InputError('@tool takes its options by name, as in @tool(effect="read").')
    name = getattr(function, "__name__", repr(function))
    try:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            raise TypeError("its name must be at most 64 ASCII letters, digits and underscores")
        if effect not in get_args(Effect):
            raise TypeError(f"effect is {effect!r}; use 'read', 'idempotent' or 'once'")
        if not timeout > 0:
            raise TypeError("timeout_seconds must be more than 0")
        fields, given = _signature(function)
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        model = create_model(name, __config__=config, **fields)
        parameters = json_schema(model)
    except (TypeError, NameError, PydanticUserError) as error:
        raise InputError(f"tool {name}: {str(error).splitlines()[0]}") from None

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            values = model.model_validate(arguments)
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        return {key.removeprefix("p_"): value for key, value in values}

    description = inspect.getdoc(function) or ""
    return Tool(name, description, parameters, function, validate, effect, approval, timeout, given)


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *, effect: Effect = ..., approval: bool = ..., timeout_seconds: float = ...
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    effect: Effect = "once",
    approval: bool = False,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a function a tool. Its docstring and annotations tell the model how to call it.

    After a crash a `read` or `idempotent` call runs again; a `once` call never does unasked.
    """
    if function is None:
        return lambda function: _build(function, effect, approval, timeout_seconds)
    return _build(function, effect, approval, timeout_seconds)

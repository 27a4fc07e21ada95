"""A function that a model can call, and the `@tool` decorator that makes one."""

import asyncio
import inspect
import re
import threading
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, get_args, overload

from pydantic import PydanticUserError

from gavel.agents.runtime.recorder import Stop
from gavel.agents.tools.parameters import json_schema, keywords, model_of, type_of
from gavel.protocols.chat import ToolSchema
from gavel.protocols.errors import InputError

Effect = Literal["read", "idempotent", "once"]
Approval = bool | Callable[..., object]
"""Whether a call asks first, or a function of its arguments that says so."""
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
    user: str = ""
    """The goal's owner, as Gavel has authenticated them."""
    goal: str = ""
    """Its id, as is `task`."""
    task: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict)
    """What the goal was submitted with."""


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
    approval: Approval = False
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    given: dict[str, type] = field(default_factory=dict)
    """The parameters that Gavel fills in, with their types."""
    needs_sandbox: bool = False
    version: Version = field(default_factory=Version, compare=False)
    is_unbound: bool = False
    """It is a method, and has no object yet."""
    full_name: str = ""
    """What an MCP server's tool would be called, if that were not taken or too long."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool":
        bound = self.function.__get__(instance, owner) if self.is_unbound else None
        return replace(self, function=bound, is_unbound=False) if inspect.ismethod(bound) else self

    @property
    def is_own(self) -> bool:
        """Whether it is Gavel's, and so acts on nothing but its task."""
        return bool(set(self.given.values()) - {ToolContext})

    @cached_property
    def schema(self) -> ToolSchema:
        return ToolSchema(name=self.name, description=self.description, parameters=self.parameters)


class Given:
    """Base of the types, besides `ToolContext`, whose parameters Gavel fills in."""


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


def code_of(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function that was written, behind a partial, a class method or a callable object."""
    if isinstance(function, partial):
        return code_of(function.func)
    if inspect.isfunction(call := type(function).__call__) and not hasattr(function, "__wrapped__"):
        return call
    return getattr(function, "__func__", function)


def _parameters(function: Callable[..., Any]) -> tuple[list[inspect.Parameter], bool]:
    """Those that a call must fill, and whether `self` or `cls` comes before them."""
    fixed: Collection[str] = ()
    if isinstance(function, partial):
        # Made anew, since after `update_wrapper` it shows the signature of its function.
        function = partial(function.func, *function.args, **function.keywords)
        fixed = function.keywords
    code = code_of(function)
    signature = inspect.signature(code if isinstance(function, classmethod) else function)
    found = [each for name, each in signature.parameters.items() if name not in fixed]
    owner = getattr(code, "__qualname__", "").rpartition(".")[0]
    in_class = bool(owner) and not owner.endswith("<locals>")
    is_method = in_class and bool(found) and found[0].name in ("self", "cls")
    return [p.replace(annotation=type_of(p.annotation, code)) for p in found[is_method:]], is_method


def taken_by(approval: Callable[..., object], names: Collection[str]) -> list[str]:
    """Those of a tool's parameters that its approval function is given."""
    signature = inspect.signature(approval)
    takes_all = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    taken = [name for name in names if takes_all or name in signature.parameters]
    try:
        signature.bind(**dict.fromkeys(taken))
    except TypeError as error:
        raise TypeError(
            f"approval is called with the tool's arguments by name ({', '.join(names)}): {error}"
        ) from None
    return taken


def _build(
    function: Callable[..., Any], effect: Effect, approval: Approval, timeout: float
) -> Tool:
    if not (callable(function) or isinstance(function, classmethod)):
        raise InputError('@tool takes its options by name, as in @tool(effect="read").')
    named = function
    while isinstance(named, partial) and not hasattr(named, "__name__"):
        named = named.func
    name = getattr(named, "__name__", type(named).__name__)
    try:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            raise TypeError("its name must be at most 64 ASCII letters, digits and underscores")
        if effect not in get_args(Effect):
            raise TypeError(f"effect is {effect!r}; use 'read', 'idempotent' or 'once'")
        if not timeout > 0:
            raise TypeError("timeout_seconds must be more than 0")
        found, is_unbound = _parameters(function)
        if callable(approval):
            taken_by(approval, [each.name for each in found])
        given = {
            each.name: kind
            for each in found
            for kind in (each.annotation, *get_args(each.annotation))
            if inspect.isclass(kind) and issubclass(kind, ToolContext | Given)
        }
        model = model_of(name, [each for each in found if each.name not in given])
        parameters = json_schema(model)
    except (TypeError, NameError, ValueError, PydanticUserError) as error:
        raise InputError(f"tool {name}: {str(error).splitlines()[0]}") from None
    own = inspect.getdoc(named) if named.__doc__ != partial.__doc__ else None
    description = own or inspect.cleandoc(code_of(function).__doc__ or "")
    validate = partial(keywords, model)
    made = Tool(name, description, parameters, function, validate, effect, approval, timeout, given)
    return replace(made, is_unbound=is_unbound)


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *, effect: Effect = ..., approval: Approval = ..., timeout_seconds: float = ...
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    effect: Effect = "once",
    approval: Approval = False,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a function a tool. Its docstring and annotations tell the model how to call it.

    After a crash a `read` or `idempotent` call runs again; a `once` call never does unasked.
    `approval` is whether a call asks first, or a function of the arguments that says so.
    """
    if function is None:
        return lambda function: _build(function, effect, approval, timeout_seconds)
    return _build(function, effect, approval, timeout_seconds)

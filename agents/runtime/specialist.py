"""A specialist is data: what it offers, what it is told and what it may call."""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from gavel.agents.checks.matcher import pattern_defect
from gavel.agents.tools.parameters import explain
from gavel.agents.tools.tool import Tool, ToolContext
from gavel.protocols.errors import InputError
from gavel.protocols.goal import Check

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_Setup = AbstractAsyncContextManager[Any]


@dataclass(frozen=True, kw_only=True)
class Specialist:
    name: str
    skills: Sequence[str]
    instructions: str
    tools: Sequence[Tool] = ()
    checks: Sequence[Mapping[str, Any] | Callable[..., Any]] = ()
    """A goal file's checks, or functions of the answer that return what is wrong, or None."""
    output: type[BaseModel] | None = None
    """The answer is then JSON of this type, and check functions get the parsed value."""
    setup: Callable[[], _Setup] | _Setup | None = None
    """Entered once per agent; tools get its value as `ToolContext.setup`."""
    secrets: Sequence[str] = ()
    """Environment variables that must be set, and whose values are redacted."""
    description: str = ""
    """What the planner is told of it; by default the start of its instructions."""
    cites: bool = False
    """Its tools' results are numbered, and it must cite them."""
    routine: Callable[[Any], Awaitable[object]] | None = None
    """Given `Steps`, takes the steps to an answer itself instead of leaving all to the model."""
    delegates: Sequence[str] = ()
    """The skills to which it may hand a job."""

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise InputError(f"specialist {self.name!r}: {problem}")

    @property
    def declared_checks(self) -> tuple[Check, ...]:
        return tuple(Check.model_validate(check) for check in self.checks if not callable(check))

    @property
    def has_own_routine(self) -> bool:
        """Whether a user wrote its routine."""
        module = getattr(self.routine, "__module__", None) or ""
        return self.routine is not None and not module.startswith("gavel.agents.")

    def _problem(self) -> str | None:
        if not isinstance(self.name, str) or not _NAME.fullmatch(self.name):
            return "name must be at most 64 ASCII letters, digits, '_' and '-'"
        for field in ("skills", "tools", "checks", "secrets", "delegates"):
            if not isinstance(getattr(self, field), list | tuple):
                return f"{field} must be a list; put it in square brackets"
        if not self.skills or not all(isinstance(s, str) and s[:1].isalnum() for s in self.skills):
            return "skills must hold at least one name, each starting with a letter or digit"
        if not isinstance(self.instructions, str):
            return "instructions must be text"
        for tool in self.tools:
            if not isinstance(tool, Tool):
                return f"tools: {getattr(tool, '__name__', tool)!r} needs the @tool decorator"
            if tool.is_unbound:
                return f"tools: {tool.name!r} is a method; take it from an object, not the class"
        if len({tool.name for tool in self.tools}) < len(self.tools):
            return "tools: two have the same name"
        output: object = self.output
        if output is not None and not (isinstance(output, type) and issubclass(output, BaseModel)):
            return "output must be a pydantic model class"
        if not all(isinstance(name, str) and name for name in self.secrets):
            return "secrets must be the names of environment variables"
        if not all(isinstance(skill, str) and skill for skill in self.delegates):
            return "delegates must be the names of skills"
        if self.routine is not None and not _is_routine(self.routine):
            return "routine must be an async function with one parameter, for the Steps"
        if self.setup is not None and not _can_enter(self.setup):
            return "setup must be an async function that yields, under @asynccontextmanager"
        try:
            patterns = [check.matches for check in self.declared_checks if check.matches]
        except ValidationError as error:
            return f"checks: {explain(error)}"
        return next(filter(None, map(pattern_defect, patterns)), None)


def _is_routine(routine: Any) -> bool:
    try:
        inspect.signature(routine).bind(None)
    except (TypeError, ValueError):
        return False
    return any(map(inspect.iscoroutinefunction, (routine, routine.__call__)))


def _can_enter(setup: object) -> bool:
    if isinstance(setup, AbstractAsyncContextManager):
        return True
    if not callable(setup) or inspect.iscoroutinefunction(setup):
        return False
    return not inspect.isasyncgenfunction(setup) and not inspect.isgeneratorfunction(setup)


def context_parameters(check: Callable[..., Any]) -> list[str]:
    """The parameters of a check function that ask for a `ToolContext`."""
    try:
        parameters = inspect.signature(check).parameters.values()
    except ValueError:
        return []
    spellings = (ToolContext, "ToolContext", "gavel.ToolContext")
    return [parameter.name for parameter in parameters if parameter.annotation in spellings]

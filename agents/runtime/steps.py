"""`Steps`: what a routine does its work with. Each call is recorded, and so outlives a crash."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn, TypeVar, overload

from pydantic import BaseModel, Field, SecretStr, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from gavel.agents.runtime.delegation import delegate
from gavel.agents.runtime.inputs import try_inputs
from gavel.agents.runtime.loop import MAX_MISTAKES, Loop
from gavel.agents.runtime.prompt import with_feedback
from gavel.agents.runtime.user import ask_by_code, end_unfinished
from gavel.agents.runtime.work import CutOffError, Work
from gavel.agents.tools.parameters import explain, json_schema, type_of
from gavel.agents.tools.running import run_tool
from gavel.agents.tools.tool import Tool, code_of, tool
from gavel.agents.tools.writing import FILE_TOOLS
from gavel.protocols.errors import GavelError, InputError, StepError
from gavel.protocols.product import renumber
from gavel.protocols.steps import ToolResult

Output = TypeVar("Output", bound=BaseModel)

_MAX_SLEEP_SECONDS = 3600


class Steps:
    """After a crash a routine runs again from its start, and its steps return what they recorded.

    So it must depend only on the task and on its steps' results: no clock, chance or other I/O.
    """

    def __init__(self, work: Work) -> None:
        self.work = work
        """Private: the state from which Gavel's own routines build their prompts."""
        self.task: str = work.brief.do
        self.goal: str = work.brief.goal
        self.feedback: tuple[str, ...] = work.brief.feedback
        """Why the attempt before this one was rejected."""

    @property
    def needs(self) -> dict[str, str]:
        """The answers of the tasks that this one needs, by their ids."""
        return {
            task: self.work.quote(need) for task, need in self.work.needs.items() if need.answer
        }

    @property
    def files(self) -> list[str]:
        return sorted(self.work.workspace.files)

    @overload
    async def ask(
        self,
        prompt: str,
        *,
        output: type[Output],
        instructions: str | None = ...,
        max_output_tokens: int | None = ...,
        doing: str = ...,
    ) -> Output: ...
    @overload
    async def ask(
        self,
        prompt: str,
        *,
        schema: dict[str, Any] | None = ...,
        instructions: str | None = ...,
        max_output_tokens: int | None = ...,
        doing: str = ...,
    ) -> str: ...
    async def ask(
        self,
        prompt: str,
        *,
        output: type[BaseModel] | None = None,
        schema: dict[str, Any] | None = None,
        instructions: str | None = None,
        max_output_tokens: int | None = None,
        doing: str = "thinking",
    ) -> BaseModel | str:
        """One model call with no tools. A reply that does not fit `output` is asked for again.

        With a JSON `schema` in place of that, the reply is the text, unchecked.
        """
        _check("ask", prompt, output)
        work, schema = self.work, json_schema(output) if output else schema
        asked = prompt = with_feedback(work, prompt) if instructions is None else prompt
        cap = max_output_tokens
        for _ in range(MAX_MISTAKES):
            while (reply := await work.ask(asked, instructions, schema, cap, doing)).cut_off:
                if max_output_tokens or not (cap := work.larger_cap(cap, reply)):
                    said = reply.message.content
                    raise CutOffError("The model's reply was cut off at max_output_tokens.", said)
            text = reply.message.content
            if reply.slip:
                problem = "There are no tools here. Reply without calling one."
                asked = f"{prompt}\n\n{problem}"
                continue
            try:
                return output.model_validate_json(text) if output else text.strip()
            except ValidationError as error:
                problem = f"It must be JSON of the given schema: {explain(error)}"
                asked = f"{prompt}\n\nYou replied:\n{text}\n\n{problem}"
        raise StepError(f"{MAX_MISTAKES} unusable replies in a row. {problem}")

    @overload
    async def converse(
        self,
        prompt: str | None = ...,
        *,
        output: type[Output],
        tools: Sequence[Tool | str] | None = ...,
        instructions: str | None = ...,
    ) -> Output: ...
    @overload
    async def converse(
        self,
        prompt: str | None = ...,
        *,
        tools: Sequence[Tool | str] | None = ...,
        instructions: str | None = ...,
    ) -> str: ...
    async def converse(
        self,
        prompt: str | None = None,
        *,
        output: type[BaseModel] | None = None,
        tools: Sequence[Tool | str] | None = None,
        instructions: str | None = None,
    ) -> BaseModel | str:
        """Let the model call tools until it answers: by default its own, on the whole task."""
        _check("converse", "" if prompt is None else prompt, output)
        chosen = None if tools is None else [await self._tool(tool) for tool in tools]
        text = await Loop(self.work, prompt, instructions, chosen, output).run()
        return output.model_validate_json(text) if output else text

    async def call(self, tool: Tool | str, /, **arguments: Any) -> Any:
        """Run a tool and return its value. Raises `StepError` if it fails or is denied."""
        try:
            text = json.dumps(arguments, default=_as_argument)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"call: the arguments must fit JSON, to be recorded: {error}"
            ) from None
        # Named before anything waits, so that equal calls are counted in the routine's order.
        step = self.work.step("call", getattr(tool, "name", tool), text)
        tool = await self._tool(tool)
        if (kind := _returned(tool)) is bytes:
            raise InputError(
                f"{tool.name} returns bytes, which are not recorded. Have it write a file."
            )
        result = await run_tool(self.work, tool, step, text, by_code=True)
        if result.failed:
            said = "was denied by the user." if result.denied else f"failed. {result.text}"
            raise StepError(f"{tool.name} {said}", result.text, denied=result.denied)
        if kind is ToolResult:
            return result
        self.work.note_evidence(tool.name, text, result.text)
        return _value(result, kind)

    async def sleep(self, seconds: float) -> None:
        """Wait, but not again when the routine runs again."""
        await self.call(wait, seconds=seconds)

    async def delegate(self, skill: str, do: str) -> str:
        """Have the market do a job, and return its answer. Raises `StepError` if the job fails."""
        work = self.work
        result = await delegate(work, work.step("job", skill, do), skill, do)
        if result.failed:
            raise StepError(result.text, result.text)
        return renumber(result.text, result.sources, work.number)

    async def ask_user(
        self, question: str, choices: Sequence[str] = (), *, default: str | None = None
    ) -> str:
        """The words of the goal's owner, which need not be one of the `choices`.

        If they decline, or the goal has no `ask`, it returns `default` or raises `StepError`.
        """
        return await ask_by_code(self.work, question, choices, default)

    async def give_up(self, reason: str) -> NoReturn:
        """End the task as failed, with no further attempt."""
        await end_unfinished(self.work, str(reason))

    async def _tool(self, wanted: Tool | str) -> Tool:
        """As gavel.toml left it, if it is one of the specialist's."""
        agent, named = self.work.agent, self.work.named_tools
        known = {tool.name: tool for tool in (*FILE_TOOLS, *agent.tools)}
        if isinstance(wanted, str):
            if wanted not in known:
                raise InputError(f"There is no tool {wanted!r}. There are: {', '.join(known)}.")
            wanted = known[wanted]
        if not isinstance(wanted, Tool):
            raise InputError(f"{getattr(wanted, '__name__', wanted)!r} needs the @tool decorator.")
        if named.setdefault(wanted.name, wanted).function != wanted.function:
            raise InputError(
                f"Two different tools are named {wanted.name}, so their calls could be mixed up. "
                "Rename one, or use one tool with what differs as an argument."
            )
        own = known.get(wanted.name)
        if not own or own.function != wanted.function:
            return await agent.adopt(wanted)
        return own if own in agent.tools else wanted


@tool(effect="read", timeout_seconds=2 * _MAX_SLEEP_SECONDS)
async def wait(seconds: float = Field(ge=0, le=_MAX_SLEEP_SECONDS)) -> None:
    await asyncio.sleep(seconds)


def _returned(tool: Tool) -> Any:
    with suppress(AttributeError, NameError, TypeError):
        code = code_of(tool.function)
        return type_of(code.__annotations__.get("return", Any), code)
    return Any


def _value(result: ToolResult, kind: Any) -> Any:
    """From the record, so that it is the same the first time and after a crash."""
    for shape in (kind, Any) if result.is_json else ():
        # Any class may stand in an annotation, and a redacted value may no longer fit it.
        with suppress(Exception):
            return TypeAdapter(shape).validate_json(result.text, extra="ignore")
    return result.text


def _as_json(value: object) -> Any:
    """A set's order differs from process to process."""
    if isinstance(value, set | frozenset):
        return sorted(map(_as_json, value), key=repr)
    return to_jsonable_python(value, round_trip=True)


def _as_argument(value: object) -> Any:
    if repr(str(SecretStr("any"))) in repr(plain := _as_json(value)):
        raise ValueError("a secret would arrive as asterisks; give it to the tool through `setup`")
    return plain


def _check(method: str, prompt: object, output: object) -> None:
    if not isinstance(prompt, str):
        raise InputError(f"{method}: the prompt must be text, not {type(prompt).__name__}.")
    if output is not None and not (isinstance(output, type) and issubclass(output, BaseModel)):
        raise InputError(f"{method}: output must be a pydantic model class.")


async def take_steps(work: Work) -> str:
    """The specialist's answer."""
    specialist = work.agent.specialist
    await try_inputs(work)
    answer = await (specialist.routine or Steps.converse)(Steps(work))
    if answer is None:
        raise GavelError(f"The routine of {specialist.name} returned no answer.")
    if not isinstance(answer, str):
        answer = json.dumps(answer, default=_as_json, ensure_ascii=False)
    try:
        if specialist.output and specialist.routine:
            specialist.output.model_validate_json(answer)
    except ValidationError as error:
        raise GavelError(f"The routine's answer does not fit `output`: {explain(error)}") from None
    return answer

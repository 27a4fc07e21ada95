"""The one loop: ask the model, run the tools that it calls, show it the results, repeat."""

import asyncio
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby, starmap

from pydantic import BaseModel, ValidationError

from gavel.agents.models.window import excerpt, size
from gavel.agents.runtime import user
from gavel.agents.runtime.conversation import Conversation
from gavel.agents.runtime.delegation import delegate, delegate_tool
from gavel.agents.runtime.parts import Part, Weight
from gavel.agents.runtime.prompt import TaskPrompt, bullets, paragraphs, task_prompt, with_feedback
from gavel.agents.runtime.sight import Sight
from gavel.agents.runtime.work import CAP_GROWTH, CutOffError, Work
from gavel.agents.tools import teamwork
from gavel.agents.tools.files import read_file, relative
from gavel.agents.tools.parameters import explain, json_schema, parse
from gavel.agents.tools.running import run_tool
from gavel.agents.tools.tool import Tool
from gavel.protocols.award import Split
from gavel.protocols.chat import ANSWER, Message, Reply, ToolCall, ToolSchema
from gavel.protocols.errors import StepError
from gavel.protocols.product import renumber
from gavel.protocols.steps import ToolResult

MAX_MISTAKES = 3
_WARN_AT_REPEAT = 3
_MAX_FORCED_READS = 3
_MAX_EXCERPT_BYTES = 24_000
_STEPS_TO_WARN_AT = 5
_CUT_OFF = (
    "Your reply was cut off at the output limit (max_output_tokens), so nothing in it was run or "
    "kept."
)
_WRITTEN_BEFORE = "Not run, since you wrote it before the user had answered. Call it again if due."
_OVERTAKEN = "A message came while you wrote that. Heed it, and then give your whole answer again."


class Loop:
    """By default it puts the whole task, under the specialist's instructions, with its tools."""

    def __init__(
        self,
        work: Work,
        prompt: str | None,
        system: str | None,
        tools: Sequence[Tool] | None,
        output: type[BaseModel] | None,
    ) -> None:
        specialist = work.agent.specialist
        self.work = work
        opening = task_prompt(work) if prompt is None else with_feedback(work, prompt)
        system = specialist.instructions if system is None else system
        self._conversation = Conversation(work, system, opening)
        self.tools = _own_tools(work) if tools is None else tools
        self._is_task = isinstance(opening, TaskPrompt)
        self._is_open = self._is_task or tools is None
        """Otherwise it is one step of a routine, which has said exactly what the model may do."""
        self.output = output or (specialist.output if self._is_task else None)
        # The task is the same whoever puts it, and in whatever words.
        self._name = work.step("loop")[-6:] if self._is_task else work.step("loop", prompt, system)
        self._sight = Sight(work)
        self._mistakes = 0
        self._seen: set[object] = set()
        self._repeats: Counter[object] = Counter()
        self._last_success: tuple[tuple[str, str], ToolResult] | None = None
        self._must_read = prompt is None and (
            specialist.routine is None or specialist.has_own_routine
        )

    @cached_property
    def _split(self) -> Tool:
        skills = self.work.team.skills.items()
        listed = bullets("The skills", (f"{name}: {what}" for name, what in skills))
        described = f"{teamwork.split_task.description}\n{listed}"
        return replace(teamwork.split_task, description=described)

    @cached_property
    def _delegate(self) -> Tool:
        return delegate_tool(self.work)

    async def run(self) -> str:
        work, conversation = self.work, self._conversation
        max_steps, cap = work.agent.settings.max_steps, None
        # A reply that does not fit the goal's `output` fails a check, so that the task escalates.
        is_answer = self._is_task and work.brief.role == "work"
        schema = (
            json_schema(self.output) if self.output else work.brief.output if is_answer else None
        )
        if self._is_task:
            self._sight.want_opening()
        for turn in range(max_steps):
            conversation.tell(*await self._sight.take())
            step, choices = f"{self._name}-{turn}", self._choices(turn) if work.guided else None
            if max_steps - turn == _STEPS_TO_WARN_AT < turn:
                conversation.tell(f"You have {_STEPS_TO_WARN_AT} replies left. Finish, and answer.")
            await conversation.prepare(step, self._schemas(), schema)
            reply = await work.complete(step, self._put, schema, cap, choices=choices)
            if larger := work.larger_cap(cap, reply):
                cap = larger
                conversation.correct(reply, f"{_CUT_OFF} Gavel asks for a higher one. Reply again.")
                continue
            if cap and not reply.cut_off:
                # Each call reserves its whole cap, so only the first raise is kept.
                cap = min(cap, CAP_GROWTH * work.output_tokens)
            if reply.message.tool_calls:
                conversation.history.append(reply.message)
                await self._observe(reply.message.tool_calls)
            elif problem := self._problem(reply):
                conversation.correct(reply, problem)
                error = CutOffError if reply.cut_off else StepError
                self._count_mistake(problem, error, reply.message.content)
            elif self._is_task and turn + 1 < max_steps and self._is_overtaken(turn):
                conversation.history.append(reply.message)
                conversation.tell(_OVERTAKEN)
            else:
                self._sight.settle()
                return reply.message.content.strip()
        raise StepError(f"No answer within max_steps ({max_steps} model calls).")

    def _is_overtaken(self, turn: int) -> bool:
        """What a critic was judging is done again anyway."""
        steps = (f"{self._name}-{turn}", f"{self._name}-{turn + 1}")
        return self.work.brief.role != "review" and self._conversation.has_message(*steps)

    def _offered(self) -> dict[str, Tool]:
        """The same at each step, since a change voids the provider's cache of all that follows."""
        work, team = self.work, self.work.team
        # A small model that is offered these calls them instead of doing its task.
        capable = not work.guided and work.brief.role == "work" and self._is_open
        # They alone are not worth the provider's structured output, which any tool turns off.
        asks = work.brief.ask and not work.guided and self._is_open
        is_typed = self.output and not (self.tools or asks)
        capable &= bool(self.tools or asks or not work.brief.output)
        applicable = (
            asks and user.ask_user,
            capable and not is_typed and user.give_up,
            team.has_siblings and capable and teamwork.post_note,
            team.may_split and capable and self._is_task and self._split,
            team.may_replan and capable and teamwork.change_plan,
            work.agent.specialist.delegates and self._is_open and self._delegate,
        )
        offered = {tool.name: tool for tool in self.tools}
        offered |= {t.name: t for t in applicable if t and t.name not in offered}
        has_results = any(tool not in (user.ask_user, user.give_up) for tool in offered.values())
        if work.parts.cut or (has_results and not work.guided):
            offered.setdefault(teamwork.read_more.name, teamwork.read_more)
        return offered

    def _choices(self, turn: int) -> tuple[str, ...]:
        """Left to itself, a small model answers from nothing, or never stops calling a tool."""
        if max(self._repeats.values(), default=0) > 1:
            return (ANSWER,)
        if self._must_read and turn < _MAX_FORCED_READS:
            # With no files, Gavel's own tools may have nothing to read.
            useful = (t for t in self.tools if self.work.workspace.files or not t.is_own)
            if reading := tuple(t.name for t in useful if t.effect == "read" and not t.approval):
                return reading
        return (*self._offered(), teamwork.read_more.name, ANSWER)

    def _schemas(self) -> list[ToolSchema]:
        return [tool.schema for tool in self._offered().values()]

    def _put(self, room: int) -> tuple[list[Message], list[ToolSchema]]:
        """A conversation that is cut here brings `read_more` with it."""
        return self._conversation.put(room, self._schemas()), self._schemas()

    def _problem(self, reply: Reply) -> str | None:
        """Why a reply with no tool call is not an answer."""
        if reply.cut_off:
            return f"{_CUT_OFF} Reply again, shorter or in smaller pieces."
        if reply.slip:
            return f"Your tool call was not valid, so it was not run. Try again. {reply.slip}"
        try:
            if self.output:
                self.output.model_validate_json(reply.message.content)
        except ValidationError as error:
            return f"Your answer must be JSON of the given schema: {explain(error)}"
        return None

    def _count_mistake(
        self, problem: str, error: type[StepError] = StepError, said: str = ""
    ) -> None:
        self._mistakes += 1
        if self._mistakes >= MAX_MISTAKES:
            raise error(f"{MAX_MISTAKES} unusable replies in a row. {problem}", said)

    async def _observe(self, calls: Sequence[ToolCall]) -> None:
        """Neighbouring calls that only read run side by side, and so do jobs."""
        # What a predecessor was shown of the notes, or of a smaller window, is not known here.
        tools = {teamwork.read_more.name: teamwork.read_more} | self._offered()
        has_asked = False
        for kin, run in groupby(calls, lambda call: self._kin(tools.get(call.name)) or call.id):
            together = [(call, tools.get(call.name)) for call in run]
            if has_asked and kin != "read":
                self._conversation.history += (
                    Message(role="tool", content=_WRITTEN_BEFORE, tool_call_id=call.id)
                    for call, _ in together
                )
                continue
            has_asked |= any(tool is user.ask_user for _, tool in together)
            before = self.work.workspace.files
            results = await asyncio.gather(*starmap(self._result, together))
            self._sight.want_made(before)
            for (call, tool), result in zip(together, results, strict=True):
                text = await self._outcome(call, tool, result)
                message = Message(role="tool", content=text, tool_call_id=call.id)
                self._conversation.history.append(message)

    def _kin(self, tool: Tool | None) -> str:
        if tool is self._delegate:
            return "job"
        is_harmless = tool and tool.effect == "read" and not tool.approval
        return "read" if is_harmless and tool not in (self._split, user.give_up) else ""

    async def _outcome(self, call: ToolCall, tool: Tool | None, result: ToolResult) -> str:
        """What the model is shown. Taken in the order of the calls, which numbers the sources."""
        if tool is None:
            self._count_mistake(result.text)
            return result.text
        self._mistakes = 0
        if not result.failed and tool is self._split:
            parts = tool.validate(json.loads(call.arguments))["tasks"]
            await self.work.scheduler.end(Split(tasks=tuple(part.spec() for part in parts)))
        if not result.failed and tool is user.give_up:
            await user.end_unfinished(self.work, tool.validate(parse(call.arguments))["reason"])
        if not result.failed and tool is user.ask_user:
            question = user.question_of(self.work, **tool.validate(parse(call.arguments)))
            self._conversation.said.update(filter(None, [user.answer_to(self.work, question)]))
        if not result.failed and tool is teamwork.change_plan:
            self.work.replan = tool.validate(json.loads(call.arguments))["reason"]
        if not result.failed and tool.function is read_file.function:
            asked = tool.validate(parse(call.arguments))
            self._sight.want(relative(asked["path"]), asked.get("picture", 0))
        if not result.failed and tool is teamwork.read_more:
            return self._read_on(call, result) + self._watch_for_loop(call, result)
        return self._shown(call, result) + self._watch_for_loop(call, result)

    async def _job(self, call: ToolCall) -> ToolResult:
        try:
            arguments = self._delegate.validate(json.loads(call.arguments))
        except (ValueError, RecursionError) as error:
            return ToolResult(text=f"Not run: bad arguments for delegate: {error}", failed=True)
        result = await delegate(self.work, call.id, **arguments)
        text = renumber(result.text, result.sources, self.work.number)
        return result.model_copy(update={"text": text})

    async def _result(self, call: ToolCall, tool: Tool | None) -> ToolResult:
        if tool is None:
            names = ", ".join(self._offered()) or "none"
            return ToolResult(text=f"There is no tool {call.name!r}. The tools are: {names}.")
        if tool is self._delegate:
            return await self._job(call)
        last, same = self._last_success, _identity(call)
        if last and last[0] == same and self.work.guided and tool.effect == "once":
            # A small model copies its last call out of habit, not to have the effect twice.
            return last[1]
        result = await run_tool(self.work, tool, call.id, call.arguments)
        self._last_success = None if result.failed else (same, result)
        self._must_read &= result.failed
        return result

    def _read_on(self, call: ToolCall, result: ToolResult) -> str:
        """Only a tool's result can be cited: the other texts are what models wrote."""
        work, asked = self.work, teamwork.read_more.validate(json.loads(call.arguments))
        name = asked["result"]
        work.parts.note_reading(name, asked.get("offset", 0), asked.get("find", ""), result.text)
        return self._as_evidence(call, result.text) if name[1:].isdecimal() else result.text

    def _shown(self, call: ToolCall, result: ToolResult) -> str:
        """Whole if it leaves half of the room that is still free."""
        work = self.work
        text = whole = paragraphs(result.text, work.show(result.sources))
        if (
            len(whole.encode(errors="replace"))
            > (work.room - size(self._conversation.messages)) // 2
        ):
            text = excerpt(whole, min(work.room // 3, _MAX_EXCERPT_BYTES))
        work.parts.see(s for s in result.sources if text == whole or s.text in text)
        notice = ""
        if text != whole:
            name = f"r{sum(name[1:].isdecimal() for name in work.parts.cut) + 1}"
            work.parts.add(name, Part(call.name, [whole], len(text), Weight.AID, is_listed=False))
            notice = f'\n[Shortened from {len(whole)} characters: use read_more(result="{name}").]'
        # A job's answer, like a note, is only what a model wrote.
        is_said = call.name in (teamwork.post_note.name, self._delegate.name, user.ask_user.name)
        if not result.failed and not result.sources and not is_said:
            text = self._as_evidence(call, text)
        return text + notice or "(no output)"

    def _as_evidence(self, call: ToolCall, text: str) -> str:
        work = self.work
        source = work.note_evidence(call.name, call.arguments, text)
        return f"[{work.number(source)}] {text}" if work.agent.specialist.cites else text

    def _watch_for_loop(self, call: ToolCall, result: ToolResult) -> str:
        """A loop is a call that keeps giving the same result with nothing new in between."""
        seen = (_identity(call), result.text, result.sources)
        if seen not in self._seen:
            self._seen.add(seen)
            self._repeats.clear()
        self._repeats[seen] += 1
        if self._repeats[seen] > _WARN_AT_REPEAT:
            raise StepError(f"Stuck in a loop, repeating the same {call.name} call.")
        if self._repeats[seen] == _WARN_AT_REPEAT:
            return "\nWarning: you are repeating this call in a loop. Do something else, or answer."
        return ""


def _own_tools(work: Work) -> list[Tool]:
    """A model that is told of files can read them."""
    tools = work.agent.tools
    lacks_reader = work.workspace.files and all(tool.name != read_file.name for tool in tools)
    return [*tools, read_file] if lacks_reader else tools


def _identity(call: ToolCall) -> tuple[str, str]:
    try:
        return call.name, json.dumps(json.loads(call.arguments), sort_keys=True)
    except (ValueError, RecursionError):
        return call.name, call.arguments

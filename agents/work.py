"""One attempt in progress: what a routine, the loop and the built-in tools can see and do.

Every `ask` and `call` is recorded. After a hand-over the routine runs again from its start and is
given the recorded results, so its steps must depend only on those and on the brief.
"""

import json
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from gavel.agents import notes
from gavel.agents.models.model import Model, Prepared
from gavel.agents.models.window import excerpt, fit
from gavel.agents.recorder import Escrow, Recorder, Stop, digest
from gavel.agents.tools.running import run_tool
from gavel.agents.tools.tool import Given, Tool
from gavel.agents.workspace import Workspace
from gavel.protocols.award import Award, Deferred, Failed, Short
from gavel.protocols.chat import Message, ModelFaultError, Reply, Request, ToolSchema
from gavel.protocols.cost import Cost
from gavel.protocols.ports import SharedBoard
from gavel.protocols.product import Coverage, Numbering, Product, Source, renumber
from gavel.protocols.steps import Claimed, ToolResult

if TYPE_CHECKING:
    from gavel.agents.agent import Agent

_MAX_ADAPTATIONS = 10
_SWARM_TEMPERATURE = 0.8


class _CutShortError(ModelFaultError):
    """A reply that the budget cut off is paid for, but neither kept nor held against the model."""


class Desk(Escrow, Protocol):
    """An award's line to the coordinator and to whoever watches."""

    spent: Cost
    """What to show as spent so far."""

    def is_resting(self, model: str) -> bool: ...

    def show(self, text: str, done: int = 0, total: int = 0) -> None: ...


class Work(Given):
    def __init__(
        self,
        agent: "Agent",
        award: Award,
        desk: Desk,
        board: SharedBoard,
        workspace: Workspace,
        recorder: Recorder,
        terms: Claimed,
    ) -> None:
        self.agent = agent
        self.award = award
        self.brief = award.brief
        self.desk = desk
        self.board = board
        self.workspace = workspace
        self.recorder = recorder
        self.guided = terms.guided
        """Whether the model needs small steps, with its retrieval done for it."""
        self.room = terms.room
        """How many bytes of prompt fit the model's window."""
        self.needs: dict[str, Product] = {}
        self.previous: Product | None = None
        self.number = Numbering()
        """Numbers the sources that the model is shown; only these can be cited."""
        self.evidence: list[Source] = []
        self.long_results: dict[str, str] = {}
        self.coverage: Coverage | None = None
        self.warnings: list[str] = []
        self.replan = ""
        self._taken: Counter[str] = Counter()

    @property
    def model(self) -> Model:
        return self.agent.models[self.award.model]

    def step(self, kind: str, *content: object) -> str:
        """A name that is the same whenever the attempt comes to this point."""
        name = f"{kind}{digest(*content)[:10]}"
        self._taken[name] += 1
        return f"{name}-{self._taken[name]}"

    def quote(self, product: Product) -> str:
        """Another task's answer, with its citations in this attempt's numbers."""
        return renumber(product.answer, product.sources, self.number)

    def show(self, sources: Sequence[Source]) -> str:
        return "\n\n".join(f"[{self.number(s)}] {s.label}\n{s.text}" for s in sources)

    def sibling_notes(self) -> str:
        lines = notes.read(self.board)
        if not lines:
            return ""
        text = excerpt("\n".join(lines), min(self.room // 8, 8000))
        return f"\n\nNotes from agents working on this goal:\n{text}"

    async def ask(
        self,
        prompt: str,
        *,
        system: str | None = None,
        schema: dict[str, Any] | None = None,
        max_output_tokens: int | None = None,
        doing: str = "thinking",
    ) -> Reply:
        """One model call with no tools. `system` defaults to the specialist's instructions."""
        system = self.agent.specialist.instructions if system is None else system
        step = self.step("ask", system, prompt, schema)
        messages = [Message(role="user", content=prompt + self.sibling_notes())]
        if system:
            messages.insert(0, Message(role="system", content=system))
        return await self.complete(step, messages, (), schema, max_output_tokens, doing)

    async def call(self, tool: Tool, /, **arguments: Any) -> ToolResult:
        """Run a tool on the model's behalf. An exception in it gives a `failed` result."""
        text = json.dumps(arguments)
        return await run_tool(self, tool, self.step("call", tool.name, text), text)

    async def complete(
        self,
        step: str,
        messages: Sequence[Message],
        tools: Sequence[ToolSchema] = (),
        schema: dict[str, Any] | None = None,
        max_output_tokens: int | None = None,
        doing: str = "thinking",
        choices: tuple[str, ...] | None = None,
    ) -> Reply:
        if recorded := self.recorder.replayed(step):
            return recorded
        self.desk.show(doing)
        model, redact = self.model, self.agent.redact
        messages = [redact.message(message) for message in messages]
        schema_bytes = len(json.dumps(schema)) if schema else 0
        for _ in range(_MAX_ADAPTATIONS):
            if self.desk.is_resting(model.name):
                raise Stop(Deferred(why="resting", reason=f"{model.name} is rate-limited"))
            request = Request(
                step=step,
                messages=tuple(fit(messages, tools, model.room - schema_bytes).messages),
                tools=tuple(tools),
                choices=choices,
                answer_schema=schema,
                max_output_tokens=max_output_tokens,
                temperature=self._temperature(),
            )
            try:
                return await self._send(request)
            except ModelFaultError as fault:
                reason = str(fault)
                if fault.kind == "rejected":
                    raise Stop(Failed(reason=reason, blame=False)) from None
                if fault.kind != "adapted" and fault.kind != "overflow":
                    wait = fault.wait_seconds
                    raise Stop(Deferred(why=fault.kind, reason=reason, wait_seconds=wait)) from None
                self.recorder.note(reason)
        raise Stop(Failed(reason=reason, blame=False))

    async def _send(self, request: Request) -> Reply:
        cap = self.award.output_cap
        lowered = cap is not None and cap < (request.max_output_tokens or cap + 1)
        if lowered:
            request = request.model_copy(update={"max_output_tokens": cap})
        prepared = await self.model.prepare(request)
        try:
            reply = await self.recorder.model_call(
                request, prepared.worst, lambda: self._redacted_reply(prepared, lowered)
            )
        except _CutShortError:
            raise Stop(Short(needs=prepared.worst)) from None
        self.desk.spent = self.recorder.spent
        return reply

    async def _redacted_reply(self, prepared: Prepared, lowered: bool) -> Reply:
        """An endpoint may echo its key, in a reply as well as in an error."""
        redact = self.agent.redact
        try:
            reply = await self.model.send(prepared)
        except ModelFaultError as fault:
            reason = redact(str(fault))
            raise ModelFaultError(fault.kind, reason, fault.cost, fault.wait_seconds) from None
        if lowered and reply.cut_off:
            raise _CutShortError("rejected", "The budget's output cap cut it off.", reply.cost)
        return reply.model_copy(update={"message": redact.message(reply.message)})

    def _temperature(self) -> float | None:
        """A small model is best at its likeliest words, but a second go must be able to differ."""
        if self.brief.candidate:
            return _SWARM_TEMPERATURE
        if self.guided or self.model.guided:
            return 0.0 if self.brief.attempt == 1 else 0.5
        return None

"""One attempt by the code that agents run, with a scripted model, and its records in memory."""

import asyncio
import os
import tempfile
import time
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs
from pydantic import BaseModel
from pydantic_core import to_json

from gavel.agents.models.model import Prepared
from gavel.agents.runtime.agent import Agent, open_agent
from gavel.agents.runtime.attempt import work_on
from gavel.agents.runtime.resources import Resources
from gavel.agents.runtime.specialist import Specialist
from gavel.agents.specialists.catalog import required_secrets
from gavel.blackboard.kernel import Kernel
from gavel.intake.mistakes import validated
from gavel.protocols.award import Asking, Award, Brief, Deferred, Delivered, Failed, Outcome
from gavel.protocols.board import Delta, Dot, Write
from gavel.protocols.chat import Message, ModelFaultError, Reply, Request, ToolCall
from gavel.protocols.config import Config
from gavel.protocols.cost import FREE, Cost, Price
from gavel.protocols.errors import InputError, UnavailableError
from gavel.protocols.files import MANIFEST, Blob, is_safe_path
from gavel.protocols.goal import TaskSpec
from gavel.testing._memory import MemoryFileStore, MemoryJournal

_GOAL = "test"


class Call:
    """A scripted reply that calls a tool: `Call("send_invoice", euros=5)`."""

    def __init__(self, tool: str, /, **arguments: Any) -> None:
        if not isinstance(tool, str):
            raise InputError('Call takes the name of a tool, as in Call("send_invoice", euros=5).')
        self.tool = tool
        self.arguments = arguments


Scripted = str | Call | dict[str, Any] | BaseModel


class ToolUse(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    result: str
    """What the model was shown, an error included. Empty if the attempt ended at this call."""


@dataclass(frozen=True, kw_only=True)
class Attempt:
    answer: str
    output: Any
    """The answer as the specialist's `output` type, or None."""
    failures: list[str]
    """What the checks found, or why there is no answer. Empty if the attempt passed."""
    calls: list[ToolUse]
    files: dict[str, bytes]
    """Those that it made or changed."""
    prompts: list[str]
    """The whole text of each request to the model."""


class ScriptedModel:
    name = "scripted"
    price: Price | None = None
    max_output_tokens = 4096
    guided = False
    room = 1_000_000

    def __init__(self, replies: Sequence[Scripted]) -> None:
        if not isinstance(replies, list | tuple):
            raise InputError("replies must be a list; put it in square brackets.")
        self._replies = deque(replies)
        self.requests: list[Request] = []
        self.calls: list[tuple[str, Call]] = []
        """Those given so far, with their ids."""
        self.ran_out = False

    async def prepare(self, request: Request) -> Prepared:
        return Prepared(request, None, FREE)

    async def send(self, prepared: Prepared) -> Reply:
        self.requests.append(prepared.request)
        if not self._replies:
            self.ran_out = True
            raise ModelFaultError("rejected", "The script has run out.", FREE)
        return Reply(message=self._message(self._replies.popleft()), cost=FREE)

    def _message(self, reply: Scripted) -> Message:
        if not isinstance(reply, Call):
            text = reply if isinstance(reply, str) else to_json(reply).decode()
            return Message(role="assistant", content=text)
        id = f"call{len(self.calls)}"
        self.calls.append((id, reply))
        call = ToolCall(id=id, name=reply.tool, arguments=to_json(reply.arguments).decode())
        return Message(role="assistant", tool_calls=(call,))


def run_attempt(
    specialist: Specialist,
    task: str,
    *,
    replies: Sequence[Scripted],
    files: Mapping[str, str | bytes] | None = None,
    checks: Sequence[Mapping[str, Any]] = (),
    approve: bool = True,
) -> Attempt:
    """Have the specialist do a task once, with its real tools, and a model that gives `replies`.

    A reply is a text, a `Call`, or a dict or pydantic model to send as JSON. `checks` are a goal
    file's. `approve` is the user's answer whenever a tool asks first.
    """
    running = run_attempt_async(
        specialist, task, replies=replies, files=files, checks=checks, approve=approve
    )
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, running).result()
    # With a factory, the runner leaves the thread's current loop to the test framework.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(running)


async def run_attempt_async(
    specialist: Specialist,
    task: str,
    *,
    replies: Sequence[Scripted],
    files: Mapping[str, str | bytes] | None = None,
    checks: Sequence[Mapping[str, Any]] = (),
    approve: bool = True,
) -> Attempt:
    """`run_attempt` on the caller's loop, for tools that use the test's async fixtures."""
    fields = {"id": "task", "skill": specialist.skills[0], "do": task, "checks": checks}
    spec, model = validated(TaskSpec, fields, "run_attempt"), ScriptedModel(replies)
    config, store, environ = Config(), MemoryFileStore(), os.environ
    secrets = required_secrets(config, {specialist.name: specialist}, environ)
    brief = Brief(
        task=spec.id,
        skill=spec.skill,
        goal=task,
        do=task,
        checks=spec.checks,
        final=True,
        inputs=await _stored(store, files or {}),
    )
    cache = Path(environ.get("GAVEL_CACHE") or platformdirs.user_cache_path("gavel"))
    with tempfile.TemporaryDirectory(prefix="gavel-test-") as home:
        resources = Resources(config, environ, Path(home), cache, MemoryJournal(), store, time.time)
        async with open_agent(specialist, resources, secrets) as agent:
            agent.models = {model.name: model}
            outcome = await _see_through(agent, brief, approve)
    if model.ran_out:
        last = model.requests[-1].messages[-1].content
        raise AssertionError(f"The model has no reply left. It was last told: {last[:500]}")
    return await _report(specialist, outcome, model, store)


async def _stored(store: MemoryFileStore, files: Mapping[str, str | bytes]) -> Blob | None:
    listing = {}
    for path, content in files.items():
        if not is_safe_path(path):
            raise InputError(f"files: {path!r} must be a relative path, like notes/a.txt.")
        content = content.encode() if isinstance(content, str) else content
        listing[path] = await store.put(_GOAL, content)
    return await store.put(_GOAL, MANIFEST.encode(listing)) if listing else None


async def _see_through(agent: Agent, brief: Brief, approve: bool) -> Outcome:
    """Like the coordinator, award the attempt again after each question."""
    board, numbers = _Board(), count(1)
    while True:
        id, model = f"a{next(numbers)}", ScriptedModel.name
        award = Award(goal=_GOAL, id=id, model=model, allowance=FREE, expires_at=0, brief=brief)
        outcome = (await work_on(agent, award, _AwardLine(), board)).outcome
        if not isinstance(outcome, Asking):
            return outcome
        if outcome.question.why != "approval":
            return Failed(reason=f"The goal would pause and ask: {outcome.question.text}")
        answers = {**brief.answers, outcome.question.key: approve}
        brief = brief.model_copy(update={"resumes": (*brief.resumes, id), "answers": answers})


async def _report(
    specialist: Specialist, outcome: Outcome, model: ScriptedModel, store: MemoryFileStore
) -> Attempt:
    if isinstance(outcome, Deferred):
        raise UnavailableError(outcome.reason)
    assert isinstance(outcome, Delivered | Failed), "a lone task with no budget ends no other way"
    product = outcome.product if isinstance(outcome, Delivered) else None
    output, blobs = specialist.output, product.files if product else {}
    shown = {m.tool_call_id: m.content for request in model.requests for m in request.messages}
    return Attempt(
        answer=product.text if product else "",
        output=output.model_validate_json(product.answer) if output and product else None,
        failures=list(outcome.failures) if isinstance(outcome, Delivered) else [outcome.reason],
        calls=[ToolUse(call.tool, call.arguments, shown.get(id, "")) for id, call in model.calls],
        files={path: await store.get(_GOAL, blob) for path, blob in blobs.items()},
        prompts=["\n\n".join(m.content for m in r.messages if m.content) for r in model.requests],
    )


class _AwardLine:
    spent = FREE

    async def top_up(self, total: Cost) -> Cost:
        return total

    def is_resting(self, model: str) -> bool:
        return False

    def show(self, text: str, done: int = 0, total: int = 0) -> None:
        """Nobody watches."""


class _Board:
    """A lone task has no other agent to read from or write to."""

    def read(self, key: str) -> list[bytes]:
        return []

    def draft(self, first: Dot, writes: Sequence[Write]) -> Delta:
        return Kernel().draft(first, writes)

    def publish(self, delta: Delta) -> None:
        """The delta is in the step log, and nobody else listens."""

    async def wait_for(self, dots: Sequence[Dot]) -> None:
        """The task needs no other."""

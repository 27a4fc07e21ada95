"""Small specialists. Their tools act on nothing but the referee's books."""

import asyncio
from contextlib import suppress
from itertools import starmap

from gavel.agents.runtime.prompt import paragraphs
from gavel.agents.runtime.specialist import Specialist
from gavel.agents.runtime.work import Work
from gavel.agents.specialists.sweep import in_batches, in_parts
from gavel.agents.tools.parameters import json_schema
from gavel.agents.tools.tool import tool
from gavel.protocols.errors import StepError
from gavel.protocols.plan import Plan, Verdict
from gavel.protocols.product import Source
from support.simulator.loop import PROCESS
from support.simulator.model import GOOD

TOOL_TIMEOUT_SECONDS = 4.0
SHARED = "shared.txt"


async def _act(work, name, what):
    world, process = work.agent.setup, PROCESS.get()
    process.must_live()
    world.referee.tool_ran(work.award, work.agent.specialist.name, name, what)
    seconds = world.work_seconds()
    if world.strikes("tool_fault"):
        if world.random.random() < 0.5:
            raise OSError("the tool broke")
        seconds = 2 * TOOL_TIMEOUT_SECONDS
    await asyncio.sleep(seconds)
    return f"{name} {what}: fine"


@tool(effect="read", timeout_seconds=TOOL_TIMEOUT_SECONDS)
async def look(work: Work, what: str) -> str:
    return await _act(work, "look", what)


@tool(effect="idempotent", timeout_seconds=TOOL_TIMEOUT_SECONDS)
async def save(work: Work, what: str) -> str:
    result = await _act(work, "save", what)
    await work.workspace.write(f"{what}.txt", what.encode())
    return result


@tool(effect="idempotent", timeout_seconds=TOOL_TIMEOUT_SECONDS)
async def share(work: Work, what: str) -> str:
    result = await _act(work, "share", what)
    await work.workspace.write(SHARED, what.encode())
    return result


@tool(effect="once", timeout_seconds=TOOL_TIMEOUT_SECONDS)
async def send(work: Work, what: str) -> str:
    return await _act(work, "send", what)


@tool(effect="once", approval=True, timeout_seconds=TOOL_TIMEOUT_SECONDS)
async def pay(work: Work, what: str) -> str:
    return await _act(work, "pay", what)


@tool(effect="read")
async def explode(work: Work, what: str) -> str:
    work.agent.setup.crash(PROCESS.get())
    return await asyncio.Future()


def _one_call(shape):
    schema = json_schema(shape)

    async def routine(steps):
        return await steps.ask(paragraphs(steps.goal, steps.task), schema=schema)

    return routine


async def _read_in_parts(steps):
    """Divides its work by the model's output cap and window, as the researcher does."""
    work = steps.work
    pages = [Source(origin=f"page-{n}", text="words " * 20) for n in range(8)]
    await in_parts(steps, in_batches(work, pages, 100_000), work.show, "reading")
    return f"{work.brief.task} is {GOOD}."


async def _side_by_side(steps):
    """Takes each word in a branch of its own, whose prompts depend on the others' progress."""
    label, *words = steps.task.removesuffix("```").rpartition("```")[2].split()
    tools, ended = {tool.name: tool for tool in _ACTING}, []

    async def branch(place, word):
        what = f"{label}-{place}"
        with suppress(StepError):
            # Of unlike lengths, so that settling the wrong reservation shows.
            await steps.ask(f"{what}\n" + "words " * 40 * place)
            ended.append(what)
            await steps.ask(f"{what}+\n{ended}")
            if word == "job":
                await steps.delegate("act", f"{label}j{place} send save")
            elif word == "ask":
                await steps.ask_user(f"{what}?")
            elif word in tools:
                await steps.call(tools[word], what=what)

    await asyncio.gather(*starmap(branch, enumerate(words)))
    return await steps.ask(label)


_THINKING, _ACTING = [look, save, share, explode], [look, save, share, send, pay]
SPECIALISTS = {
    specialist.name: specialist
    for specialist in (
        Specialist(name="thinker", skills=["think"], instructions="", tools=_THINKING),
        Specialist(name="clerk", skills=["act"], instructions="", tools=_ACTING),
        Specialist(name="teller", skills=["act"], instructions="", tools=_ACTING),
        Specialist(name="reader", skills=["read"], instructions="", routine=_read_in_parts),
        Specialist(
            name="juggler",
            skills=["juggle"],
            instructions="",
            tools=_ACTING,
            routine=_side_by_side,
            delegates=["act"],
        ),
        Specialist(name="planner", skills=["plan"], instructions="", routine=_one_call(Plan)),
        Specialist(name="critic", skills=["review"], instructions="", routine=_one_call(Verdict)),
    )
}

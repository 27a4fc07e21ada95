"""Tools that the loop offers to every specialist when they apply."""

import asyncio

from gavel.agents.runtime import notes
from gavel.agents.runtime.parts import Weight
from gavel.agents.runtime.work import Work
from gavel.agents.tools.tool import tool
from gavel.protocols import limits
from gavel.protocols.plan import Step, defects

_MIN_PAGE_BYTES = 200


@tool(effect="idempotent")
async def post_note(work: Work, text: str, topic: str = "") -> str:
    """Tell the other agents something. Replaces older notes on the topic."""
    writes = notes.writes(work.brief.task, work.redact.written(text), topic)
    work.recorder.post([*writes, notes.stamp(work.board, writes[0])])
    return "Posted."


@tool(effect="read")
async def read_more(work: Work, result: str, offset: int = 0, find: str = "") -> str:
    """Only for a text marked as shortened: read from a character offset, or find and count."""
    if (part := work.parts.cut.get(result)) is None:
        raise ValueError(f"the shortened texts are: {', '.join(work.parts.cut) or 'none'}")
    # What must be read to its end comes in long pages, so that the steps suffice.
    pages = 20 if part.weight is Weight.AID else 5
    page_bytes = max(min(work.room, work.model.room) // pages, _MIN_PAGE_BYTES)
    offset = max(offset, 0)
    if find:
        return await asyncio.to_thread(part.find, find, offset, page_bytes)
    return part.page(offset, page_bytes)


@tool(effect="read")
async def split_task(work: Work, tasks: list[Step]) -> str:
    """Only if your task is too big for one agent: split it. You then get the parts' answers."""
    if not 2 <= len(tasks) <= limits.MAX_PLANNED_TASKS:
        raise ValueError(f"split into 2 to {limits.MAX_PLANNED_TASKS} tasks")
    if found := defects([task.spec() for task in tasks], work.brief.skills):
        raise ValueError("; ".join(found))
    return "Split."


@tool(effect="read")
async def change_plan(reason: str) -> str:
    """Only if what you found makes the rest of the plan wrong: have it redrawn."""
    return "The plan will be redrawn once you answer."

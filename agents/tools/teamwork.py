"""Tools that the loop offers to every specialist when they apply."""

import re

from gavel.agents import notes
from gavel.agents.tools.tool import tool
from gavel.agents.work import Work
from gavel.protocols import limits
from gavel.protocols.plan import Step, defects

_MATCH_CONTEXT_CHARS = 200


@tool(effect="idempotent")
async def post_note(work: Work, text: str, topic: str = "") -> str:
    """Tell the other agents something. Replaces older notes on the topic."""
    work.recorder.post(notes.writes(work.brief.task, work.agent.redact.written(text), topic))
    return "Posted."


@tool(effect="read")
async def read_more(work: Work, result: str, offset: int = 0, find: str = "") -> str:
    """Read a shortened result from a character offset, or find a text in it."""
    if result not in work.long_results:
        raise ValueError(f"the shortened results are: {', '.join(work.long_results)}")
    text, offset = work.long_results[result], max(offset, 0)
    page_chars = max(min(work.room // 16, 8000), 200)
    if not find:
        end = min(offset + page_chars, len(text))
        return f"Characters {offset} to {end} of {len(text)}:\n{text[offset:end]}"
    pattern = re.compile(re.escape(find), re.IGNORECASE)
    found: list[str] = []
    while match := pattern.search(text, offset):
        at = match.start()
        if sum(map(len, found)) > page_chars:
            found.append(f"More matches follow from offset {at}.")
            break
        offset = at + len(find) + _MATCH_CONTEXT_CHARS
        found.append(f"At {at}: {text[max(at - _MATCH_CONTEXT_CHARS, 0) : offset]}")
    return "\n".join(found) or "Not found."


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

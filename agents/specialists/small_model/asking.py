"""One short call, and what goes into it. A small model is best with a bare prompt."""

import re
from typing import Any, cast

from gavel.agents.models.parsing import object_of, parsed
from gavel.agents.runtime.parts import Weight
from gavel.agents.runtime.prompt import ANSWERS, answers, bullets, paragraphs, thread
from gavel.agents.runtime.steps import Steps
from gavel.agents.runtime.work import CutOffError, Work
from gavel.agents.tools.tool import Tool
from gavel.protocols.errors import StepError
from gavel.protocols.steps import ToolResult

TEXT = {"type": "string"}
_FIELD_TOKENS, _MAX_ERROR_CHARS = 200, 500


async def ask(steps: Steps, system: str, prompt: str, doing: str, **options: Any) -> str:
    """A small model often runs on after its answer, so a reply that is cut off still counts."""
    try:
        return str(await steps.ask(prompt, instructions=system, doing=doing, **options))
    except CutOffError as error:
        return error.text


async def fill(steps: Steps, system: str, prompt: str, doing: str, **fields: Any) -> dict[str, Any]:
    """A reply that is not JSON is taken for the first field."""
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    text = await ask(steps, system, prompt, doing, schema=schema, max_output_tokens=_FIELD_TOKENS)
    value = parsed(text) or parsed(f'{text}"}}')
    return {next(iter(fields)): text} if value is None else object_of(value)


def task_of(work: Work) -> str:
    """On a first attempt at a plain goal, this is the user's words and no more."""
    return paragraphs(
        thread(work),
        "" if work.brief.goal in work.brief.do else f"Goal: {work.brief.goal}",
        work.brief.do,
        bullets("Constraints", (*work.brief.constraints, *work.brief.criteria)),
        bullets("An earlier attempt was rejected", work.brief.feedback),
    )


def earlier_answers(work: Work) -> str:
    what = "the answers of earlier tasks"
    return work.parts.show(ANSWERS, what, answers(work), work.room // 3, Weight.INPUT)


async def run(steps: Steps, runner: Tool, **arguments: str) -> ToolResult:
    """Prompt tokens are slow, so of a failure only pytest's verdicts or the last frame are kept."""
    try:
        return cast(ToolResult, await steps.call(runner, **arguments))
    except StepError as error:
        last_frame = re.split(r'(?m)^  File ".*\n', error.text)[-1]
        gist = "\n".join(re.findall(r"(?m)^[E>] .*", error.text)) or last_frame
        return ToolResult(text=gist.strip()[-_MAX_ERROR_CHARS:], failed=True)

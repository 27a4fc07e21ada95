"""One question to the model, as cheaply as it can be put."""

from collections.abc import Sequence

from pydantic import BaseModel

from gavel.agents.runtime.prompt import TaskPrompt
from gavel.agents.runtime.steps import Steps
from gavel.agents.runtime.work import CutOffError, TooLongError
from gavel.agents.tools.parameters import json_schema
from gavel.agents.tools.tool import Tool
from gavel.protocols.errors import StepError


async def consult(
    steps: Steps,
    prompt: str,
    doing: str,
    *,
    output: type[BaseModel] | None = None,
    instructions: str | None = None,
    tools: Sequence[Tool] = (),
) -> str:
    """One call if the prompt holds everything, and else the loop, in which the rest can be read
    and the user asked.

    The coordinator judges whether a plan or a verdict fits `output`.
    """
    prompt, work = TaskPrompt(prompt), steps.work
    if not (work.parts.cut or tools or (work.brief.ask and not work.guided)):
        schema = json_schema(output) if output else None
        try:
            return await steps.ask(prompt, instructions=instructions, schema=schema, doing=doing)
        except (TooLongError, CutOffError) as error:
            if output and error.text:
                return error.text
    if output is None:
        return await steps.converse(prompt, tools=tools, instructions=instructions)
    try:
        answer = await steps.converse(prompt, tools=tools, instructions=instructions, output=output)
    except StepError as error:
        if error.text:
            return error.text
        raise
    return answer.model_dump_json()

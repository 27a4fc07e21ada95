"""The critic: one call that judges another specialist's product."""

from gavel.agents.prompt import bullets, paragraphs
from gavel.agents.specialist import Specialist
from gavel.agents.specialists.instructions import instructions
from gavel.agents.tools.tool import json_schema
from gavel.agents.work import Work
from gavel.protocols.plan import Verdict


async def _review(work: Work) -> str:
    brief, product = work.brief, work.previous
    assert product is not None
    prompt = paragraphs(
        f"Goal: {brief.goal}",
        f"The author's task: {brief.do}",
        bullets("Constraints", brief.constraints),
        bullets("Success criteria", brief.criteria),
        bullets("Checks that it has passed", brief.checks),
        f"The work:\n{product.text}",
    )
    reply = await work.ask(prompt, schema=json_schema(Verdict), doing="reviewing")
    return reply.message.content


critic = Specialist(
    name="critic",
    skills=["review"],
    description="Judges finished work against its criteria.",
    instructions=instructions("critic"),
    routine=_review,
)

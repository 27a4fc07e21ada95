"""The planner: one call that turns a goal into tasks."""

from gavel.agents.prompt import bullets, file_list, paragraphs, requirements
from gavel.agents.specialist import Specialist
from gavel.agents.specialists.instructions import instructions
from gavel.agents.tools.tool import json_schema
from gavel.agents.work import Work
from gavel.protocols.plan import Plan


async def _plan(work: Work) -> str:
    brief = work.brief
    prompt = paragraphs(
        f"Goal: {brief.goal}",
        file_list(work),
        "Research may use the web." if brief.web else "",
        requirements(work),
        bullets("Skills", (f"{name}: {what}" for name, what in brief.skills.items())),
        brief.do and f"Plan only the work that is left, with new ids. So far:\n{brief.do}",
        bullets("Your last plan was refused", brief.feedback),
    )
    reply = await work.ask(prompt, schema=json_schema(Plan), doing="planning")
    return reply.message.content


planner = Specialist(
    name="planner",
    skills=["plan"],
    description="Splits a goal into tasks.",
    instructions=instructions("planner"),
    routine=_plan,
)

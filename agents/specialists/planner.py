"""The planner: one call that turns a goal into tasks."""

import json
import re

from gavel.agents.runtime.loop import consult
from gavel.agents.runtime.prompt import (
    bullets,
    file_list,
    free_bytes,
    needed_answers,
    paragraphs,
    requirements,
    task_prompt,
)
from gavel.agents.runtime.specialist import Specialist
from gavel.agents.runtime.work import Work
from gavel.agents.specialists.coder_reading import CODE, DATA, named_files
from gavel.agents.specialists.instructions import instructions
from gavel.agents.specialists.reading import revises
from gavel.agents.specialists.small_model.extraction import fill
from gavel.protocols.plan import Plan, Step

_FROM_SOURCES = ("research", "write")
_IN_EXAMPLES = ("research", "write", "code")
_CODE_WORDS = re.compile(
    r"\b(?:code|script|program|function|class|implement|tests?|bugs?|python|sql|regex|algorithm"
    r"|compute|calculate|def)\b|```|\w\(",
    re.IGNORECASE,
)
_SHOWN_FILES = 5
_REVISING = "The goal revises an earlier deliverable, which every task is given."
_OWN_WORK = ("plan", "review")


async def _plan(work: Work) -> str:
    brief = work.brief
    if brief.role == "work":
        # As a task in the user's own plan, a plan is for a reader, and is not run.
        system = instructions("planner_outline")
        return await consult(work, task_prompt(work), "planning", system=system)
    skills = {name: what for name, what in brief.skills.items() if name not in _OWN_WORK}
    if work.guided and skills and not brief.do:
        return await _choose(work, skills)
    opening = paragraphs(
        f"Goal: {brief.goal}",
        file_list(work, work.room // 2),
        "Research may use the web." if brief.web else "",
        _REVISING if revises(work) else "",
    )
    terms = paragraphs(
        requirements(work),
        bullets("Skills", (f"{name}: {what}" for name, what in skills.items())),
        brief.do and f"Plan only the work that is left, with new ids. So far:\n{brief.do}",
        bullets("Your last plan was refused", brief.feedback),
    )
    needed = needed_answers(work, free_bytes(work, opening + terms))
    return await consult(work, paragraphs(opening, needed, terms), "planning", output=Plan)


async def _choose(work: Work, skills: dict[str, str]) -> str:
    """A small model garbles a goal that it rewords, so it only chooses who gets it verbatim."""
    brief, files = work.brief, list(work.workspace.files)
    has_sources = bool(files) or brief.web
    options = [name for name in skills if name != "code" or _hints_at_code(work)] or list(skills)
    others = (f"{name}: {what}" for name, what in skills.items() if name not in _IN_EXAMPLES)
    system = paragraphs(instructions("planner_guided"), bullets("Other skills", others))
    listed = ", ".join(files[:_SHOWN_FILES])
    listed += f" and {len(files) - _SHOWN_FILES} more" if len(files) > _SHOWN_FILES else ""
    prompt = paragraphs(
        f"Goal: {brief.goal}" + (f"\nFiles: {listed}" if files else ""),
        bullets("Your last plan was refused", brief.feedback),
    )
    fields = {"skill": {"type": "string", "enum": options}}
    reply = await fill(work, system, prompt, fields, "planning")
    skill = reply.get("skill")
    if not isinstance(skill, str) or skill not in skills:
        return json.dumps(reply)
    chain = [skill]
    if has_sources and skill in _FROM_SOURCES and skills.keys() >= set(_FROM_SOURCES):
        is_question = "?" in brief.goal and not any(check.file for check in brief.checks)
        chain = ["research"] if is_question else ["write"] if revises(work) else list(_FROM_SOURCES)
    steps = (
        Step(id=s, skill=s, do=brief.goal, needs=tuple(chain[:n])) for n, s in enumerate(chain)
    )
    return Plan(tasks=tuple(steps)).model_dump_json()


def _hints_at_code(work: Work) -> bool:
    """Offered the skill, a small model would compare contracts with a program."""
    brief = work.brief
    paths = (*work.workspace.files, *named_files(brief.model_copy(update={"do": brief.goal})))
    return (
        any(path.lower().endswith(CODE + DATA) and not path.endswith(".txt") for path in paths)
        or any(check.run for check in brief.checks)
        or bool(_CODE_WORDS.search(brief.goal))
    )


planner = Specialist(
    name="planner",
    skills=["plan"],
    description="Splits a goal into tasks.",
    instructions=instructions("planner"),
    routine=_plan,
)

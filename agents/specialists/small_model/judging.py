"""What a small model does as the planner and as the critic."""

import json
import re
from collections.abc import Sequence

from gavel.agents.runtime.parts import Weight
from gavel.agents.runtime.prompt import bullets, paragraphs
from gavel.agents.runtime.steps import Steps
from gavel.agents.runtime.work import Work
from gavel.agents.specialists import reading
from gavel.agents.specialists.coder_reading import CODE, DATA, named_files
from gavel.agents.specialists.instructions import instructions
from gavel.agents.specialists.reading import revises
from gavel.agents.specialists.small_model.extraction import fill
from gavel.protocols.plan import Plan, Step, Verdict
from gavel.protocols.product import Product

_FROM_SOURCES = ("research", "write")
_IN_EXAMPLES = ("research", "write", "code")
_CODE_WORDS = re.compile(
    r"\b(?:code|script|program|function|class|implement|tests?|bugs?|python|sql|regex|algorithm"
    r"|compute|calculate|def)\b|```|\w\(",
    re.IGNORECASE,
)
_SHOWN_FILES = 5
_SMALL_WORK_BYTES = 2400
_WORD_LIMIT = re.compile(
    r"(?:\w+ ){0,2}(?:at most|under|no more than|max\w*\.?) (\d{1,6}) words\.?", re.IGNORECASE
)


async def choose_skill(steps: Steps, skills: dict[str, str]) -> str:
    """A small model garbles a goal that it rewords, so it only chooses who gets it verbatim."""
    work = steps.work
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
    tasks = (
        Step(id=s, skill=s, do=brief.goal, needs=tuple(chain[:n])) for n, s in enumerate(chain)
    )
    return Plan(tasks=tuple(tasks)).model_dump_json()


def _hints_at_code(work: Work) -> bool:
    """Offered the skill, a small model would compare contracts with a program."""
    brief = work.brief
    paths = (*work.workspace.files, *named_files(brief.model_copy(update={"do": brief.goal})))
    return (
        any(path.lower().endswith(CODE + DATA) and not path.endswith(".txt") for path in paths)
        or any(check.run for check in brief.checks)
        or bool(_CODE_WORDS.search(brief.goal))
    )


async def name_a_defect(steps: Steps, product: Product, files: Sequence[str]) -> str:
    """Asked whether it approves, a small model answers at random. So it must pick the defect."""
    work = steps.work
    terms = (*work.brief.criteria, *work.brief.constraints)
    defects = {"off topic": "The work is not about its task. Do what the task asks."}
    defects |= {f"fails: {term}": f"The work does not meet this: {term}" for term in terms}
    texts = [product.answer, *files]
    shown = work.parts.show("work", "the work", texts, _SMALL_WORK_BYTES, Weight.INPUT)
    must = "".join(f" Must: {term}" for term in terms)
    prompt = f"Task: {reading.question(work)}{must} Answer: {shown}"
    fields = {"defect": {"type": "string", "enum": ["none", *defects]}}
    reply = await fill(work, instructions("critic_guided"), prompt, fields, "reviewing", 200)
    named = defects.get(str(reply.get("defect")))
    if not named and reply.get("defect") != "none":
        # Unless this is a verdict in full, the coordinator finds that it is none.
        return json.dumps(reply, ensure_ascii=False)
    reasons = (*_too_long(product.answer, terms), *([named] if named else []))
    return Verdict(approved=not reasons, reasons=reasons, score=not reasons).model_dump_json()


def _too_long(answer: str, terms: Sequence[str]) -> list[str]:
    """No model counts well."""
    count = len(re.sub(r"\[\d+\]", "", answer).split())
    return [
        f"The answer has {count} words, against this: {term}"
        for term in terms
        if (limit := _WORD_LIMIT.fullmatch(term)) and count > int(limit[1])
    ]

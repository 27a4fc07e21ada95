"""The critic: one call that judges another specialist's product."""

import json
import re
from collections.abc import Sequence

from gavel.agents.runtime.loop import consult
from gavel.agents.runtime.parts import Weight
from gavel.agents.runtime.prompt import (
    ANSWERS,
    answers,
    bullets,
    free_bytes,
    paragraphs,
    task_prompt,
)
from gavel.agents.runtime.specialist import Specialist
from gavel.agents.runtime.work import Work
from gavel.agents.specialists import reading
from gavel.agents.specialists.instructions import instructions
from gavel.agents.specialists.small_model.extraction import fill
from gavel.agents.tools.files import load_text, read_file
from gavel.agents.tools.tool import Tool
from gavel.protocols.plan import Verdict
from gavel.protocols.product import Product

_MAX_LOADED_BYTES = 20_000_000
_SMALL_WORK_BYTES = 2400
_WORD_LIMIT = re.compile(
    r"(?:\w+ ){0,2}(?:at most|under|no more than|max\w*\.?) (\d{1,6}) words\.?", re.IGNORECASE
)


async def _review(work: Work) -> str:
    brief, product = work.brief, work.previous
    if brief.role == "work" or product is None:
        return await _comment(work)
    if work.guided:
        return await _name_a_defect(work, product)
    terms = paragraphs(
        f"Goal: {brief.goal}",
        f"The author's task: {brief.do}",
        bullets("Constraints", brief.constraints),
        bullets("Success criteria", brief.criteria),
        bullets("Checks that the work has passed", brief.checks),
        bullets("Warnings from the checks in code", product.warnings),
        bullets("What was wrong with your last reply", brief.feedback),
    )
    files, tools = await _files(work, product)
    passages = [f"[{n}] {s.label}\n{s.text}" for n, s in enumerate(product.sources, 1)]
    cited = [f"The cited passages:\n{paragraphs(*passages)}"] if passages else []
    shown = _shown(work, [*cited, f"The work:\n{product.answer}", *files], free_bytes(work, terms))
    prompt = paragraphs(terms, _started_from(work, product, free_bytes(work, terms + shown)), shown)
    return await consult(work, prompt, "reviewing", output=Verdict, tools=tools)


def _started_from(work: Work, product: Product, room: int) -> str:
    """The answers that the author was given. Without them no count or omission can be judged."""
    # The work's own citations keep their numbers.
    for source in product.sources:
        work.number(source)
    texts = answers(work)
    if len(paragraphs(*texts).encode()) > room:
        room //= 2
    shown = work.parts.show(ANSWERS, "the answers that the author had", texts, room, Weight.AID)
    return shown and f"What the author started from:\n{shown}"


async def _comment(work: Work) -> str:
    """As a task in the user's own plan, a review is for a reader, and decides nothing."""
    files, tools = await _files(work, *work.needs.values())
    prompt = task_prompt(work, _shown(work, files, free_bytes(work, task_prompt(work))))
    system = instructions("critic_comment")
    return await consult(work, prompt, "reviewing", system=system, tools=tools)


def _shown(work: Work, texts: Sequence[str], room: int) -> str:
    """What does not fit whole leaves room for the pages in which the rest is read."""
    if len(paragraphs(*texts).encode()) > room:
        room = max(min(room, work.room // 2), work.room // 8)
    return work.parts.show("work", "the work", texts, room, Weight.INPUT)


async def _files(work: Work, *products: Product) -> tuple[list[str], list[Tool]]:
    """Their texts, and the tool with which to read any that is only named."""
    shown, tools, room = [], [], _MAX_LOADED_BYTES
    for path, blob in {p: blob for each in products for p, blob in each.files.items()}.items():
        saved = None
        if blob.size <= room:
            saved, room = await load_text(work, path), room - blob.size
        else:
            tools = [read_file]
        text = saved.text if saved else f"({blob.size} bytes, not shown)"
        shown.append(f"The file {path}:\n{text}")
    return shown, tools


async def _name_a_defect(work: Work, product: Product) -> str:
    """Asked whether it approves, a small model answers at random. So it must pick the defect."""
    terms = (*work.brief.criteria, *work.brief.constraints)
    defects = {"off topic": "The work is not about its task. Do what the task asks."}
    defects |= {f"fails: {term}": f"The work does not meet this: {term}" for term in terms}
    texts = [product.answer, *(await _files(work, product))[0]]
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


critic = Specialist(
    name="critic",
    skills=["review"],
    description="Judges finished work against its criteria.",
    instructions=instructions("critic"),
    routine=_review,
)

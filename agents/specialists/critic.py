"""The critic: one call that judges another specialist's product."""

import json
import re
from collections.abc import Sequence

from gavel.agents.models.window import excerpt
from gavel.agents.prompt import bullets, paragraphs, room_left, share, task_prompt
from gavel.agents.specialist import Specialist
from gavel.agents.specialists import reading
from gavel.agents.specialists.extraction import fill
from gavel.agents.specialists.instructions import instructions
from gavel.agents.tools.files import load_text
from gavel.agents.tools.tool import json_schema
from gavel.agents.work import Work
from gavel.protocols.plan import Verdict
from gavel.protocols.product import Product

_MAX_FILES = 12
_MAX_FILE_BYTES = 1_000_000
_MAX_PROMPT_BYTES = 100_000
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
    )
    room = min(room_left(work, terms), _MAX_PROMPT_BYTES)
    own = share([f"The work:\n{product.answer}", *await _files(work, product)], room * 3 // 4)
    room -= sum(len(text.encode()) for text in own)
    passages = [f"[{n}] {s.label}\n{s.text}" for n, s in enumerate(product.sources, 1)]
    cited = excerpt(paragraphs(*share(passages, room)), room)
    prompt = paragraphs(terms, cited and f"The cited passages:\n{cited}", *own)
    reply = await work.ask(prompt, schema=json_schema(Verdict), doing="reviewing")
    return reply.message.content


async def _comment(work: Work) -> str:
    """As a task in the user's own plan, a review is for a reader, and decides nothing."""
    files = [text for need in work.needs.values() for text in await _files(work, need)]
    shown = paragraphs(*share(files, room_left(work, task_prompt(work))))
    system = instructions("critic_comment")
    reply = await work.ask(task_prompt(work, shown), system=system, doing="reviewing")
    return reply.message.content


async def _files(work: Work, product: Product) -> list[str]:
    shown = []
    for path, blob in list(product.files.items())[:_MAX_FILES]:
        saved = await load_text(work, path) if blob.size <= _MAX_FILE_BYTES else None
        shown.append(f"The file {path}:\n{saved.text if saved else f'({blob.size} bytes)'}")
    return [*shown, bullets("More files", list(product.files)[_MAX_FILES:])]


async def _name_a_defect(work: Work, product: Product) -> str:
    """Asked whether it approves, a small model answers at random. So it must pick the defect."""
    terms = (*work.brief.criteria, *work.brief.constraints)
    defects = {"off topic": "The work is not about its task. Do what the task asks."}
    defects |= {f"fails: {term}": f"The work does not meet this: {term}" for term in terms}
    texts = share([product.answer, *await _files(work, product)], _SMALL_WORK_BYTES)
    must = "".join(f" Must: {term}" for term in terms)
    prompt = f"Task: {reading.question(work)}{must} Answer: {paragraphs(*texts)}"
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

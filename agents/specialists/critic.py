"""The critic: one call that judges another specialist's product."""

import json

from gavel.agents.models.window import excerpt
from gavel.agents.prompt import bullets, paragraphs, room_left, share
from gavel.agents.specialist import Specialist
from gavel.agents.specialists import reading
from gavel.agents.specialists.extraction import fill
from gavel.agents.specialists.instructions import instructions
from gavel.agents.tools.files import load_text
from gavel.agents.tools.tool import json_schema
from gavel.agents.work import Work
from gavel.protocols.errors import InputError
from gavel.protocols.plan import Verdict
from gavel.protocols.product import Product

_MAX_FILES = 12
_MAX_FILE_BYTES = 1_000_000
_MAX_PROMPT_BYTES = 100_000
_SMALL_WORK_BYTES = 2400
_NONE = "none"
_DEFECTS = {
    "it is about something else": "The work is not about its task. Do what the task asks.",
    "it is unfinished": "The work breaks off. Finish it.",
}


async def _review(work: Work) -> str:
    brief, product = work.brief, work.previous
    if product is None:
        raise InputError("A review task judges another task's work, and this one was given none.")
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


async def _files(work: Work, product: Product) -> list[str]:
    shown = []
    for path, blob in list(product.files.items())[:_MAX_FILES]:
        saved = await load_text(work, path) if blob.size <= _MAX_FILE_BYTES else None
        shown.append(f"The file {path}:\n{saved.text if saved else f'({blob.size} bytes)'}")
    return [*shown, bullets("More files", list(product.files)[_MAX_FILES:])]


async def _name_a_defect(work: Work, product: Product) -> str:
    """A small model objects at random, so an objection counts only with the defect named."""
    brief = work.brief
    defects = _DEFECTS | {
        f"it fails this: {term}": f"The work does not meet this: {term}"
        for term in (*brief.criteria, *brief.constraints)
    }
    texts = [f"Answer:\n{product.answer}", *await _files(work, product)]
    prompt = paragraphs(
        f"Task: {reading.question(work)}",
        bullets("It must meet", (*brief.criteria, *brief.constraints)),
        *share(texts, _SMALL_WORK_BYTES),
        "Does the answer do the task?",
    )
    fields = {
        "approved": {"type": "boolean"},
        "defect": {"type": "string", "enum": [_NONE, *defects]},
    }
    system = f'You review an answer. If it has no clear defect, approve it with defect "{_NONE}".'
    reply = await fill(work, system, prompt, fields, "reviewing", 200)
    if "reasons" in reply:
        return json.dumps(reply)
    reason = defects.get(str(reply.get("defect"))) if reply.get("approved") is False else None
    verdict = Verdict(approved=not reason, reasons=(reason,) if reason else (), score=not reason)
    return verdict.model_dump_json()


critic = Specialist(
    name="critic",
    skills=["review"],
    description="Judges finished work against its criteria.",
    instructions=instructions("critic"),
    routine=_review,
)

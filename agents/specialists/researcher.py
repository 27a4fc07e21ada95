"""The researcher: findings from documents, memory and the web, each tied to a passage."""

from functools import partial

from gavel.agents.runtime.prompt import ANSWERS, paragraphs, room_left, task_prompt
from gavel.agents.runtime.sight import has_pictures
from gavel.agents.runtime.specialist import Specialist
from gavel.agents.runtime.steps import Steps
from gavel.agents.runtime.work import Work
from gavel.agents.specialists import reading
from gavel.agents.specialists.instructions import instructions
from gavel.agents.specialists.small_model import prose
from gavel.agents.specialists.sweep import in_batches, left_out, take_notes
from gavel.agents.specialists.wording import asks_for_all
from gavel.agents.tools.calculate import calculate
from gavel.agents.tools.documents import read_documents, recall, search_documents
from gavel.agents.tools.files import read_file
from gavel.agents.tools.web import fetch_page, search_web
from gavel.protocols.product import cited

_LEADS = "Findings from reading the documents. Search for what they leave open:"


async def _research(steps: Steps) -> str:
    work = steps.work
    documents = await reading.survey(work)
    if work.guided:
        return await prose.research(steps, documents)
    remembered = await reading.remember(steps)
    sources = await reading.gather(steps, documents)
    unread = reading.extent(work)
    context = paragraphs(remembered.shown(work), unread)
    idle = [] if has_pictures(work.workspace.files) else [read_file]
    offered = partial(reading.offered, work, memory=not remembered.is_all, without=idle)
    room = room_left(work, task_prompt(work, context)) if sources else 0
    if not sources or len(in_batches(work, sources, room)) == 1:
        prompt = task_prompt(work, paragraphs(context, work.show(sources)))
        return await steps.converse(prompt, tools=offered(documents=bool(unread)))
    lines = await take_notes(steps, sources)
    if _notes_will_do(work, "\n".join(lines), room):
        return "\n".join(lines)
    prompt = task_prompt(work, paragraphs(context, _LEADS, "\n".join(lines)))
    answer = await steps.converse(prompt, tools=offered(documents=True))
    is_checked = work.brief.checks or work.brief.output
    if work.brief.final and (is_checked or not asks_for_all(reading.question(work))):
        return answer
    # What the conclusion leaves out may be just what the next task needs.
    uncited = [line for line in lines if not cited(line) and line not in answer]
    return paragraphs(answer, "\n".join(left_out(lines, answer) + uncited))


def _notes_will_do(work: Work, notes: str, room: int) -> bool:
    """Whether one more call could only lose some of them."""
    size = len(notes.encode())
    if work.brief.output or size > room:
        return not work.brief.output
    has_unread = work.parts.passages or ANSWERS in work.parts.cut
    if not notes or has_unread or work.brief.web or work.brief.checks:
        return False
    too_long_to_repeat = size > 2 * work.output_tokens
    everything = asks_for_all(reading.question(work))
    return (
        (everything and too_long_to_repeat)
        if work.brief.final
        else everything or too_long_to_repeat
    )


researcher = Specialist(
    name="researcher",
    skills=["research"],
    description="Finds facts in the files or on the web, and answers with cited findings.",
    instructions=instructions("researcher"),
    tools=[search_documents, read_documents, read_file, search_web, fetch_page, recall, calculate],
    cites=True,
    routine=_research,
)

"""The planner: one call that turns a goal into tasks."""

from contextlib import suppress

from gavel.agents.documents.passages import PICTURE_SUFFIXES, suffix_of
from gavel.agents.runtime.inputs import input_pictures
from gavel.agents.runtime.prompt import (
    bullets,
    file_list,
    free_bytes,
    goal_in_thread,
    needed_answers,
    paragraphs,
    requirements,
    task_prompt,
)
from gavel.agents.runtime.specialist import Specialist
from gavel.agents.runtime.steps import Steps
from gavel.agents.specialists.consulting import consult
from gavel.agents.specialists.instructions import instructions
from gavel.agents.specialists.reading import revises
from gavel.agents.specialists.small_model.judging import choose_skill
from gavel.agents.tools.files import read_file
from gavel.protocols.errors import StepError
from gavel.protocols.plan import Plan

_REVISING = "The goal revises an earlier deliverable, which every task is given."
_ASKING = "If readings of the goal differ in the work that they need, use ask_user before you plan."
_ASSUMING = "If you must choose a reading of the goal, have the last task state that assumption."
_REPOSITORY = (
    "What the tasks change becomes one patch. A coder explores, edits and tests by itself, so a "
    "fix or a feature is one task. Tasks side by side must not edit the same lines."
)
_SHORT_FILE_BYTES, _START_BYTES, _START_LINES, _MAX_STARTS = 100_000, 2000, 40, 10


async def _plan(steps: Steps) -> str:
    work = steps.work
    brief, skills = work.brief, work.brief.skills
    if brief.role == "work":
        # As a task in the user's own plan, a plan is for a reader, and is not run.
        system, tools = instructions("planner_outline"), [read_file] if steps.files else []
        return await consult(steps, task_prompt(work), "planning", instructions=system, tools=tools)
    if work.guided and skills:
        return await choose_skill(steps, skills)
    opening = paragraphs(
        goal_in_thread(work),
        file_list(work, work.room // 2),
        await _starts(steps),
        _REPOSITORY if brief.repository else "",
        "Research may use the web." if brief.web else "",
        _REVISING if revises(work) else "",
        # An attempt that 0.1.0 began must keep its prompt, by which its recorded call is found.
        (_ASKING if brief.ask else _ASSUMING) if work.terms.team else "",
    )
    terms = paragraphs(
        requirements(work),
        bullets("Skills", (f"{name}: {what}" for name, what in skills.items())),
        brief.do and f"Plan only the work that is left, with new ids. So far:\n{brief.do}",
        bullets("Your last plan was refused", brief.feedback),
    )
    needed = needed_answers(work, free_bytes(work, opening + terms))
    return await consult(steps, paragraphs(opening, needed, terms), "planning", output=Plan)


async def _starts(steps: Steps) -> str:
    """A goal may say no more than "do what the brief asks". Files that it names come first."""
    files, room = steps.work.workspace.files, steps.work.room // 8
    short = [path for path in steps.files if files[path].size <= _SHORT_FILE_BYTES]
    short = [path for path in short if path not in steps.work.outlines]
    # A repository's icons are not worth their OCR.
    shown_pictures = input_pictures(steps.work)
    short = [p for p in short if p in shown_pictures or suffix_of(p) not in PICTURE_SUFFIXES]
    if repository := steps.work.brief.repository:
        # Any others would be chosen by the alphabet.
        short = [p for p in short if p in repository.given or p in steps.goal]
    short.sort(key=lambda path: path.rpartition("/")[2] not in steps.goal)
    shown = []
    for path in short[: min(_MAX_STARTS, room // _START_BYTES)]:
        with suppress(StepError):
            text = await steps.call(read_file, path=path, lines=_START_LINES)
            start = text.encode()[:_START_BYTES].decode(errors="ignore")
            is_whole = start == text and text.count("\n") < _START_LINES - 1
            shown.append(f"{path} {'holds' if is_whole else 'begins'}:\n{start.rstrip()}")
    title = "From some of the files. A task must read them for itself:"
    return paragraphs(title, *shown) if shown else ""


planner = Specialist(
    name="planner",
    skills=["plan"],
    description="Splits a goal into tasks.",
    instructions=instructions("planner"),
    routine=_plan,
)

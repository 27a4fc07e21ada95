"""The critic: it judges another specialist's product, in one call unless it looks further."""

from collections import Counter
from collections.abc import Mapping, Sequence

from gavel.agents.documents.large_tables import TABLES, is_large
from gavel.agents.models.parsing import compact
from gavel.agents.runtime.inputs import input_pictures, read_files
from gavel.agents.runtime.parts import Weight
from gavel.agents.runtime.prompt import (
    ANSWERS,
    answers,
    bullets,
    file_list,
    free_bytes,
    goal_in_thread,
    open_checks,
    paragraphs,
    skipped_inputs,
    task_prompt,
)
from gavel.agents.runtime.sight import is_picture_file
from gavel.agents.runtime.specialist import Specialist
from gavel.agents.runtime.steps import Steps
from gavel.agents.runtime.work import Work
from gavel.agents.specialists import diff_review
from gavel.agents.specialists.consulting import consult
from gavel.agents.specialists.instructions import instructions
from gavel.agents.specialists.small_model.judging import name_a_defect
from gavel.agents.tools.files import load_text, read_file
from gavel.agents.tools.rendered import markdown_of
from gavel.agents.tools.tool import Tool
from gavel.protocols.files import Blob
from gavel.protocols.plan import Verdict
from gavel.protocols.product import Product
from gavel.protocols.run_checks import changes_in_words
from gavel.protocols.steps import EffectBegan, ToolBegan, ToolEnded

_MAX_LOADED_BYTES = 20_000_000
_MAX_CALLS_BYTES = 40_000
_MAX_SHOWN_INPUTS = 10
_CALLS = "The tool calls of this task and of the nearest before it, as Gavel recorded them:"


async def _review(steps: Steps) -> str:
    work = steps.work
    brief, product = work.brief, work.previous
    if brief.role == "work" or product is None:
        return await _comment(steps)
    change = await diff_review.change_in(work, product)
    files, tools = await _files(work, change.documents if change else product.files)
    # With no citations to go by, it needs what the author read.
    if (brief.output or brief.row) and not (change or product.sources):
        inputs, tools = await _inputs(work, tools)
        files += inputs
    if work.guided:
        return await name_a_defect(
            steps, product, [*change.diffs[-1:], *files] if change else files
        )
    warnings = (warning for warning in product.warnings if warning not in work.input_notice)
    terms = paragraphs(
        goal_in_thread(work),
        "" if change and brief.do == brief.goal else f"The author's task: {brief.do}",
        skipped_inputs(work),
        bullets("Constraints", brief.constraints),
        bullets("Success criteria", brief.criteria),
        # Its reasons go back to the author, who must not learn the expected answer from them.
        bullets("Checks that the work has passed", _checks(work, product)),
        f"Changed tests: {tests}" if (tests := changes_in_words(product.changed_tests, 5)) else "",
        bullets("Warnings from the checks in code", warnings),
        bullets("What was wrong with your last reply", brief.feedback),
    )
    calls = await _calls(work)
    passages = [f"[{n}] {s.label}\n{s.text}" for n, s in enumerate(product.sources, 1)]
    cited = [f"The cited passages:\n{paragraphs(*passages)}"] if passages else []
    if change:
        # What is read whole takes no more than half of the window from the diff.
        documents = work.parts.show(
            "work", "the work", [*cited, *files], work.room // 2, Weight.INPUT
        )
        on_demand = {"calls": calls, ANSWERS: _needs_answers(work, product)}
        prompt = diff_review.prompt(work, change, terms, documents, product.answer, on_demand)
        return await consult(steps, prompt, "reviewing", output=Verdict, tools=diff_review.TOOLS)
    room = min(work.room // 4, _MAX_CALLS_BYTES)
    called = work.parts.show("calls", "the tool calls", calls, room, Weight.AID)
    terms = paragraphs(terms, f"{_CALLS}\n{called or 'None.'}")
    shown = _shown(work, [*cited, f"The work:\n{product.answer}", *files], free_bytes(work, terms))
    prompt = paragraphs(terms, _started_from(work, product, free_bytes(work, terms + shown)), shown)
    return await consult(steps, prompt, "reviewing", output=Verdict, tools=tools)


async def _inputs(work: Work, tools: list[Tool]) -> tuple[list[str], list[Tool]]:
    inputs = work.workspace.inputs
    if len(inputs) <= _MAX_SHOWN_INPUTS:
        texts, readers = await _files(work, inputs)
        if sum(len(text.encode()) for text in texts) <= work.room // 2:
            return [f"An input. {text}" for text in texts], tools or readers
    return [file_list(work)], [read_file]


def _checks(work: Work, product: Product) -> list[str]:
    """A `run` check with what it showed."""
    found = {command: on.found for command, on in product.passed.items() if on.found}
    fits = [f"JSON in this schema: {compact(work.brief.output)}"] if work.brief.output else []
    return fits + [
        f"{check} ({found[check.run].words(3)})" if check.run in found else str(check)
        for check in open_checks(work)
    ]


async def _calls(work: Work) -> list[str]:
    """What the tools really did, against which the work's account of itself is judged."""
    lines, inputs = [], work.workspace.inputs
    # The figures of a report on tables come from an earlier task's code, which nobody else reviews.
    is_analysis = bool(work.terms.team and not work.brief.repository)
    is_analysis = is_analysis and any(path.lower().endswith(TABLES) for path in inputs)
    for place, (task, awards) in enumerate(work.brief.reviewed.items()):
        log = await work.recorder.read(awards)
        acted = {entry.step for entry in log if isinstance(entry, ToolBegan | EffectBegan)}
        others: Counter[str] = Counter()
        for ended in (entry for entry in log if isinstance(entry, ToolEnded)):
            result = ended.result
            is_code = is_analysis and ended.tool in ("run_python", "run_command")
            if place and not (result.failed or is_code or ended.step in acted):
                others[ended.tool] += 1
                continue
            how = "FAILED" if result.failed else "returned"
            passages = f" ({len(result.sources)} passages)" if result.sources else ""
            lines.append(
                f"- {task}: {ended.tool}({ended.arguments}) {how}: {result.text}{passages}"
            )
        lines += [f"- {task}: {count} successful calls of {tool}" for tool, count in others.items()]
    return lines


def _needs_answers(work: Work, product: Product) -> list[str]:
    """The answers that the author was given. Without them no count or omission can be judged."""
    # The work's own citations keep their numbers.
    for source in product.sources:
        work.number(source)
    return answers(work)


def _started_from(work: Work, product: Product, room: int) -> str:
    texts = _needs_answers(work, product)
    if len(paragraphs(*texts).encode()) > room:
        room //= 2
    shown = work.parts.show(ANSWERS, "the answers that the author had", texts, room, Weight.AID)
    return shown and f"What the author started from:\n{shown}"


async def _comment(steps: Steps) -> str:
    """As a task in the user's own plan, a review is for a reader, and decides nothing."""
    work = steps.work
    made = {path: blob for need in work.needs.values() for path, blob in need.files.items()}
    change = await diff_review.change_in(work, Product(answer="", versions=work.versions))
    files, tools = await _files(work, change.documents if change else made)
    if change:
        files, tools = [f"The diff:\n{change.diffs[0]}", *files], list(diff_review.TOOLS)
    elif work.workspace.inputs:
        tools = [read_file]
    prompt = task_prompt(work, _shown(work, files, free_bytes(work, task_prompt(work))))
    system = instructions("critic_comment")
    return await consult(steps, prompt, "reviewing", instructions=system, tools=tools)


def _shown(work: Work, texts: Sequence[str], room: int) -> str:
    """What does not fit whole leaves room for the pages in which the rest is read."""
    if len(paragraphs(*texts).encode()) > room:
        room = max(min(room, work.room // 2), work.room // 8)
    return work.parts.show("work", "the work", texts, room, Weight.INPUT)


async def _files(work: Work, files: Mapping[str, Blob]) -> tuple[list[str], list[Tool]]:
    """Their texts, and the tool with which to read any that is only named."""
    # With a tool it works in the loop, and there it is shown the pictures that the author was.
    has_pictures = input_pictures(work) or any(is_picture_file(work, path) for path in files)
    shown, tools, room = [], [read_file] if has_pictures else [], _MAX_LOADED_BYTES
    for path, blob in files.items():
        if path in work.outlines:
            text, tools = "(A large table. Its outline is below.)", [read_file]
        elif blob.size > room or is_large(path, blob.size):
            text, tools = f"({blob.size} bytes, not shown)", [read_file]
        elif blob.markdown and blob.markdown.follows in files:
            text = f"(Rendered from the same text as {blob.markdown.follows}.)"
        elif blob.markdown:
            text = f"(Code rendered it from this Markdown.)\n{await markdown_of(work, path)}"
            room -= len(text)
        elif is_picture_file(work, path):
            text = "(A picture.)"
        elif saved := await load_text(work, path):
            text, room = saved.text, room - blob.size
        else:
            reading = (await read_files(work, {path: blob}))[path]
            text = paragraphs(reading.notes, reading.text) or f"(Not shown: {reading.problem}.)"
            room -= len(text)
        shown.append(f"The file {path}:\n{text}")
    return shown, tools


critic = Specialist(
    name="critic",
    skills=["review"],
    description="Judges finished work against its criteria.",
    instructions=instructions("critic"),
    routine=_review,
)

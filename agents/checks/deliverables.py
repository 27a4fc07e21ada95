"""The files that a goal must deliver: code saves those that it can, and checks them all."""

import asyncio
import io
import re
from pathlib import PurePosixPath

from gavel.agents.checks.asked_files import asked_files
from gavel.agents.checks.claims.sentences import is_json
from gavel.agents.checks.invented_work import claimed_files
from gavel.agents.documents.large_tables import NOT_SEARCHED, is_large
from gavel.agents.documents.passages import suffix_of
from gavel.agents.documents.rendering.inert import disarm, script_in
from gavel.agents.documents.text import UnreadableError
from gavel.agents.runtime.inputs import read_files
from gavel.agents.runtime.tables import outlines
from gavel.agents.runtime.work import Work
from gavel.agents.tools import rendered
from gavel.agents.tools.files import SavedText
from gavel.agents.tools.rendered import has_table, is_made
from gavel.protocols.award import INHERITED
from gavel.protocols.errors import InputError
from gavel.protocols.files import THE_ANSWER, Blob
from gavel.protocols.goal import CHART_SUFFIXES, DELIVERABLE_SUFFIXES
from gavel.protocols.product import Product, cited

DOCUMENT_WORDS = 60
_HEADING = re.compile(r"(?m)^#{1,3} \S")
# An Office file is a zip, whose members' names stand in it unpacked.
_SIGNS = {".pdf": b"%PDF-", ".docx": b"word/", ".pptx": b"ppt/", ".xlsx": b"xl/"}


async def need_programs(work: Work) -> None:
    """So that a goal that could never be rendered pauses before it has cost anything."""
    suffixes = set(map(suffix_of, work.brief.deliver)) - {".md", ".csv", *CHART_SUFFIXES}
    if names := ["pandoc"] * bool(suffixes) + ["typst"] * (".pdf" in suffixes):
        await rendered.with_programs(work, lambda programs: programs.need(*names))


async def complete(work: Work, answer: str) -> list[str]:
    """Make what is missing from the text that there is. Returns what could not be rendered."""
    if (asked := await asked_files(work)) and work.brief.owes:
        work.brief = work.brief.model_copy(update={"deliver": (*work.brief.deliver, *asked)})
    wanted, workspace = work.brief.deliver, work.workspace
    if not wanted:
        return []
    workspace.wanted |= frozenset(wanted)
    await workspace.collect()
    failures = []
    is_written = any(is_made(work, path) and not _is_left_over(work, path) for path in wanted)
    for path in wanted:
        try:
            if is_made(work, path) and suffix_of(path) == ".csv":
                await _disarm(work, path)
            if not work.brief.owes:
                continue
            if not is_made(work, path):
                await _copy_alike(work, path)
            if not is_written and _takes_answer(work, path, answer):
                await rendered.render(work, path, f"{answer}\n", follows=THE_ANSWER)
                await rendered.render_followers(work, path, f"{answer}\n")
        except InputError as error:
            failures.append(str(error))
    return failures


async def _disarm(work: Work, path: str) -> None:
    """Code may have written it."""
    if work.workspace.files[path].markdown:
        return
    if inert := await asyncio.to_thread(_disarmed, await work.workspace.read(path)):
        await work.workspace.write(path, inert)
        work.warnings.append(f"In {path}, text that a spreadsheet would calculate begins with '.")


def _disarmed(content: bytes) -> bytes | None:
    """None if it needs no change. It may be large, so it is never decoded whole."""
    from gavel.agents.documents.large_tables.text import encoding_of_all

    try:
        encoding = encoding_of_all(io.BytesIO(content)).name
        inert = io.BytesIO()
        source = io.TextIOWrapper(io.BytesIO(content), encoding, "surrogateescape", newline="")
        target = io.TextIOWrapper(
            inert, encoding, "surrogateescape", newline="", write_through=True
        )
        return inert.getvalue() if disarm(source, target) else None
    except (UnreadableError, UnicodeError):
        return None


async def _copy_alike(work: Work, path: str) -> None:
    for other in sorted(work.workspace.files):
        is_leader = rendered.are_alike(path, other) and is_made(work, other)
        if is_leader and (markdown := await rendered.markdown_of(work, other)):
            await rendered.render(work, path, markdown, follows=other)
            return


def _is_left_over(work: Work, path: str) -> bool:
    """Whether it is as a rejected attempt, or the goal that this one revises, left it."""
    earlier = filter(None, (work.previous, work.needs.get(INHERITED)))
    return any(product.files.get(path) == work.workspace.files[path] for product in earlier)


def _takes_answer(work: Work, path: str, answer: str) -> bool:
    """Whether the answer is the document, and not a word about it."""
    specialist, suffix = work.agent.specialist, suffix_of(path)
    if suffix not in DELIVERABLE_SUFFIXES or is_json(answer) or claimed_files(answer, ()):
        return False
    is_titled, headings = answer.startswith("#"), len(_HEADING.findall(answer))
    if not is_titled and any(PurePosixPath(p).name in answer for p in work.brief.deliver):
        return False
    if is_made(work, path):
        kept = work.workspace.files[path].markdown
        follows = kept.follows if kept else ""
        if follows != THE_ANSWER and (follows or not is_titled):
            return False
    if suffix in (".xlsx", ".csv"):
        return has_table(answer)
    if work.guided:
        return bool(answer.strip())
    if suffix == ".pptx":
        return headings > 1
    could_write = any(tool.name == "write_file" for tool in work.agent.tools)
    is_prose = bool(cited(answer)) or len(answer.split()) >= DOCUMENT_WORDS
    return headings > 0 or (
        (is_prose or has_table(answer)) and (specialist.cites or not could_write)
    )


async def undelivered(work: Work, product: Product) -> list[str]:
    """A chart is checked in the task that drew it too, since a later one may not run code."""
    brief, failures = work.brief, []
    if brief.owes:
        wanted = (*brief.deliver, *(await asked_files(work) if brief.role == "check" else ()))
    else:
        wanted = tuple(path for path in brief.deliver if _is_chart(path) and path in product.files)
    for path in wanted:
        if (blob := product.files.get(path)) is None:
            failures.append(f"The goal must deliver {path}, and {_how_to_make(path)}")
        elif not blob.markdown and (defect := await _defect_of(work, path, blob)):
            failures.append(f"The goal must deliver {path}, but {defect}.")
    return failures


def _is_chart(path: str) -> bool:
    return suffix_of(path) in CHART_SUFFIXES


def _how_to_make(path: str) -> str:
    if not _is_chart(path):
        return (
            "it was not written. Write it with write_file, or if you have no such tool, answer "
            "with the document itself, in Markdown."
        )
    return "it was not drawn. A task that can run code must draw it, and save it under that name."


async def _defect_of(work: Work, path: str, blob: Blob) -> str:
    """A large table need only open. A document is read through the library, which keeps it."""
    if is_large(path, blob.size):
        return (await outlines(work, {path: blob}))[path].problem
    if defect := await asyncio.to_thread(_defect, path, await work.workspace.read(path)):
        return defect
    if suffix_of(path) not in _SIGNS:
        return ""
    if (problem := (await read_files(work, {path: blob}))[path].problem) == NOT_SEARCHED:
        return (await outlines(work, {path: blob}))[path].problem
    return problem


def _defect(path: str, content: bytes) -> str:
    suffix = suffix_of(path)
    if not content.strip():
        return "it is empty"
    if suffix in CHART_SUFFIXES:
        from gavel.agents.checks.pictures import defect_of

        return defect_of(suffix, content)
    if _SIGNS.get(suffix, b"") not in content:
        return f"it is not a {suffix} file, and would not open. Give write_file Markdown for it"
    if suffix in _SIGNS:
        return ""
    if (saved := SavedText.decode(content)) is None:
        return "it is not text"
    script = suffix == ".html" and script_in(saved.text)
    return f"it has {script}, and a delivered page runs nothing" if script else ""

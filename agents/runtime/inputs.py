"""Before any model is asked: what its tables hold, and which inputs cannot be read in full."""

from collections.abc import Mapping

from gavel.agents.documents.large_tables import is_outlined
from gavel.agents.documents.passages import DOCUMENT_SUFFIXES, PICTURE_SUFFIXES, Reading
from gavel.agents.models.window import excerpt
from gavel.agents.runtime.prompt import bullets, paragraphs
from gavel.agents.runtime.tables import outlines
from gavel.agents.runtime.work import Work
from gavel.protocols.files import Blob, contents
from gavel.protocols.product import Coverage

_FEW_FILES, _SMALL_BYTES = 100, 2**20
_MAX_PICTURES = 4
_MAX_NAMED = 20
_UNREADABLE = "These inputs could not be read. If the work needs one, say so, and do not guess"
_TABLES = "Tables to compute on by running code. These outlines show only a sample of the rows:"
_DOUBTFUL = "These inputs were read with warnings"


async def read_files(work: Work, files: Mapping[str, Blob]) -> dict[str, Reading]:
    resources, goal = work.agent.resources, work.award.goal
    return await (await resources.library()).readings(
        files, lambda path: resources.files.get(goal, files[path], path), work.line.show, goal
    )


def input_pictures(work: Work) -> list[str]:
    """Those that the task is likely to be about: the named ones, or all if they are few."""
    inputs = work.workspace.inputs
    pictures = [path for path in inputs if path.lower().endswith(PICTURE_SUFFIXES)]
    if len(pictures) > _MAX_PICTURES or len(inputs) > _FEW_FILES or work.brief.repository:
        pictures = [path for path in pictures if _is_named(work, path)]
    return pictures[:_MAX_PICTURES]


async def try_inputs(work: Work) -> None:
    """Source code and larger tables are not read ahead, nor what merely lies in a repository."""
    inputs, is_repository = work.workspace.inputs, work.brief.repository is not None
    if not (inputs or work.versions):
        return
    tables = await _outline_tables(work)
    tried = {path: inputs[path] for path in input_pictures(work)}
    is_few = len(inputs) <= _FEW_FILES and not is_repository
    for path, blob in inputs.items():
        if path.lower().endswith(DOCUMENT_SUFFIXES):
            is_wanted = not is_repository or _is_named(work, path)
        else:
            is_cheap = is_few and 0 < blob.size <= _SMALL_BYTES
            is_wanted = is_cheap and not path.lower().endswith(PICTURE_SUFFIXES)
        if is_wanted and path not in tables:
            tried[path] = blob
    readings = await read_files(work, tried) if tried else {}
    work.readings |= readings
    note_problems(
        work,
        {path: reading.problem for path, reading in readings.items() if reading.problem},
        [f"{path}: {said}." for path, each in readings.items() for said in each.warnings],
    )


async def _outline_tables(work: Work) -> set[str]:
    """Those of earlier tasks too. Returns all that are left to code, outlined or not."""
    inputs = work.workspace.inputs
    tables = {
        path: blob
        for path, blob in {**inputs, **contents(work.versions)}.items()
        if blob and is_outlined(path, blob.size) and not blob.markdown
    }
    likely = sorted(tables, key=lambda path: (not _is_named(work, path), path))
    if work.brief.repository:
        likely = [path for path in likely if _is_named(work, path)]
    if likely:
        shown = {path: tables[path] for path in likely[:_MAX_NAMED]}
        for path, outline in (await outlines(work, shown)).items():
            if outline.problem:
                del tables[path]  # reading it as a document tells what it is
                continue
            work.outlines[path] = outline.passages[0].text
            if tables[path] == inputs.get(path):
                work.readings[path] = outline
    return set(tables)


def _is_named(work: Work, path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in work.brief.goal or name in work.brief.do


def note_problems(work: Work, unreadable: dict[str, str], warnings: list[str]) -> None:
    """For the user, in the result, and for the model, in each prompt from now on."""
    if unreadable:
        work.coverage = (work.coverage or Coverage()).model_copy(update={"unreadable": unreadable})
    work.warnings += warnings
    problems = [f"{path}: {why}." for path, why in unreadable.items()]
    notice = paragraphs(bullets(_UNREADABLE, _some(problems)), bullets(_DOUBTFUL, _some(warnings)))
    share = work.room // 8 // (len(work.outlines) or 1)
    tables = [f"{path}\n{excerpt(text, share)}" for path, text in work.outlines.items()]
    work.input_notice = paragraphs(
        excerpt(notice, work.room // 10), _TABLES if tables else "", *tables
    )


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - _MAX_NAMED
    return lines[:_MAX_NAMED] + [f"and {more} more"] * (more > 0)

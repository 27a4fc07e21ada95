"""Finds out, before any model is asked, which inputs cannot be read or only in part."""

from collections.abc import Mapping

from gavel.agents.documents.passages import PICTURE_SUFFIXES, Reading, suffix_of
from gavel.agents.models.window import excerpt
from gavel.agents.runtime.prompt import bullets, paragraphs
from gavel.agents.runtime.work import Work
from gavel.protocols.files import Blob
from gavel.protocols.product import Coverage

_DOCUMENTS = frozenset(
    {".pdf", ".rtf", ".epub", ".eml", ".msg", ".pages", ".numbers", ".odt", ".ods", ".odp"}
    | {".doc", ".docx", ".docm", ".xls", ".xlsx", ".xlsm", ".xlsb", ".ppt", ".pptx", ".pptm"}
)
_FEW_FILES, _SMALL_BYTES = 100, 2**20
_MAX_PICTURES = 4
_MAX_NAMED = 20
_UNREADABLE = "These inputs could not be read. If the work needs one, say so, and do not guess"
_DOUBTFUL = "These inputs were read with warnings"


async def read_files(work: Work, files: Mapping[str, Blob]) -> dict[str, Reading]:
    resources, goal = work.agent.resources, work.award.goal
    return await (await resources.library()).readings(
        files, lambda path: resources.files.get(goal, files[path], path), work.line.show, goal
    )


def input_pictures(work: Work) -> list[str]:
    """Those that the task is likely to be about: the named ones, or all if they are few."""
    inputs, asked = work.workspace.inputs, f"{work.brief.goal}\n{work.brief.do}"
    pictures = [path for path in inputs if suffix_of(path) in PICTURE_SUFFIXES]
    if len(pictures) > _MAX_PICTURES or len(inputs) > _FEW_FILES:
        pictures = [path for path in pictures if path.rpartition("/")[2] in asked]
    return pictures[:_MAX_PICTURES]


async def try_inputs(work: Work) -> None:
    """A repository's sources and a large table are for code, so they are not read ahead."""
    inputs = work.workspace.inputs
    tried = {path: inputs[path] for path in input_pictures(work)}
    for path, blob in inputs.items():
        is_cheap = len(inputs) <= _FEW_FILES and 0 < blob.size <= _SMALL_BYTES
        if suffix_of(path) in _DOCUMENTS or (is_cheap and suffix_of(path) not in PICTURE_SUFFIXES):
            tried[path] = blob
    if tried:
        readings = work.readings = await read_files(work, tried)
        note_problems(
            work,
            {path: reading.problem for path, reading in readings.items() if reading.problem},
            [f"{path}: {said}." for path, each in readings.items() for said in each.warnings],
        )


def note_problems(work: Work, unreadable: dict[str, str], warnings: list[str]) -> None:
    """For the user, in the result, and for the model, in each prompt from now on."""
    if unreadable:
        work.coverage = (work.coverage or Coverage()).model_copy(update={"unreadable": unreadable})
    work.warnings += warnings
    problems = [f"{path}: {why}." for path, why in unreadable.items()]
    notice = paragraphs(bullets(_UNREADABLE, _some(problems)), bullets(_DOUBTFUL, _some(warnings)))
    work.input_notice = excerpt(notice, work.room // 10)


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - _MAX_NAMED
    return lines[:_MAX_NAMED] + [f"and {more} more"] * (more > 0)

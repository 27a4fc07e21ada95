"""A goal that checks a document: its one task, and which of its inputs count as sources."""

import filecmp
import os
from pathlib import Path

from gavel.intake.inputs import Gathered
from gavel.protocols.errors import InputError
from gavel.protocols.goal import GoalSpec, TaskSpec

REPORT_MARK = '<meta name="generator" content="gavel check">'


def tasks_to_check(spec: GoalSpec, origin: str) -> tuple[TaskSpec, ...]:
    """The task may be written out, as it is to name the judge's model."""
    tasks = spec.tasks or (TaskSpec(id="check", skill="review", do="Check the claims."),)
    of_work = ("deliver", "checks", "constraints", "web", "repo", "setup", "protect", "packages")
    others = [name for name in (*of_work, "output", "for_each", "skill") if getattr(spec, name)]
    if others or len(tasks) > 1 or tasks[0].skill != "review" or tasks[0].checks:
        raise InputError(
            f"{origin}: check_document does not go with {(others or ['tasks'])[0]}: such a goal "
            "only gives verdicts on the document's claims. Leave one of them out."
        )
    return (tasks[0].model_copy(update={"strategy": "solo"}),)


def is_report(path: Path) -> bool:
    if not (os.access(path, os.R_OK) and path.is_file()):
        return False
    with path.open("rb") as file:
        return REPORT_MARK.encode() in file.read(500)


def without_echoes(gathered: Gathered, document: str | None) -> Gathered:
    """Leave out the inputs that would support the document only because they repeat it."""
    if document is None:
        return gathered
    files = gathered.files
    if document not in files:
        why = f" It was skipped: {skip}." if (skip := gathered.skipped.get(document)) else ""
        raise InputError(
            f"check_document: no input is named {document[:200]!r}.{why} The inputs are: "
            f"{', '.join(list(files)[:20]) or 'none'}{', ...' * (len(files) > 20)}."
        )
    if is_report(files[document]):
        raise InputError(f"{document} is a report of `gavel check`. Name the document itself.")
    copies = (n for n, path in files.items() if filecmp.cmp(path, files[document], shallow=False))
    echoes = {name: "a copy of the document" for name in copies if name != document}
    echoes |= {name: "a report of gavel check" for name in files if is_report(files[name])}
    kept = {name: path for name, path in files.items() if name not in echoes}
    if len(kept) == 1:
        raise InputError(
            f"There are no sources to check {document} against: neither it nor a copy of it is "
            "one. Give the files that it rests on as inputs, as in --input sources/."
        )
    return Gathered(kept, gathered.skipped | echoes)

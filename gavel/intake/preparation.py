"""Reads a goal and lists its inputs, on the machine of the user who submits it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gavel.agents.redaction import Redactor
from gavel.cluster.embedded.stack import is_up
from gavel.intake.checking import without_echoes
from gavel.intake.goal_file import read_goal
from gavel.intake.inputs import Gathered, gather
from gavel.intake.mistakes import expanded
from gavel.intake.names import listed
from gavel.intake.protection import check_protected
from gavel.intake.repository.checkout import Checkout, check_apart
from gavel.intake.repository.work_tree import read_repository
from gavel.intake.rows import Source, gather_rows
from gavel.intake.settings import PathLike, Settings
from gavel.protocols.errors import InputError
from gavel.protocols.goal import GoalSpec
from gavel.protocols.rows import RESULTS


class Prepared(NamedTuple):
    spec: GoalSpec
    origin: str
    gathered: Gathered
    checkout: Checkout | None = None
    cautions: Sequence[str] = ()
    """What the user should hear about the repository or the rows before the goal begins."""


def prepare(
    settings: Settings, goal: PathLike, fields: Mapping[str, Any], out: PathLike | None = None
) -> Prepared:
    """Find every mistake that can be found with nothing running. What is in `out` is no row."""
    spec, origin = read_goal(goal, fields)
    # A running stack may lend its config, so the goal is then admitted only as it is submitted.
    is_running = settings.url or is_up(settings.home)
    if not is_running:
        settings.admission.admit(spec, origin)
    has_config = not (settings.url or (is_running and settings.borrows))
    has_files = spec.inputs or spec.repo or isinstance(spec.for_each, str)
    secrets = settings.admission.secrets if has_config and has_files else []
    try:
        gathered = gather(spec.inputs, settings.cwd, [settings.home], secrets)
        gathered = without_echoes(gathered, spec.check_document)
        if isinstance(rows := spec.for_each, str):
            own = [settings.home, *([expanded(out), expanded(out) / RESULTS] if out else ())]
            rows, gathered = gather_rows(rows, gathered, own, secrets)
        if rows is not None:
            cautions = Source(rows, gathered.files).check()
            spec = spec.model_copy(update={"for_each": rows})
            return Prepared(spec, origin, gathered, cautions=cautions)
        if not spec.repo:
            return Prepared(spec, origin, gathered)
        checkout = read_repository(Path(spec.repo), [settings.home])
        check_apart(checkout.files, gathered.files)
        unmatched = check_protected(spec.protect, {*checkout.files, *gathered.files})
        checkout = checkout.screened(Redactor(secrets, os.environ))
        return Prepared(spec, origin, gathered, checkout, _cautions(checkout, unmatched))
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def _cautions(checkout: Checkout, unmatched: Sequence[str]) -> list[str]:
    known, said = checkout.repository, []
    if known.private:
        said.append(f"Tracked, and so kept, though they may hold secrets: {listed(known.private)}")
    if unmatched:
        said.append(f"Protected, though nothing is there yet: {listed(unmatched)}")
    if known.head and not known.history:
        said.append("Tasks get no history: the last commit is too large, or not all in this clone.")
    return said

"""Everything about a goal that can be checked before any work starts on it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gavel.agents.redaction import Redactor
from gavel.cluster.embedded.stack import is_up
from gavel.intake.goal_file import Written, check_against, read_goal
from gavel.intake.inputs import Gathered, gather
from gavel.intake.settings import Settings
from gavel.protocols.errors import InputError


class Prepared(NamedTuple):
    written: Written
    gathered: Gathered


def prepare(
    settings: Settings, goal: str | os.PathLike[str], fields: Mapping[str, Any]
) -> Prepared:
    """Find every mistake that can be found with nothing running."""
    from gavel.agents.checks.goal_checks import validate_checks

    written = read_goal(goal, fields)
    spec = written.spec
    # With no config of its own, a command takes a running stack's, and is checked against that.
    has_config = not (settings.url or (settings.borrows and is_up(settings.home)))
    secrets = _secrets(settings) if has_config and spec.inputs else []
    try:
        validate_checks([*spec.checks, *(c for task in spec.tasks or () for c in task.checks)])
        gathered = gather(spec.inputs, Path.cwd(), [settings.home], secrets)
    except InputError as error:
        raise InputError(f"{written.origin}: {error}") from None
    if has_config:
        written = admitted(settings, written)
    return Prepared(written, gathered)


def _secrets(settings: Settings) -> list[str]:
    from gavel.agents.runtime.agent import secret_values

    return secret_values(settings.config, settings.environ, settings.catalog.secrets)


def admitted(settings: Settings, written: Written) -> Written:
    """The goal as this config lets it run: within its limits, and free of its secrets."""
    from gavel.agents.runtime.sandbox_need import require_sandbox

    skills = {skill for s in settings.catalog.specialists.values() for skill in s.skills}
    # A skill that is only switched off may come back, so its goal waits rather than fails.
    skills |= set(settings.catalog.dormant_skills)
    check_against(written, skills, list(settings.config.models) or ["local"])
    budget = settings.config.limits.lowered(written.spec.budget)
    settings.config.limits.check(written.spec.budget)
    settings.check_budget(budget)
    require_sandbox(written.spec, settings.catalog.specialists.values(), settings.config.sandbox)
    spec = written.spec.model_copy(update={"budget": budget})
    return written._replace(spec=Redactor(_secrets(settings), settings.environ).goal(spec))

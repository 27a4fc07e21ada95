"""What a command says as it leaves a goal: how that stands, and what to do next."""

import json
import shlex
from pathlib import Path

from gavel.cli.figures import claim_list, counted, dollars, duration, some
from gavel.cli.invocation import Invocation
from gavel.cli.output import FAILED, PAUSED, Output, one_line
from gavel.client.service import Service
from gavel.views.claims import summary
from gavel.views.goals import Goal
from gavel.views.result import Result

_MAX_LINES = 10
_EXIT_STATUS = {"done": 0, "paused": PAUSED, "running": PAUSED}


def command_line(call: Invocation, words: str) -> str:
    """A command to copy, which finds the same home and config as this one did."""
    given = {name: getattr(call.args, name, None) for name in ("home", "config")}
    given["url"] = call.args.url and call.settings.url
    if words.startswith(("resume", "up")):
        given["model"] = getattr(call.args, "model", None)
    if words.startswith(("resume", "result")):
        given["out"] = getattr(call.args, "out", None)
    options = (f"--{name} {shlex.quote(value)}" for name, value in given.items() if value)
    return " ".join(("gavel", words, *options))


def ways_to_start(call: Invocation, id: str, project: str) -> str:
    """The commands that take up a goal. `up` leaves alone one that has no project."""
    resume = f"`{command_line(call, f'resume {id}')}`"
    if not project:
        return resume
    folder = call.settings.folder_of(project)
    where = "" if folder == call.settings.folder else f" in {folder}"
    return f"`{command_line(call, 'up')}` or {resume}{where}"


def when_it_runs(call: Invocation, session: Service, goal: Goal) -> str:
    id, project = goal.id, goal.project
    workers, resume = session.workers_of(project), command_line(call, f"resume {id}")
    if workers == "pinned":
        return f"To follow it: {command_line(call, f'watch {id}')}"
    if workers == "held":
        return f"It runs while another command holds the stack; after that: {resume}"
    ways = ways_to_start(call, id, project)
    return f"Recorded. No agents are up, so it takes effect at the next {ways}."


def verdict(result: Result) -> str:
    price = "price unknown" if result.spent_usd is None else dollars(result.spent_usd)
    estimated = " (partly estimated)" if result.estimated else ""
    cost = f"{counted(result.tokens, 'token')}, {price}{estimated}, {duration(result.seconds)}"
    reason = f"\n{one_line(result.reason, 2000)}" if result.reason else ""
    return f"Goal {result.id}: {result.status}. {cost}.{reason}"


def _for(approvers: list[str]) -> str:
    return f" waits for {' or '.join(approvers)}" if approvers else ""


def next_steps(call: Invocation, result: Result) -> list[str]:
    id = result.id
    if result.questions:
        asked = [
            f"Question {q.id}{_for(q.approvers)}: {q.text}" for q in result.questions[:_MAX_LINES]
        ]
        if all(question.approvers for question in result.questions):
            return [
                *asked,
                f"An approver answers with: {command_line(call, f'approve {id}')}, or deny",
                f"Then: {command_line(call, f'resume {id}')}",
            ]
        return [
            *asked,
            f"To say yes: {command_line(call, f'approve {id}')}",
            f"To say no:  {command_line(call, f'deny {id}')}",
            f"Then:       {command_line(call, f'resume {id}')}",
        ]
    if result.status == "paused":
        return [f"To go on: {command_line(call, f'resume {id}')}"]
    if result.status in ("failed", "partial"):
        return [f"To see what happened: {command_line(call, f'trace {id}')}"]
    return []


def say_warnings(output: Output, warnings: list[str]) -> None:
    for warning in warnings[:_MAX_LINES]:
        output.note(f"Warning: {one_line(warning, 1000)}")
    if len(warnings) > _MAX_LINES:
        output.note(f"There are {len(warnings):,} warnings; --json lists them all.")


def conclude(call: Invocation, result: Result, saved: Path | None) -> int:
    """Print the answer and all that goes with it. Returns the exit status."""
    output, documents = call.output, result.documents
    lists_claims = getattr(call.args, "claims", False)
    text = claim_list(result.claims) if lists_claims else result.answer
    output.report(result.model_dump(), text, verdicts=lists_claims)
    if text and output.stdout.isatty():
        output.note("")
    if lists_claims:
        output.note(summary(result.claims))
    elif result.claims:
        if unsupported := [claim for claim in result.claims if claim.verdict == "unsupported"]:
            output.note(claim_list(unsupported[:_MAX_LINES]))
        listing = command_line(call, f"result {result.id} --claims")
        output.note(f"{summary(result.claims)} To see each: {listing}")
    for effect in result.effects[:_MAX_LINES]:
        made = one_line(f"{effect.tool}({json.dumps(effect.arguments, ensure_ascii=False)})")
        by = f", approved by {effect.approved_by}" if effect.approved_by else ""
        output.note(f"Effect ({effect.status}{by}): {made}")
    if len(result.effects) > _MAX_LINES:
        output.note(f"There are {len(result.effects):,} effects; --json lists them all.")
    say_warnings(output, result.warnings)
    if unreadable := [f"{name} ({why})" for name, why in documents.unreadable.items()]:
        output.note(f"Unreadable: {some(unreadable)}")
    if documents.used and documents.unused:
        output.note(f"Used {counted(len(documents.used), 'document')}: {some(documents.used)}")
        output.note(f"Not used: {some(documents.unused)}")
    if result.files and saved:
        names = [*result.beside.values(), *(n for n in result.files if n not in result.beside)]
        output.note(f"Saved in {saved}: {some(names)}")
    elif result.files:
        fetch = command_line(call, f"result {result.id}")
        output.note(f"To save {counted(len(result.files), 'file')}: {fetch}")
    for line in (verdict(result), *next_steps(call, result)):
        output.note(line)
    return _EXIT_STATUS.get(result.status, FAILED)

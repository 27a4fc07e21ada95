"""What a command says as it leaves a goal: how that stands, and what to do next."""

import json
import shlex

from gavel.cli.figures import claim_list, counted, dollars, duration, some
from gavel.cli.invocation import Invocation
from gavel.cli.output import FAILED, PAUSED, Output, one_line
from gavel.client.delivery import Saved
from gavel.client.service import Service
from gavel.views.claims import summary
from gavel.views.goals import Goal
from gavel.views.result import ENDED, Question, Result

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
    if words.startswith("apply") and getattr(call.args, "repo", None) != ".":
        given["repo"] = getattr(call.args, "repo", None)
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


async def shown_result(call: Invocation, session: Service, goal: Goal) -> Result:
    """Only `--json` prints a batch's rows."""
    return await session.with_items(goal.result) if call.output.as_json else goal.result


def verdict(result: Result) -> str:
    price = "price unknown" if result.spent_usd is None else dollars(result.spent_usd)
    estimated = " (partly estimated)" if result.estimated else ""
    cost = f"{counted(result.tokens, 'token')}, {price}{estimated}, {duration(result.seconds)}"
    reason = f"\n{one_line(result.reason, 2000)}" if result.reason else ""
    return f"Goal {result.id}: {result.status}. {cost}.{reason}"


def _for(approvers: list[str]) -> str:
    return f" waits for {' or '.join(approvers)}" if approvers else ""


def with_choices(question: Question) -> str:
    listed = (f"  {n}. {one_line(choice, 1000)}" for n, choice in enumerate(question.choices, 1))
    return "\n".join((question.text, *listed))


def next_steps(call: Invocation, result: Result) -> list[str]:
    id = result.id
    if result.questions:
        asked = [
            f"Question {q.id}{_for(q.approvers)}: {with_choices(q)}"
            for q in result.questions[:_MAX_LINES]
        ]
        if all(question.approvers for question in result.questions):
            return [
                *asked,
                f"An approver answers with: {command_line(call, f'approve {id}')}, or deny",
                f"Then: {command_line(call, f'resume {id}')}",
            ]
        kinds = {question.kind for question in result.questions}
        in_words = command_line(call, f'answer {id} "…"')
        return [
            *asked,
            *[f"To answer:  {in_words}"] * ("ask" in kinds),
            *[f"To say yes: {command_line(call, f'approve {id}')}"] * (kinds != {"ask"}),
            f"To say no:  {command_line(call, f'deny {id}')}",
            f"Then:       {command_line(call, f'resume {id}')}",
        ]
    if result.status == "paused":
        return [f"To go on: {command_line(call, f'resume {id}')}"]
    if result.status in ("failed", "partial"):
        return [f"To see what happened: {command_line(call, f'trace {id}')}"]
    return []


def _changes(call: Invocation, result: Result, saved: Saved | None) -> list[str]:
    """What a goal has done to a repository, and how to get it."""
    if not result.in_repository or result.status not in ENDED:
        return []
    from gavel.agents.workspace.patches import stat_of

    if not (saved.patch if saved else result.files or result.deleted):
        return ["The goal changed nothing in the repository."]
    lines = [f"To read the changes: {command_line(call, f'diff {result.id}')}"]
    if saved:
        files, added, removed = stat_of(saved.patch)
        lines.insert(0, f"{counted(files, 'file')} changed: +{added:,} -{removed:,} lines.")
    if result.status == "done":
        lines.append(f"To apply them:       {command_line(call, f'apply {result.id}')}")
    return lines


def say_warnings(output: Output, warnings: list[str]) -> None:
    for warning in warnings[:_MAX_LINES]:
        output.note(f"Warning: {one_line(warning, 1000)}")
    if len(warnings) > _MAX_LINES:
        output.note(f"There are {len(warnings):,} warnings; --json lists them all.")


def _say_checks(output: Output, result: Result) -> None:
    """Other changes to tests, and a check that relies on them, are among the warnings."""
    for check in result.checks[:_MAX_LINES]:
        if not check.relies_on:
            output.note(f"Check `{one_line(check.command)}`: {one_line(check.summary, 1000)}.")
    if len(result.checks) > _MAX_LINES:
        output.note(f"There are {len(result.checks):,} checks; --json lists them all.")
    if extended := [test.path for test in result.changed_tests if test.change == "extended"]:
        output.note(f"Tests that were only added to: {some(extended)}")


def conclude(call: Invocation, result: Result, saved: Saved | None) -> int:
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
    _say_checks(output, result)
    say_warnings(output, result.warnings)
    if unreadable := [f"{name} ({why})" for name, why in documents.unreadable.items()]:
        output.note(f"Unreadable: {some(unreadable)}")
    if documents.used and documents.unused:
        output.note(f"Used {counted(len(documents.used), 'document')}: {some(documents.used)}")
        output.note(f"Not used: {some(documents.unused)}")
    if saved and saved.names:
        names = [*result.beside.values(), *(n for n in saved.names if n not in result.beside)]
        output.note(f"Saved in {saved.folder}: {some(names)}")
    elif result.files and not result.in_repository:
        fetch = command_line(call, f"result {result.id}")
        output.note(f"To save {counted(len(result.files), 'file')}: {fetch}")
    for line in (*_changes(call, result, saved), verdict(result), *next_steps(call, result)):
        output.note(line)
    return _EXIT_STATUS.get(result.status, FAILED)

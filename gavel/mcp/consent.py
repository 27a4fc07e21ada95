"""What a calling model may not decide alone, in the words in which the user is asked."""

import json

from gavel.mcp.caller import Caller
from gavel.mcp.host import Command
from gavel.protocols import limits
from gavel.protocols.config.limits import LimitsConfig
from gavel.protocols.goal import Budget, GoalSpec
from gavel.views.goals import Goal
from gavel.views.questions import ListedQuestion

# All that is not listed needs consent, so a new field is safe until it is thought about.
_HARMLESS = {
    *("goal", "inputs", "repo", "for_each", "protect", "constraints", "checks", "deliver"),
    *("output", "skill", "tasks", "strategy", "attempts", "web", "approve_plan", "budget"),
    *("source_weights", "check_document", "metadata", "priority", "ask"),
}
_MEANINGS = {
    "setup": "run these commands with a network",
    "packages": "download and install these packages",
    "space": "read and write this memory space",
}
_DEFAULTS = {
    "usd": limits.DEFAULT_BUDGET_USD,
    "tokens": limits.DEFAULT_BUDGET_TOKENS,
    "minutes": limits.DEFAULT_BUDGET_MINUTES,
}
_GOAL_CHARS = 300


def _visible(text: str) -> str:
    """A model wrote it, so it must not pass for a line of the question, or hide one."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _quoted(value: object) -> str:
    return _visible(json.dumps(value, ensure_ascii=False))


def _named(goal: str) -> str:
    return _quoted(goal[:_GOAL_CHARS] + "..." * (len(goal) > _GOAL_CHARS))


async def to_submit(caller: Caller, spec: GoalSpec, caps: LimitsConfig) -> None:
    """A limit in the config is the user's word on how much a goal may have."""
    caps.check(spec.budget)
    fields = spec.model_dump(mode="json", exclude=_HARMLESS, exclude_defaults=True)
    wishes = [f"{_MEANINGS.get(n, 'use')} ({n}): {_quoted(value)}" for n, value in fields.items()]
    wishes += [
        f"spend up to {total:,} {unit} (budget), where the default is {_DEFAULTS[unit]:,.0f}"
        for unit, total in spec.budget.model_dump(exclude_none=True).items()
        if total > _DEFAULTS[unit] and getattr(caps, f"goal_{unit}") is None
    ]
    if wishes:
        listed = "".join(f"\n- {wish}" for wish in wishes)
        await caller.require_consent(
            f"May Gavel, for the goal {_named(spec.goal)}:{listed}",
            "they can submit the goal with `gavel run`. Or submit it without that.",
        )


async def to_approve(caller: Caller, question: ListedQuestion, command: Command) -> None:
    lines = [f"Gavel's goal {question.goal} asks:"]
    lines += [f"> {_visible(line)}" for line in question.text.splitlines()]
    if question.tool:
        lines += [f"Tool: {question.tool}", f"Arguments: {_quoted(question.arguments)}"]
    await caller.require_consent(
        "\n".join(lines), how_to_approve(question.goal, question.id, command)
    )


def how_to_approve(id: str, question: str, command: Command) -> str:
    words = command(f"approve {id} --question {question}")
    return f"they can run `{words}`, or approve it on Gavel's page."


async def to_resume(caller: Caller, goal: Goal, totals: Budget, command: Command) -> None:
    """Always, since the budget that ran out, or the pause itself, may have been the user's."""
    given = totals.model_dump(exclude_none=True)
    amounts = " and ".join(f"{total:,} {unit}" for unit, total in given.items())
    options = "".join(f" --budget-{unit} {total}" for unit, total in given.items())
    await caller.require_consent(
        f"May Gavel go on with goal {goal.id}, {_named(goal.goal)}"
        f"{amounts and f', with a budget of {amounts} in all'}? It paused: {_quoted(goal.reason)}",
        f"they can run `{command(f'resume {goal.id}{options}')}`, or use Gavel's page.",
    )

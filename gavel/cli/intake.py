"""From a command's arguments to a goal that is known to be sound."""

import asyncio
from argparse import Namespace

from gavel.cli.commands import text
from gavel.cli.figures import counted, some
from gavel.cli.invocation import Invocation
from gavel.intake.mistakes import validated
from gavel.intake.preparation import Prepared, prepare
from gavel.intake.submission import Fork
from gavel.protocols.goal import Budget


def budget_of(args: Namespace) -> Budget:
    totals = {"usd": args.budget_usd, "tokens": args.budget_tokens, "minutes": args.budget_minutes}
    return validated(Budget, totals, "--budget")


def fork_of(args: Namespace) -> Fork:
    asked = {"task": args.task, "do": args.do, "model": args.pin, "budget": budget_of(args)}
    return validated(Fork, asked, "fork")


async def prepared_goal(call: Invocation) -> Prepared:
    args = call.args
    fields = {
        "inputs": args.input,
        "budget": budget_of(args).model_dump(exclude_none=True) or None,
        "web": args.web or None,
        "approve_plan": args.approve_plan or None,
        "strategy": args.strategy,
        "attempts": args.attempts,
        "space": args.space,
    }
    goal = args.goal if args.goal.endswith((".yaml", ".yml", ".json")) else text(args.goal)
    # In a thread, so that Ctrl-C is heard while a plugin loads or a large folder is walked.
    prepared = await asyncio.to_thread(prepare, call.settings, goal, fields)
    files, skipped = prepared.gathered
    if files:
        call.output.note(f"Inputs: {counted(len(files), 'file')}")
    if skipped:
        call.output.note(f"Skipped: {some([f'{name} ({why})' for name, why in skipped.items()])}")
    return prepared

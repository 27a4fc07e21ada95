"""`gavel status`."""

import time
from collections import Counter

from gavel.cli.ending import command_line, next_steps, verdict
from gavel.cli.figures import allowed, dollars, duration, table
from gavel.cli.invocation import Invocation
from gavel.cli.output import one_line
from gavel.intake.dollar_caps import goal_caps
from gavel.protocols.events import Summary
from gavel.views.result import result_of
from gavel.web.shapes import listed

_MAX_ROWS = 40
_MAX_GOALS = 250
_URGENCY = ("running", "failed", "waiting", "done", "skipped")


async def status(call: Invocation) -> int:
    await (_one(call, call.args.id) if call.args.id else _all(call))
    return 0


async def _one(call: Invocation, id: str) -> None:
    async with call.session(id) as session:
        loaded = await session.goals.load(id)
        has_workers = session.workers_of(loaded.project.folder) != "none"
    state, result = loaded.state, result_of(*loaded)
    tasks = result.tasks
    lines = [one_line(state.spec.goal), verdict(result), f"Budget: {allowed(goal_caps(state))}"]
    if elsewhere := _elsewhere(call, loaded.project.folder):
        lines.append(f"Project: {elsewhere}")
    if len(tasks) > _MAX_ROWS:
        counts = Counter(task.status for task in tasks)
        lines.append("Tasks: " + ", ".join(f"{n:,} {name}" for name, n in counts.items()))
        tasks = sorted(tasks, key=lambda task: _URGENCY.index(task.status))[:_MAX_ROWS]
    rows = [
        (t.id, t.status, t.specialist or "", t.model or "", str(t.attempts), t.reason or "")
        for t in tasks
    ]
    if rows:
        header = ("TASK", "STATUS", "SPECIALIST", "MODEL", "ATTEMPTS", "")
        lines += ["", *table([header, *rows]), ""]
    if loaded.is_due and not has_workers:
        lines.append(f"No workers are running it. To go on: {command_line(call, f'resume {id}')}")
    else:
        lines += next_steps(call, result)
    call.output.report(result.model_dump() | {"goal": state.spec.goal}, "\n".join(lines).rstrip())


async def _all(call: Invocation) -> None:
    summaries: list[Summary] = []
    has_workers = False
    if call.settings.is_used:
        async with call.session() as session:
            has_workers = session.has_workers
            async for summary in session.goals.summaries():
                if len(summaries) == _MAX_GOALS and not call.args.all:
                    call.output.note(f"These are the newest {_MAX_GOALS} goals; --all lists all.")
                    break
                summaries.append(summary)
    summaries.reverse()
    header = ("ID", "STATUS", "SUBMITTED", "COST", "TOKENS", "TIME", "GOAL")
    rows = [header, *map(_row, summaries)]
    if any(others := [_elsewhere(call, summary.project) for summary in summaries]):
        rows = [(*row, other) for row, other in zip(rows, ("OTHER PROJECT", *others), strict=True)]
    lines = table(rows) if summaries else ["There are no goals yet."]
    facts = {"goals": [listed(summary).model_dump() for summary in summaries], "up": has_workers}
    call.output.report(facts, "\n".join(lines))
    if not has_workers and any(s.status == "running" and session.is_own(s) for s in summaries):
        call.output.note(f"No stack is up. To run the open goals: {command_line(call, 'up')}")


def _elsewhere(call: Invocation, project: str) -> str:
    settings = call.settings
    is_here = settings.url or project in ("", settings.project)
    return "" if is_here else one_line(str(settings.folder_of(project)))


def _row(summary: Summary) -> tuple[str, ...]:
    return (
        summary.id,
        summary.status,
        time.strftime("%Y-%m-%d %H:%M", time.localtime(summary.submitted_at)),
        dollars(summary.spent.usd) if summary.priced else "?",
        f"{summary.spent.tokens:,}",
        duration(summary.seconds),
        one_line(summary.goal, 50),
    )

"""`gavel questions` and `gavel audit`."""

import json

from gavel.cli.ending import command_line, with_choices
from gavel.cli.figures import moment, table
from gavel.cli.invocation import Invocation
from gavel.cli.output import one_line
from gavel.views.audit import AuditEntry
from gavel.views.questions import ListedQuestion

_DETAILS = (
    "tool",
    "arguments",
    "status",
    "approved_by",
    "question",
    "reason",
    "parent",
    "budget_usd",
)


async def questions(call: Invocation) -> int:
    found: list[ListedQuestion] = []
    if call.settings.is_used:
        async with call.session() as session:
            found = await session.questions(None)
    lines = []
    for asked in found:
        about = [f"of {asked.owner}", *(f"{k}={v}" for k, v in asked.metadata.items())]
        about += [f"expires {moment(asked.expires_at)}"] if asked.expires_at else []
        lines.append(f"Goal {asked.goal}, question {asked.id} ({one_line(', '.join(about))})")
        # Whole, since it is what a yes agrees to. Indented, so that no line passes for a heading.
        lines += [f"  {line}" for line in with_choices(asked).splitlines()]
    facts = {"questions": [asked.model_dump(mode="json") for asked in found]}
    call.output.report(facts, "\n".join(lines) or "No question waits for you.")
    if any(asked.kind == "ask" for asked in found):
        call.output.note(f"In words: {command_line(call, 'answer ID TEXT --question Q')}")
    if any(asked.kind != "ask" for asked in found):
        call.output.note(f"To answer: {command_line(call, 'approve ID --question Q')}, or deny")
    return 0


async def audit(call: Invocation) -> int:
    found: list[AuditEntry] = []
    if call.settings.is_used:
        async with call.session() as session:
            found = await session.audit(call.args.id, call.args.user)
    rows = [(moment(e.at), e.goal, e.user or "-", e.action, _details(e)) for e in found]
    lines = table([("TIME", "GOAL", "USER", "ACTION", ""), *rows])
    facts = {"entries": [entry.model_dump(mode="json") for entry in found]}
    call.output.report(facts, "\n".join(lines) if found else "There are no such entries.")
    return 0


def _details(entry: AuditEntry) -> str:
    given = ((name, getattr(entry, name)) for name in _DETAILS)
    return " ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in given if v is not None)

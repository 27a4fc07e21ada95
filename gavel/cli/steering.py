"""The commands that tell a goal something and return."""

import time

from gavel.cli.ending import when_it_runs
from gavel.cli.figures import counted
from gavel.cli.invocation import Invocation
from gavel.protocols.errors import InputError
from gavel.views.result import ENDED, open_questions

_DAY_SECONDS = 86_400


async def cancel(call: Invocation) -> int:
    id = call.args.id
    async with call.session(id) as session:
        was_open = await session.cancel(id)
        result = (await session.status(id)).result
        if result.status not in ENDED:
            said = await when_it_runs(call, session, id)
        else:
            said = f"Goal {id} {'is' if was_open else 'had already ended as'} {result.status}."
        call.output.report(result.model_dump(), said)
    return 0


async def answer(call: Invocation) -> int:
    args, approved = call.args, call.args.command == "approve"
    if args.all and args.question:
        raise InputError("Give either --question or --all.")
    async with call.session(args.id) as session:
        waiting = open_questions(await session.status(args.id), args.question)
        chosen = waiting if args.all else waiting[:1]
        await session.answer(args.id, [question.id for question in chosen], approved=approved)
        lines = [f"{'Approved' if approved else 'Denied'} {q.id}: {q.text}" for q in chosen]
        result = (await session.status(args.id)).result
        if left := len(result.questions):
            lines.append(f"Still open: {counted(left, 'question')}. --all answers every one.")
        call.output.report(result.model_dump(), "\n".join(lines))
        call.output.note(await when_it_runs(call, session, args.id))
    return 0


async def delete(call: Invocation) -> int:
    ids, days = list(dict.fromkeys(call.args.ids)), call.args.older_than
    if bool(ids) == (days is not None):
        raise InputError("Name the goals to delete, or give --older-than DAYS, but not both.")
    if ids or call.settings.is_used:
        async with call.session(ids[0] if ids else None) as session:
            ids = ids or [
                summary.id
                async for summary in session.listing()
                if summary.status in ENDED
                and summary.updated_at <= time.time() - days * _DAY_SECONDS
            ]
            await session.delete(ids)
    call.output.report({"deleted": ids}, f"Deleted {counted(len(ids), 'goal')}.")
    return 0

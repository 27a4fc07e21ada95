"""`gavel memory`."""

from argparse import Namespace

from gavel.cli.figures import counted
from gavel.cli.invocation import Invocation
from gavel.cli.output import one_line
from gavel.intake.mistakes import validated
from gavel.protocols.config.users import OPERATOR
from gavel.protocols.errors import InputError
from gavel.protocols.product import Source
from gavel.protocols.project import default_space
from gavel.views.findings import Findings, Forget, Remembered

_DEFAULT_LIMIT = 20


async def memory(call: Invocation) -> int:
    args = call.args
    _check(args)
    space, limit = (args.space or "").strip() or None, args.limit or _DEFAULT_LIMIT
    if args.verb == "forget":
        count = await _forget(call, space) if call.settings.is_used or args.words else 0
        call.output.report({"forgotten": count}, f"Forgot {counted(count, 'finding')}.")
        return 0
    found = Findings(
        space=space or default_space(OPERATOR, call.settings.project), total=0, findings=[]
    )
    if call.settings.is_used:
        async with call.session() as session:
            found = await session.findings(space, " ".join(args.words), limit)
    if found.warning:
        call.output.note(f"Warning: {found.warning}")
    lines = (_lines(finding, found.space) for finding in found.findings)
    said = "\n".join(lines) or f"No findings in the space {found.space!r}."
    call.output.report(found.model_dump(), said)
    if found.total > limit:
        call.output.note(f"The newest {limit:,} of {found.total:,}. --limit shows more.")
    return 0


def _check(args: Namespace) -> None:
    ways = bool(args.words) + bool(args.goal) + args.all
    if args.verb == "forget" and ways != 1:
        raise InputError("Say what to forget in one way: ids, --goal ID or --all.")
    if args.verb != "forget" and (args.goal or args.all):
        raise InputError("--goal and --all go with `gavel memory forget`.")
    if args.verb != "forget" and (args.verb == "search") != bool(args.words):
        raise InputError("To search, give a query: gavel memory search WORDS")


async def _forget(call: Invocation, space: str | None) -> int:
    args = call.args
    if not call.settings.is_used:
        raise InputError(f"There is no finding {args.words[0]!r}: this home's memory is empty.")
    which = {"ids": args.words, "goal": args.goal, "everything": args.all}
    async with call.session() as session:
        done = await session.forget(space, validated(Forget, which, "forget"))
    if done.warning:
        call.output.note(f"Warning: {done.warning}")
    return done.forgotten


def _lines(found: Remembered, space: str) -> str:
    source = Source(origin=found.source, place=found.place, text="", recalled=found.read_on)
    claim, label = one_line(found.claim, 500), one_line(source.label)
    if found.space != space:
        label += f"; recalled only with --space {found.space}"
    return f"{found.id}  {claim}\n{' ' * len(found.id)}  {label}"

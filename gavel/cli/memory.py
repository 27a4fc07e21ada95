"""`gavel memory`."""

from argparse import Namespace
from collections.abc import Awaitable, Callable
from typing import TypeVar

from gavel._session import OWNER, Session
from gavel.agents.memory import store
from gavel.agents.memory.embedding import make_embedder
from gavel.agents.memory.recall import Memory
from gavel.cli.call import Call
from gavel.cli.figures import counted, spending
from gavel.cli.output import Output, one_line
from gavel.protocols.cost import FREE, Cost
from gavel.protocols.errors import InputError

T = TypeVar("T")

_DEFAULT_LIMIT = 20


class _Meter:
    """A search belongs to no goal, so what an embedding endpoint charges is only reported."""

    spent = FREE

    async def pay(self, what: str, worst: Cost, call: Callable[[], Awaitable[tuple[T, Cost]]]) -> T:
        value, cost = await call()
        self.spent = self.spent.plus(cost)
        return value


async def memory(call: Call) -> int:
    args = call.args
    _check(args)
    space, limit = (args.space or OWNER).strip(), args.limit or _DEFAULT_LIMIT
    if args.verb == "forget":
        count = await _forget(call, space) if call.settings.is_used or args.words else 0
        call.output.report({"forgotten": count}, f"Forgot {counted(count, 'finding')}.")
        return 0
    records: list[store.Record] = []
    if call.settings.is_used:
        async with call.session() as session:
            if args.verb == "search":
                records = await _search(session, call.output, space, " ".join(args.words), limit)
            else:
                records = await store.records(session.link.journal, space)
    shown = records[:limit]
    call.output.report(
        {"space": space, "total": len(records), "findings": [_fields(r) for r in shown]},
        "\n".join(map(_lines, shown)) or f"No findings in the space {space!r}.",
    )
    if len(records) > limit:
        call.output.note(f"The newest {limit:,} of {len(records):,}. --limit shows more.")
    return 0


def _check(args: Namespace) -> None:
    ways = bool(args.words) + bool(args.goal) + args.all
    if args.verb == "forget" and ways != 1:
        raise InputError("Say what to forget in one way: ids, --goal ID or --all.")
    if args.verb != "forget" and (args.goal or args.all):
        raise InputError("--goal and --all go with `gavel memory forget`.")
    if args.verb != "forget" and (args.verb == "search") != bool(args.words):
        raise InputError("To search, give a query: gavel memory search WORDS")


def _open(session: Session) -> Memory:
    settings = session.settings
    config = settings.written.memory
    embedder = make_embedder(config, settings.cache, settings.environ)
    return Memory(session.link.journal, config, settings.home / "index", embedder, settings.environ)


async def _search(
    session: Session, output: Output, space: str, query: str, limit: int
) -> list[store.Record]:
    def progress(what: str, done: int, total: int) -> None:
        if total > 1 or not done:
            output.note(f"{what}: {done:,} of {total:,}" if total > 1 else what)

    index, meter = _open(session), _Meter()
    try:
        found = await index.search(space, query, limit, meter, progress)
    finally:
        await index.close()
    if found.warning:
        output.note(f"Warning: {found.warning}")
    if meter.spent.tokens:
        output.note(f"Embeddings: {spending(meter.spent, priced=bool(meter.spent.nano_usd))}")
    return found.records


async def _forget(call: Call, space: str) -> int:
    args = call.args
    if not call.settings.is_used:
        raise InputError(f"There is no finding {args.words[0]!r}: this home's memory is empty.")
    async with call.session() as session:
        index = _open(session)
        try:
            count = await store.forget(
                session.link.journal, space, ids=args.words, goal=args.goal, everything=args.all
            )
            if warning := await index.prune(space):
                call.output.note(f"Warning: {warning}")
        finally:
            await index.close()
    return count


def _lines(record: store.Record) -> str:
    claim, source = one_line(record.finding.claim, 500), one_line(record.finding.source.label)
    return f"{record.id}  {claim}\n{' ' * len(record.id)}  {source}"


def _fields(record: store.Record) -> dict[str, object]:
    source = record.finding.source
    return {
        "id": record.id,
        "claim": record.finding.claim,
        "quote": record.finding.quote,
        "source": source.origin,
        "place": source.place,
        "read_on": source.recalled,
        "goals": record.goals,
        "recalls": record.recalls,
    }

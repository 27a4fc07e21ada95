"""`gavel agents`."""

from gavel.cli.figures import dollars, table
from gavel.cli.invocation import Invocation
from gavel.views.standings import Market, Standing

_HEADER = ("SPECIALIST", "MODEL", "SKILL", "LOAD", "ATTEMPTS", "PASSED", "FAILED", "SUCCESS")


async def agents(call: Invocation) -> int:
    market = Market(agents=[], bidders=[])
    if call.settings.is_used:
        async with call.session() as session:
            market = await session.market()
    rows = [(*_HEADER, "TOKENS", "SPENT"), *map(_row, market.bidders)]
    said = "\n".join(table(rows)) if market.bidders else "No bidder has a record."
    call.output.report({"up": bool(market.agents)} | market.model_dump(), said)
    if not market.agents:
        hint = "" if call.settings.url else " See: gavel up"
        call.output.note(f"No agents are running, so this is the record alone.{hint}")
    return 0


def _row(standing: Standing) -> tuple[str, ...]:
    return (
        standing.specialist,
        standing.model,
        standing.skill,
        f"{standing.busy}/{standing.slots}" if standing.replicas else "off",
        *(f"{count:,}" for count in (standing.attempts, standing.passed, standing.failed)),
        "-" if standing.success is None else f"{standing.success:.0%}",
        f"{standing.tokens:,}",
        "-" if standing.spent_usd is None else dollars(standing.spent_usd),
    )

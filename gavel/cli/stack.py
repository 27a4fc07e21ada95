"""`gavel up` and `gavel down`."""

import asyncio

from gavel.cli.call import Call
from gavel.cli.ending import command_line
from gavel.cli.figures import counted
from gavel.cluster.embedded.stack import stop


async def up(call: Call) -> int:
    settings = call.settings
    catalog = await asyncio.to_thread(lambda: settings.catalog)
    async with call.session() as session:
        waiting = await session.goals.open_ids()
        await session.start_workers(pin=True)
    facts = {
        "up": True,
        "home": str(settings.home),
        "specialists": list(catalog.specialists),
        "models": list(settings.config.models) or ["local"],
    }
    said = f"Gavel is up, with {', '.join(catalog.specialists)}."
    if waiting:
        said += f" It has taken up {counted(len(waiting), 'open goal')}."
    call.output.report(facts, f"{said} To stop it: {command_line(call, 'down')}")
    return 0


async def down(call: Call) -> int:
    was_up = await stop(call.settings.home)
    said = "Gavel is down. Unfinished goals go on at the next `gavel up` or `gavel resume`."
    call.output.report({"up": False, "was_up": was_up}, said if was_up else "Gavel was not up.")
    return 0

"""`gavel up` and `gavel down`."""

import asyncio
from urllib.parse import quote

from gavel.cli.ending import command_line
from gavel.cli.figures import counted
from gavel.cli.invocation import Invocation
from gavel.cluster.embedded.home import Home
from gavel.cluster.embedded.patience import waiting_for
from gavel.cluster.embedded.stack import stop
from gavel.protocols.project import Project


async def up(call: Invocation) -> int:
    settings = call.settings
    with waiting_for(lambda: "the plugins to load", call.output.note):
        catalog = await asyncio.to_thread(lambda: settings.catalog)
    async with call.home_session() as session:
        own = Project(folder=settings.project)
        waiting = [folder for folder in await session.goals.open_projects() if own.covers(folder)]
        async with session.agents.ready(pin=True):
            api = session.agents.stack.api
    assert api
    home = Home(settings.home)
    given = settings.environ.get("GAVEL_TOKEN", "").strip()
    link = f"{api.url}/#token={quote(given or home.token(), safe='')}"
    facts = {
        "up": True,
        "home": str(settings.home),
        "specialists": list(catalog.specialists),
        "models": list(settings.config.models) or ["local"],
        "url": api.url,
        "link": link,
        "token_file": None if given else str(home.token_file),
        "mcp": f"{api.url}/mcp",
        "metrics": api.metrics_url,
    }
    said = f"Gavel is up, with {', '.join(catalog.specialists)}."
    if waiting:
        said += f" It has taken up {counted(len(waiting), 'open goal')}."
    lines = (
        f"{said} To stop it: {command_line(call, 'down')}",
        f"Page:    {link}",
        f"API:     {api.url}/v1, with the token in {'GAVEL_TOKEN' if given else home.token_file}",
        f"MCP:     {api.url}/mcp, with the same token",
        f"Metrics: {api.metrics_url}",
    )
    call.output.report(facts, "\n".join(lines))
    return 0


async def down(call: Invocation) -> int:
    was_up = await stop(call.settings.home)
    said = "Gavel is down. Unfinished goals go on at the next `gavel up` or `gavel resume`."
    call.output.report({"up": False, "was_up": was_up}, said if was_up else "Gavel was not up.")
    return 0

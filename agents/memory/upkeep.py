"""An agent's watch for deletions, which may happen on another machine or while it is down."""

import asyncio

from gavel.agents.imports import import_in_thread
from gavel.agents.logs import log
from gavel.agents.runtime.agent import Agent
from gavel.agents.runtime.resources import Resources
from gavel.protocols import subjects
from gavel.protocols.errors import GavelError, UnavailableError

_LOOK_SECONDS = 5.0
_ERASED = subjects.erased(subjects.ANY)


async def keep_swept(agent: Agent) -> None:
    resources, seen = agent.resources, 0
    recalls = any(tool.name == "recall" for tool in agent.tools)
    while True:
        try:
            if (last := await resources.journal.last(_ERASED)) and last.seq != seen:
                await _sweep_this_machine(resources, str(last.seq))
                if recalls and resources.config.memory.index != "embedded":
                    await _prune_the_server(resources, seen)
                seen = last.seq
        except (GavelError, OSError) as error:
            log.warning("deleted text is still in an index", cause=str(error))
        await asyncio.sleep(_LOOK_SECONDS)


async def _sweep_this_machine(resources: Resources, erasure: str) -> None:
    index = resources.home / "index"
    swept = index / "swept"
    if index.exists() and not (swept.exists() and swept.read_text() == erasure):
        sweeping = await import_in_thread("gavel.agents.memory.sweeping")
        await sweeping.sweep(index, resources.journal)
        swept.write_text(erasure)


async def _prune_the_server(resources: Resources, after: int) -> None:
    memory = await resources.memory()
    for erased in await resources.journal.read(_ERASED, after=after):
        if failure := await memory.prune(subjects.last_token(erased.subject)):
            raise UnavailableError(failure)

"""The process in which the daemon has a project's config and code read again."""

import asyncio
import sys

from gavel.client.session import open_session
from gavel.cluster.embedded.control import ReadAgain
from gavel.cluster.nodes.child import answer_parent
from gavel.cluster.nodes.line import Done
from gavel.intake.settings import Settings


async def _reload(order: ReadAgain, _: object) -> Done:
    sys.path[:] = order.workers.surroundings.path
    launch = order.workers.launch
    named = None if launch.needs_trust else launch.config_file
    settings = Settings(named, order.home, launch.model, needs_trust=True)
    async with open_session(settings) as session, session.agents.ready(reloads_api=False):
        return Done()


if __name__ == "__main__":
    asyncio.run(answer_parent(ReadAgain, _reload))

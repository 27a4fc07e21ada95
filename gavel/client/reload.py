"""The process in which the daemon has a project's config and code read again.

If they do not load, it prints why and exits with 1.
"""

import asyncio
import json
import os
import sys

from gavel.client.session import open_session
from gavel.intake.settings import Settings
from gavel.protocols.errors import GavelError


async def _reload(settings: Settings) -> None:
    async with open_session(settings) as session, session.agents.ready(reloads_api=False):
        pass


def main(order: str) -> None:
    sys.path[:], config_file, home, model = json.loads(order)
    # What a plugin prints is no part of the answer.
    with os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace") as daemon:
        os.dup2(2, 1)
        try:
            asyncio.run(_reload(Settings(config_file, home, model, needs_trust=True)))
        except GavelError as error:
            print(error, end="", file=daemon, flush=True)
            os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])

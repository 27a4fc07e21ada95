"""The one way to run a command for a task."""

import asyncio
from collections.abc import Callable

from gavel.agents.sandbox.sandbox import Ran, Sandbox
from gavel.agents.workspace.task_files import Workspace


class Environment:
    def __init__(self, sandbox: Callable[[], Sandbox]) -> None:
        self._sandbox = sandbox

    async def run(self, command: str, workspace: Workspace) -> Ran:
        """Raises `UnavailableError` if there is no sandbox."""
        sandbox = await asyncio.to_thread(self._sandbox)
        return await sandbox.run(command, await workspace.folder())

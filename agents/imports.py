"""Importing a slow module without holding up the event loop, which has heartbeats to send."""

import asyncio
from importlib import import_module
from typing import Any


async def import_in_thread(module: str) -> Any:
    return await asyncio.to_thread(import_module, module)

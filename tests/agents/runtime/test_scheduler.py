import asyncio
import gc
from types import SimpleNamespace

import pytest

from gavel.agents.runtime.scheduler import Scheduler


async def test_a_routine_that_fails_as_its_award_is_revoked_leaves_no_stray_error():
    stray = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: stray.append(context))

    async def award():
        running = asyncio.current_task()

        async def routine():
            running.cancel()
            raise ValueError("too late")

        with pytest.raises(asyncio.CancelledError):
            await Scheduler(SimpleNamespace(resumed=(), recorded={})).run(routine())

    await asyncio.create_task(award())
    await asyncio.sleep(0)
    gc.collect()
    assert not stray

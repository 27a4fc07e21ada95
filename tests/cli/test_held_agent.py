"""A tool that holds Python's lock, so that no other thread of its agent runs."""

import asyncio
from pathlib import Path

import psutil

from gavel.cluster.nats.connection import connect
from gavel.cluster.nats.outbox import each_message
from gavel.protocols import limits, subjects
from gavel.protocols.messages import TO_COORDINATOR
from support import holding
from support.cli import Gavel, finished
from support.endpoint import Endpoint
from support.solo import BUILT_IN
from support.stack import attached, survivors
from support.waiting import until


async def test_a_held_agent_keeps_its_tasks_unless_it_is_stopped(tmp_path):
    gavel, runs = Gavel(tmp_path), []
    held, stopped = tmp_path / "held", tmp_path / "stopped"

    async def holder_in(folder):
        goal = gavel.write(f"{folder.name}.yaml", holding.goal_in(folder))
        runs.append(gavel.start("run", goal, "--json"))
        return psutil.Process((await until(lambda: holding.pids_in(folder, "hold")))[0])

    with Endpoint(holding.model) as endpoint:
        gavel.write("lab.py", holding.PLUGIN)
        gavel.write(
            "gavel.toml",
            f"plugins = ['lab.py']\nmodels.m = {{base_url = '{endpoint.url}', model = 'fake'}}\n"
            + "".join(f"specialists.{name}.replicas = 0\n" for name in BUILT_IN),
        )
        try:
            agent, heard = await holder_in(held), []
            async with (
                attached(gavel.home, project="..") as stack,
                connect(stack.access, "test") as link,
            ):
                hear = each_message(TO_COORDINATOR, lambda message: heard.append(message.kind))
                await link.bus.subscribe(subjects.COORDINATOR, hear)
                # The coordinator's clock goes past a lease, and past the neighbour's timeout.
                await until(lambda: heard.count("pulse") > limits.LEASE_SECONDS + 3)
                (held / "go").touch()
                result = (await asyncio.to_thread(finished, runs[0])).json
                assert [task["answer"] for task in result["tasks"]] == ["Held.", "Waited."]
                assert holding.pids_in(held, "hold") == holding.pids_in(held, "wait") == [agent.pid]

                agent = await holder_in(stopped)
                helpers = agent.children()
                agent.suspend()
                log = gavel.home / "logs" / "coordinator-0.log"
                await until(lambda: "task handed over" in log.read_text())
                agent.kill()
                (stopped / "go").touch()
                await until(lambda: not survivors(helpers))
        finally:
            for folder in filter(Path.exists, (held, stopped)):
                (folder / "go").touch()
            await asyncio.to_thread(gavel, "down")
            for run in runs:
                run.kill()
                run.communicate()

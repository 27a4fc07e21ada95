"""A stack that stands still, as on a closed laptop. Its Python clocks leap, so nothing waits."""

import asyncio
import queue

from support.cli import Gavel, finished
from support.endpoint import Endpoint
from support.solo import BUILT_IN
from support.stack import attached, everything
from support.waiting import blocking_until

LEAPING_CLOCK = """
import os, time
steady, leaps = time.monotonic, os.environ["LEAPS"]
time.monotonic = lambda: steady() + 300 * os.stat(leaps).st_size
"""


async def processes(home):
    async with attached(home, project="..") as stack:
        return await everything(stack)


def test_a_run_outlasts_a_freeze_and_says_how_to_resume_if_the_stack_goes(tmp_path):
    asked, replies = queue.Queue(), queue.Queue()
    leaps, log = tmp_path / "leaps", tmp_path / "log"
    gavel = Gavel(tmp_path, PYTHONPATH=str(tmp_path / "clock"), LEAPS=str(leaps))
    gavel.write("clock/sitecustomize.py", LEAPING_CLOCK)
    leaps.touch()

    def model(request):
        asked.put(request)
        return replies.get(timeout=120)

    def leap():
        # Appended, since a file that is written anew would take the clock back for a moment.
        with leaps.open("a") as file:
            file.write(".")

    with Endpoint(model) as endpoint, log.open("w") as stderr:
        gavel.write(
            "gavel.toml",
            f"models.fake = {{base_url = '{endpoint.url}', model = 'fake'}}\n[specialists]\n"
            + "".join(f"{name}.replicas = 0\n" for name in BUILT_IN)
            + "clerk = {skills = ['desk'], instructions = 'Answer.'}",
        )
        tasks = [
            {"id": "a", "skill": "desk", "do": "First."},
            {"id": "b", "skill": "desk", "do": "Second.", "needs": ["a"]},
        ]
        goal = gavel.write("goal.yaml", {"goal": "Two", "strategy": "solo", "tasks": tasks})
        run, frozen = gavel.start("run", goal, "--json", stderr=stderr), []
        try:
            asked.get(timeout=120)
            blocking_until(lambda: "a: won by" in log.read_text(), 60)
            for process in (frozen := asyncio.run(processes(gavel.home))):
                process.suspend()
            blocking_until(lambda: leap() or run.poll() or "Waiting" in log.read_text(), 60)
            assert run.poll() is None, log.read_text()
            while frozen:
                frozen.pop().resume()
            replies.put("One.")
            blocking_until(lambda: "b: won by" in log.read_text(), 60)
        finally:
            for process in frozen:
                process.resume()
            gavel("down")
            replies.put("Too late.")
            ran = finished(run)
    assert log.read_text().count("a: won by") == 1
    assert ran.code == 1
    assert log.read_text().endswith(f"To go on: gavel resume {ran.json['id']}\n")

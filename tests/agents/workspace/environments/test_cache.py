import asyncio
import subprocess
import sys

import pytest

from gavel.agents.workspace.environments.cache import BuildError, Cache

KILLED = """
import asyncio, os, pathlib, sys
from gavel.agents.workspace.environments.cache import Cache
async def build(tree):
    (tree / "half").mkdir(parents=True)
    print(flush=True)
    sys.stdin.read()
asyncio.run(Cache(pathlib.Path(sys.argv[1]), 1, "g", "a").get("key", build, print))
"""


class Builds:
    def __init__(self, root):
        self.root, self.count, self.fails = root, 0, False

    async def build(self, tree):
        self.count += 1
        tree.mkdir()
        await asyncio.sleep(0.01)
        if self.fails:
            raise BuildError("No.")
        (tree / "whole").write_bytes(b"x" * 400_000)

    async def get(self, key="key", goal="g", task="a", waiting=lambda: None):
        with Cache(self.root, 1, goal, task) as cache:
            return await cache.get(key, self.build, waiting)


@pytest.fixture
def builds(tmp_path):
    return Builds(tmp_path)


async def test_others_wait_for_a_build_and_one_begins_again_if_it_is_killed(builds):
    command, waits = [sys.executable, "-c", KILLED, builds.root], asyncio.Event()
    with subprocess.Popen(command, stdin=-1, stdout=-1) as other:
        other.stdout.readline()
        asking = asyncio.gather(*(builds.get(waiting=waits.set) for _ in range(5)))
        await waits.wait()
        assert builds.count == 0
        other.kill()
    (tree,) = set(await asking)
    assert ([path.name for path in tree.iterdir()], builds.count) == (["whole"], 1)


async def test_a_goals_tasks_share_one_failure_until_it_is_resumed(builds):
    builds.fails = True
    for goal, task, count in (("g", "a", 1), ("g", "b", 1), ("h", "c", 2), ("g", "b", 3)):
        with pytest.raises(BuildError, match="No"):
            await builds.get(goal=goal, task=task)
        assert builds.count == count


async def test_the_least_recently_used_go_unless_they_are_in_use(builds):
    with Cache(builds.root, 1, "g", "a") as cache:
        trees = [await cache.get("held", builds.build, print)]
        trees += [await builds.get(key) for key in ("old", "new")]
        assert [tree.exists() for tree in trees] == [True, False, True]


async def test_a_cache_that_cannot_be_written_is_named(builds):
    (builds.root / "environments").touch()
    with pytest.raises(BuildError, match="GAVEL_CACHE"):
        await builds.get()

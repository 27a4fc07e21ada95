import asyncio
import os
import random

import pytest

from gavel.agents.workspace.folder import pool
from gavel.protocols.errors import UnavailableError
from support.folders import changed, shell

FILES = {".gitignore": "*.o\nbuild/\n", "a.c": "a", "lib/b.c": "b", "lib/deep/c.c": "c"}


def all_in(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and (path.read_bytes(), path.stat().st_mode)
        for path in folder.rglob("*")
    }


def count_fetches(goal):
    fetched, get = [], goal.store.get

    async def counted(goal, blob, name=""):
        fetched.append(name)
        return await get(goal, blob)

    goal.store.get = counted
    return fetched


async def test_ten_tasks_fetch_each_file_once_and_then_only_what_one_changed(goal):
    fetched, _ = count_fetches(goal), goal.give(FILES)
    tasks = [goal.task() for _ in range(10)]

    async def work(task, number):
        async with task.lent():
            (await task.folder() / f"{number}.c").write_text("new")
        await task.collect()

    await asyncio.gather(*map(work, tasks, range(10)))
    assert sorted(fetched) == sorted(FILES)
    assert [changed(task) for task in tasks] == [[f"{number}.c"] for number in range(10)]
    await shell(tasks[0], "echo mine >a.c")
    assert await shell(tasks[1], "cat a.c; ls") == "a1.c\na.c\nlib\n"
    assert fetched[len(FILES) :] == ["a.c"]


async def test_a_task_leaves_nothing_to_another_and_gets_all_of_its_own_back(goal):
    first, second = goal.give(FILES), goal.task()
    given = all_in(await second.folder())
    await second.collect()
    await shell(
        first,
        "mkdir -p build/x empty; echo o >build/x/y; echo o >lib/b.o; echo A >a.c; rm -r lib/deep;"
        "ln lib/b.c build/hard; chmod 600 .gitignore; chmod 500 build lib; echo n >new",
    )
    own = all_in(path := await first.folder())
    await first.collect()

    assert all_in(await second.folder()) == given
    assert not path.exists()
    assert await first.folder() == path
    assert all_in(path) == own
    (path / "build/hard").write_text("through the hard link")
    assert await second.collect() == {}
    await second.close()
    await first.close()
    assert all_in(await goal.task().folder()) == given


async def test_an_output_is_older_than_its_source_only_once_that_has_changed(goal):
    first, second = goal.give(FILES), goal.task()
    stale = "find . -name '*.c' -newer all.o"
    await shell(first, "echo A >a.c; touch all.o")
    await shell(second, "echo B >lib/b.c; echo B >a.c")
    assert await shell(first, stale) == ""

    first.remove("a.c")
    await asyncio.sleep(0.02)
    await shell(second, "true")
    assert await shell(first, stale) == "./a.c\n"
    await shell(second, "true")
    assert await shell(first, stale) == "./a.c\n"


async def test_an_edit_that_keeps_size_and_time_is_seen(goal):
    task = goal.give(FILES)
    status = (path := await task.folder() / "a.c").stat()
    await asyncio.sleep(0.02)
    path.write_text("z")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert await task.touched() == ["a.c"]
    assert list(await task.collect()) == ["a.c"]


async def test_a_tree_that_is_held_for_long_keeps_nobody_waiting(goal, monkeypatch):
    monkeypatch.setattr(pool, "_SHORT_WAIT_SECONDS", 0.01)
    held = await goal.give(FILES).folder()
    assert all_in(await goal.task().folder()) == all_in(held) != {}


async def test_a_thread_that_outlives_its_call_cannot_write_to_another_task(goal):
    first, second = goal.give(FILES), goal.task()
    with (await first.folder() / "a.c").open("r+") as still_open:
        first.pin()
        await first.collect()
        await second.folder()
        still_open.write("late")
    assert await second.collect() == {}


async def test_a_search_reads_a_tree_that_is_in_use_but_not_its_holders_changes(goal):
    fetched, first, second = count_fetches(goal), goal.give(FILES), goal.task()
    await second.write("lib/b.c", b"mine")
    for _ in range(2):
        found = [pair async for batch in second.contents(list(FILES)) for pair in batch]
        assert {path: content.decode() for path, content in found} == FILES | {"lib/b.c": "mine"}
        (await first.folder() / "a.c").write_text("z")
    assert fetched[len(FILES) :] == ["lib/b.c", "a.c", "lib/b.c"]


async def test_trees_go_when_no_task_has_needed_them_for_a_while(goal, monkeypatch):
    monkeypatch.setattr(pool, "_IDLE_SECONDS", 0)
    await shell(task := goal.give(FILES), "true")
    await task.close()
    async with asyncio.timeout(10):
        while goal.pools or list(goal.root.iterdir()):
            await asyncio.sleep(0.01)


async def test_a_fetch_that_fails_leaves_no_half_of_a_tree(goal):
    task = goal.give(FILES)
    get = goal.store.get

    async def failing(*_):
        raise UnavailableError("No NATS.")

    goal.store.get = failing
    with pytest.raises(UnavailableError):
        await task.folder()
    goal.store.get = get
    assert await task.collect() == {}
    assert await shell(task, "cat lib/deep/c.c") == "c"
    assert changed(task) == []


@pytest.mark.parametrize("seed", range(3))
async def test_tasks_that_take_turns_at_random_each_see_only_their_own_files(goal, seed):
    chance, paths = (
        random.Random(seed),
        ["a.c", "lib", "lib/b.c", "lib/deep", "lib/deep/c.c", "n/x"],
    )
    tasks = [goal.give(FILES), goal.task(), goal.task()]
    expected = {task: dict(FILES) for task in tasks}
    for step in range(40):
        task, path, by_tool = chance.choice(tasks), chance.choice(paths), chance.random() < 0.5
        files = expected[task]
        rivals = [p for p in files if f"{p}/".startswith(f"{path}/") or path.startswith(f"{p}/")]
        for rival in rivals:
            del files[rival]
            task.delete(rival) if by_tool else await shell(task, f"rm {rival}")
        if chance.random() < 0.7:
            files[path] = str(step)
            making = f"rm -rf {path}; mkdir -p $(dirname {path}); printf {step} >{path}"
            await (task.write(path, b"%d" % step) if by_tool else shell(task, making))
        task = chance.choice(tasks)
        on_disk = {p: got[0].decode() for p, got in all_in(await task.folder()).items() if got}
        await task.collect()
        assert on_disk == {p: (await task.read(p)).decode() for p in task.files} == expected[task]


async def test_a_task_that_is_cancelled_at_any_moment_costs_another_nothing(goal):
    steady = goal.give(FILES)
    await shell(steady, "echo A >a.c; mkdir build; touch build/x lib/b.o")
    own = all_in(await steady.folder())
    for turns in range(40):
        await steady.collect()
        opening = asyncio.create_task((other := goal.task()).folder())
        await asyncio.sleep(turns / 10_000)
        opening.cancel()
        await asyncio.wait([opening])
        await other.close()
        assert all_in(await steady.folder()) == own
    assert changed(steady) == ["a.c"]

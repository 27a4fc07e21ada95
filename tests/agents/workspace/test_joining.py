"""Merging what parallel tasks changed in one file."""

from itertools import permutations

import pytest

from gavel.agents.workspace.joining import join
from gavel.protocols import files
from support.changes import TEXT, Store, described, edited
from support.repositories import Link, Runs


class Tasks(Store):
    def __init__(self, inputs=None, *, in_repository=True):
        super().__init__()
        self.inputs, self.in_repository = self.listing(inputs or {"f": TEXT}), in_repository

    async def join(self, *folders):
        return await join(
            self.inputs, folders, self.read, self.put, in_repository=self.in_repository
        )

    async def after(self, award, changes, *needs):
        versions, _ = await self.join(*needs)
        return files.revise(versions, self.listing(changes), award, self.inputs)

    def found(self, versions):
        blobs = (self.inputs | files.contents(versions)).items()
        return {path: (self.contents[blob.sha256], blob.mode) for path, blob in blobs if blob}

    async def merged(self, *folders):
        versions, conflicts = await self.join(*folders)
        assert conflicts == []
        return self.found(versions)


async def test_three_edits_a_rename_and_a_mode_merge_in_any_order():
    tasks = Tasks()
    changes = [{"f": edited(2)}, {"f": Runs(edited(15))}, {"f": None, "g": edited(28)}]
    folders = [await tasks.after(f"a{n}", each) for n, each in enumerate(changes)]
    first, *others = [await tasks.join(*order) for order in permutations(folders)]
    assert all(other == first for other in others)
    assert (tasks.found(first[0]), first[1]) == (described({"g": Runs(edited(2, 15, 28))}), [])
    assert files.deleted(first[0]) == ["f"]


async def test_a_diamond_starts_from_the_task_before_it():
    tasks = Tasks()
    top = await tasks.after("a1", {"f": edited(5), "new": TEXT})
    undone = await tasks.after("a2", {"f": TEXT, "new": edited(1)}, top)
    other = await tasks.after("a3", {"f": edited(5, 20), "new": edited(9)}, top)
    assert await tasks.merged(undone, other) == described({"f": edited(20), "new": edited(1, 9)})


async def test_tasks_that_follow_the_same_two_start_from_their_merge():
    tasks = Tasks()
    a, b, c, d = [await tasks.after(f"a{n}", {"f": edited(n)}) for n in (2, 8, 14, 20)]
    undoes_a = await tasks.after("a30", {"f": edited(8, 14)}, a, b, c)
    undoes_b = await tasks.after("a31", {"f": edited(2, 20)}, a, b, d)
    assert await tasks.merged(undoes_a, undoes_b) == described({"f": edited(14, 20)})


async def test_an_edit_follows_a_rename_that_an_earlier_join_met():
    tasks = Tasks()
    moved = await tasks.after("a1", {"f": None, "g": TEXT})
    first = await tasks.after("a2", {"f": edited(2)})
    joined = await tasks.after("a3", {"g": edited(2, 15)}, moved, first)
    second = await tasks.after("a4", {"f": edited(2, 28)}, first)
    assert await tasks.merged(joined, second) == described({"g": edited(2, 15, 28)})


async def test_new_line_ends_merge_with_an_edit():
    tasks = Tasks()
    one = await tasks.after("a1", {"f": TEXT.replace("\n", "\r\n")})
    other = await tasks.after("a2", {"f": edited(2)})
    assert await tasks.merged(one, other) == described({"f": edited(2).replace("\n", "\r\n")})


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"f": edited(2)}, {"f": edited(2, to="other")}),
        ({"f": b"\0a"}, {"f": b"\0b"}),
        ({"f": Link("x")}, {"f": edited(2)}),
        ({"f": None}, {"f": edited(2)}),
        ({"f": None}, {"f": None, "g": edited(2)}),
        ({"f": None, "g": edited(2)}, {"f": None, "h": edited(9)}),
        ({"f": None, "g": edited(2)}, {"f": edited(2, to="other")}),
        ({"f": None, "g": edited(2)}, {"f": edited(9), "g": "unrelated"}),
        ({"g": "one"}, {"g": "other"}),
        ({"f": None, "f/inner": "x"}, {"f": edited(2)}),
    ],
)
async def test_a_conflict_leaves_a_copy_and_stays_settled(one, other):
    tasks = Tasks()
    folders = [await tasks.after("a1", one), await tasks.after("a2", other)]
    versions, conflicts = await tasks.join(*folders)
    assert (versions, conflicts) == await tasks.join(*reversed(folders))
    (copy,) = filter(files.is_copy, tasks.found(versions))
    assert any(conflict.endswith(f" {copy}.") for conflict in conflicts)
    kept = set(tasks.found(versions).values())
    assert kept >= {*described(one).values(), *described(other).values()}
    settled = await tasks.after("a3", {copy: None}, *folders)
    assert await tasks.merged(settled, *folders) == tasks.found(settled)


async def test_plain_inputs_merge_too_and_without_git_keep_both(monkeypatch):
    tasks = Tasks(in_repository=False)
    folders = [await tasks.after(f"a{n}", {"f": edited(n)}) for n in (2, 20)]
    assert await tasks.merged(*folders) == described({"f": edited(2, 20)})
    monkeypatch.setenv("PATH", "")
    assert await tasks.join(*folders) == files.merge(folders)

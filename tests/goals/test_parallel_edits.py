"""Goals whose tasks change one file side by side."""

import asyncio
import json

from gavel import Specialist, Steps
from gavel.intake.submission import Submission, new_id
from gavel.protocols.files import is_copy
from gavel.views.files import files_of
from support.changes import TEXT, Maker, edited
from support.repositories import repository, write
from support.solo import solo


async def delivered(gavel, result):
    listed = await files_of(gavel.goals, await gavel.state(result.id))
    get = gavel.goals.files.get
    return {n: (await get(result.id, file.blob)).decode() for n, file in listed.delivered.items()}


def settle(folder):
    return {path.name: None for path in folder.iterdir() if is_copy(path.name)} | {"f": "both\n"}


async def test_final_tasks_are_merged_and_then_checked(stage, tmp_path):
    repo, maker = repository(tmp_path / "repo", {"f": TEXT}), Maker()
    tasks = [maker.task("a", {"f": edited(2)}), maker.task("b", {"f": edited(20)})]
    moves = maker.task("c", {"f": None, "g": TEXT})
    check = {"run": "grep -qx 'edit 2' g && grep -qx 'edit 20' g && test ! -e f"}
    async with stage(None, maker.specialist) as (gavel, _):
        result = await gavel.run(
            "Edit", repo=repo, strategy="solo", tasks=[*tasks, moves], checks=[check]
        )
        assert (result.status, result.deleted, result.warnings) == ("done", ["f"], [])
        assert await delivered(gavel, result) == {"g": edited(2, 20)}
        plain = await gavel.run("Edit", inputs=[repo / "f"], strategy="solo", tasks=tasks)
        assert (plain.status, plain.warnings) == ("done", [])
        assert await delivered(gavel, plain) == {"f": edited(2, 20)}


async def test_a_conflict_must_be_settled_by_a_task(stage, tmp_path):
    repo, maker = repository(tmp_path / "repo", {"f": TEXT}), Maker()
    rivals = [maker.task(id, {"f": edited(2, to=id)}) for id in "ab"]
    async with stage(None, maker.specialist) as (gavel, _):

        async def run(*last):
            fields = {"repo": repo, "strategy": "solo", "attempts": 1}
            return await gavel.run("Edit", tasks=[*rivals, *last], **fields)

        for result in (await run(), await run(maker.task("c", {}, "a", "b"))):
            assert result.status == "partial"
            assert "two tasks changed f" in result.reason
        result = await run(maker.task("c", settle, "a", "b"))
        assert (result.status, result.deleted, result.warnings) == ("done", [], [])
        assert await delivered(gavel, result) == {"f": "both\n"}


async def test_a_conflict_of_final_tasks_brings_a_new_plan(stage, tmp_path):
    repo, maker = repository(tmp_path / "repo", {"f": TEXT}), Maker()
    rivals = [maker.task(id, {"f": edited(2, to=id), id: id}) for id in "ab"]

    def planner(request):
        is_told = "a task that needs a and b" in request.text
        return json.dumps({"tasks": [maker.task("c", settle, "a")] if is_told else rivals})

    async with stage(planner, "planner", maker.specialist) as (gavel, _):
        result = await gavel.run("Edit", repo=repo, strategy="solo")
        assert (result.status, result.warnings) == ("done", []), result.reason
        assert await delivered(gavel, result) == {"f": "both\n", "a": "a", "b": "b"}


async def test_a_new_plan_keeps_the_changes_of_what_is_done(stage, tmp_path):
    repo, maker = repository(tmp_path / "repo", {"f": TEXT}), Maker()
    first = [maker.task("a", {"f": edited(2)}), maker.task("b", {"missing": None}, "a")]
    plans = iter((first, [maker.task("c", {"g": "new"})]))

    def planner(request):
        return json.dumps({"tasks": next(plans)})

    async with stage(planner, "planner", maker.specialist) as (gavel, _):
        result = await gavel.run("Edit", repo=repo, strategy="solo", attempts=1)
        assert result.status == "done", result.reason
        assert await delivered(gavel, result) == {"f": edited(2), "g": "new"}


async def test_a_fork_merges_with_the_tasks_that_it_keeps(stage, tmp_path):
    repo, maker = repository(tmp_path / "repo", {"f": TEXT}), Maker()
    tasks = [maker.task("a", {"f": edited(2)}), maker.task("b", {"f": edited(2, 10)}, "a")]
    tasks.append(maker.task("c", {"f": edited(2, 20)}, "a"))
    other = maker.task("c", {"f": edited(2, to="again", text=edited(28))})["do"]
    async with stage(None, maker.specialist) as (gavel, _):
        first = await gavel.run("Edit", repo=repo, strategy="solo", tasks=tasks)
        fork = Submission(gavel.goals, new_id(), "local")
        await fork.send(await fork.fork(await gavel.state(first.id), "c", do=other, model=None), {})
        result = await gavel.result(fork.id)
        assert (result.status, result.warnings) == ("done", []), result.reason
        assert await delivered(gavel, result) == {"f": edited(2, to="again", text=edited(10, 28))}


async def test_delegated_jobs_are_merged(stage, tmp_path):
    write(tmp_path, {"f": TEXT})
    maker = Maker()
    jobs = [maker.task("", {"f": edited(line)})["do"] for line in (2, 15, 28)]

    async def routine(steps: Steps) -> str:
        await asyncio.gather(*(steps.delegate("make", job) for job in jobs))
        return "Done."

    boss = Specialist(
        name="boss", skills=["work"], instructions="", routine=routine, delegates=["make"]
    )
    async with stage(None, boss, maker.specialist) as (gavel, _):
        result = await gavel.run("Edit", inputs=[tmp_path / "f"], **solo())
        assert await delivered(gavel, result) == {"f": edited(2, 15, 28)}

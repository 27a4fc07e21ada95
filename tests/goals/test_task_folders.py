"""What a model is told of its folder, and what is left of that on disk."""

import asyncio

from gavel import ToolContext, tool
from gavel.agents.tools.files import read_file
from gavel.agents.tools.writing import write_file
from gavel.protocols import limits
from support.endpoint import calls, error, in_turn
from support.repositories import in_repository, repository, write
from support.solo import solo, worker


@tool(effect="idempotent")
def touch(context: ToolContext, paths: list[str]) -> str:
    """Make empty files."""
    for path in paths:
        (context.folder / path).parent.mkdir(exist_ok=True)
        (context.folder / path).write_text(path)
    return "Made."


def touching(*paths):
    return calls(("touch", {"paths": paths}))


async def test_a_model_is_told_once_of_the_ignored_files_that_a_wait_has_lost(stage, tmp_path):
    repo, busy = repository(tmp_path / "repo", {".gitignore": "build/\n"}), error(503, "Busy")
    busy.headers["retry-after-ms"] = "1"
    first = touching("build/a.o", "build/report.txt", "__pycache__/a.pyc")
    handler = in_turn(first, busy, touching("b.c"), busy, "Done.")
    async with stage(handler, worker(touch)) as (gavel, endpoint):
        checks = [{"file": "./build/report.txt"}]
        result = await gavel.run("Build.", **in_repository(repo, "work", checks=checks))
        async with asyncio.timeout(10):
            while list(tmp_path.glob("**/work/goal-*")):
                await asyncio.sleep(0.02)

    assert (result.status, sorted(result.files)) == ("done", ["b.c", "build/report.txt"])
    told = [request.text.count("are gone, such as: build/a.o.") for request in endpoint.requests]
    assert told == [0, 0, 1, 1, 1]
    assert endpoint.requests[-1].messages == endpoint.requests[-2].messages


async def test_a_model_can_mend_a_folder_with_too_many_files(stage, tmp_path, monkeypatch):
    repo = repository(tmp_path / "repo", {"a.c": ""})
    monkeypatch.setattr(limits, "MAX_REPOSITORY_FILES", 5)
    build = touching("b.c", *(f"out/{number}" for number in range(9)))
    mend = calls(("write_file", {"path": ".gitignore", "content": "out/\n"}))
    async with stage(in_turn(build, mend, "Done."), worker(touch, write_file)) as (gavel, endpoint):
        result = await gavel.run("Build.", **in_repository(repo, "work"))

    assert "over the limit of 5 files" in endpoint.requests[1].tool_results[0]
    assert (result.status, sorted(result.files)) == ("done", [".gitignore", "b.c"])
    assert not result.warnings


async def test_among_plain_inputs_an_ignored_file_is_kept_if_the_goal_names_it(stage, tmp_path):
    write(tmp_path / "in", {".gitignore": "*.txt\n", "a.c": ""})
    reads = calls(("read_file", {"path": "log.txt"}))
    model = in_turn(touching("sums.txt", "log.txt"), reads, "I saved log.txt.")
    async with stage(model, worker(touch, read_file)) as (gavel, endpoint):
        fields = solo(inputs=[str(tmp_path / "in")], attempts=1)
        result = await gavel.run("Put the sums in sums.txt.", **fields)

    assert "log.txt is ignored" in endpoint.requests[2].tool_results[1]
    assert "log.txt was saved, but it is ignored" in result.reason
    assert result.files == ["sums.txt"]

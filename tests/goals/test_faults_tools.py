"""Whole goals whose tools and files are awkward."""

import re
import threading
import time

from gavel import ToolContext, tool
from gavel.coordinator.deliverable import deliverable
from support.documents import pdf
from support.endpoint import calls, in_turn
from support.solo import solo, worker


async def test_huge_tool_result(stage):
    filler = "İstanbul reports nothing.\n"
    whole = filler * 76_000 + "The code is HERON-7.\n" + filler * 2000

    @tool(effect="read")
    def dump() -> str:
        return whole

    def handler(request):
        match request.tool_results:
            case []:
                return calls(("dump", {}))
            case [_]:
                return calls(("read_more", {"result": "r1", "find": "the CODE"}))
            case [_, found]:
                offset = int(re.match(r"At (\d+)", found)[1])
                return calls(("read_more", {"result": "r1", "offset": offset}))
        return request.tool_results[-1].splitlines()[1]

    async with stage(handler, worker(dump)) as (gavel, endpoint):
        result = await gavel.run("Find the code", **solo())
        (log,) = (await gavel.goals.step_logs(result.id)).values()

    (shown,) = endpoint.requests[1].tool_results
    assert result.answer == "The code is HERON-7."
    assert "left out" in shown
    assert "HERON" not in shown
    assert max(request.size for request in endpoint.requests) < 50_000
    assert next(entry for entry in log if entry.kind == "tool_ended").result.text == whole


async def test_lost_edit(stage, tmp_path):
    (tmp_path / "list.txt").write_text("start\n")
    both = threading.Barrier(2)

    @tool(effect="idempotent")
    def add(line: str, context: ToolContext) -> str:
        both.wait(20)
        path = context.folder / "list.txt"
        path.write_text(path.read_text() + line)
        return "Added."

    def handler(request):
        word = re.search(r"Your task: (\w+)", request.text)[1]
        if request.tool_results or word == "join":
            return "Done."
        return calls(("add", {"line": word}), ("post_note", {"topic": "colour", "text": word}))

    tasks = [{"id": word, "skill": "work", "do": word} for word in ("red", "blue")]
    tasks.append({"id": "join", "skill": "work", "do": "join", "needs": ["red", "blue"]})
    async with stage(handler, worker(add), specialists={"worker": {"replicas": 2}}) as (gavel, _):
        result = await gavel.run("Add", **solo(tasks=tasks, inputs=[tmp_path / "list.txt"]))
        files = deliverable(await gavel.state(result.id)).files
        contents = {await gavel.link.files.get(result.id, blob) for blob in files.values()}

    assert contents == {b"start\nred", b"start\nblue"}
    assert any("Conflict" in warning and "list.txt" in warning for warning in result.warnings)


async def test_slow_taken_for_dead(stage, quick_leases):
    runs = []

    @tool(effect="read")
    def grind() -> str:
        runs.append(1)
        time.sleep(3 * quick_leases)
        return "Ground."

    async with stage(in_turn(calls(("grind", {})), "Done."), worker(grind)) as (gavel, _):
        result = await gavel.run("Grind", **solo())
        awards = await gavel.events(result.id, "awarded")

    assert (result.status, len(runs), len(awards)) == ("done", 1, 1)


async def test_ordinary_file(stage, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    files = {
        "old menu.txt": "The crème brûlée costs 7 €.\r\nIt is served cold.".encode("cp1252"),
        "Übersicht.txt": "The café opens at noon in Málaga.".encode("utf-16"),
        "prices.csv": "dish;price\r\nsoufflé;9,50\r\ntarte;6,25\r\n".encode("utf-8-sig"),
        "photo.bin": bytes(range(256)) * 8,
        "scan.pdf": pdf(""),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)

    async with stage(in_turn("The documents do not say."), "researcher") as (gavel, endpoint):
        result = await gavel.run("Who owns the café?", **solo("research", inputs=[folder]))

    prompt = endpoint.requests[0].text
    for words in ("crème brûlée costs 7 €", "noon in Málaga", "soufflé", "9,50", "Übersicht.txt"):
        assert words in prompt
    assert not {"\r", "\ufeff", "\ufffd", "\0"} & set(prompt)
    left_out = [*result.documents.unreadable, *result.documents.skipped]
    assert sorted(path.rpartition("/")[2] for path in left_out) == ["photo.bin", "scan.pdf"]
    assert result.status == "done"

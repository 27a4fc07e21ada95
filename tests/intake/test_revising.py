"""What is given with `from_goal` wins over what the earlier goal had."""

import json

import pytest

import gavel
from support.api import ENVIRON, TOKENS, serving
from support.endpoint import calls
from support.saving import job, modes, put, tree, working_in


@pytest.fixture
async def user(link, tmp_path, endpoint, monkeypatch):
    async with working_in(tmp_path, link, endpoint, monkeypatch) as user:
        yield user


async def answer(goal):
    return (await goal.result()).answer


async def test_an_edited_file_wins_wherever_it_is_given_from(user):
    put({"p/report.md": "input", "p/docs/report.md": "input", "p/docs/data.csv": "input"})
    put({"extra.md": "extra"})
    names = ["report.md", "docs/report.md", "docs/data.csv", "deep/new.md"]
    first = await user.run({name: "old" for name in names if name.endswith("md")}, inputs=["p"])
    out = await first.save()
    put({out / name: "out" for name in names if name.endswith("md")})
    put({f"p/{name}": "p" for name in names[:3]} | {"downloads/new.md": "download"})

    for inputs, expected in [
        ([], "old | old | input | old"),
        ([out / "report.md"], "out | old | input | old"),
        ([out / "docs/report.md"], "old | out | input | old"),
        ([out], "out | out | input | out"),
        ([out, "extra.md"], "out | out | input | out"),
        (["p"], "p | p | p | old"),
        (["p/docs"], "old | p | p | old"),
        (["p/docs/data.csv", out / "report.md"], "out | old | p | old"),
        (["downloads/new.md"], "old | old | input | download"),
    ]:
        revision = await user.run(reads=names, inputs=inputs, parent=first.id)
        assert await answer(revision) == expected, inputs
        delivered = tree(await revision.save())
        assert delivered.items() < dict(zip(names, expected.split(" | "), strict=True)).items()
        assert len(delivered) == 3
    assert "deep/new.md" in (await revision.result()).warnings[0]

    later = [await revision.fork("a"), await user.run(reads=names, parent=revision.id)]
    assert [await answer(goal) for goal in later] == [expected] * 2


async def test_one_of_several_folders_is_given_again(user):
    put({"2025/a.md": "last year", "2026/a.md": "this year"})
    first = await user.run(inputs=["2025", "2026"])
    put({"2026/a.md": "corrected", "2026/b.md": "added"})
    reads = ["2025/a.md", "2026/a.md", "2026/b.md"]
    revision = await user.run(reads=reads, inputs=["2026"], parent=first.id)
    assert await answer(revision) == "last year | corrected | added"


async def test_inputs_of_one_name_stay_apart(user):
    put({"a/x.md": "a", "b/x.md": "b"})
    first = await user.run({"x.md": "old"}, reads=["a/x.md", "b/x.md"], inputs=["a/x.md", "b/x.md"])
    assert await answer(first) == "a | b"

    first = await user.run({"x.md": "old"})
    both = await user.run(reads=["x.md", "b/x.md"], inputs=["a/x.md", "b/x.md"], parent=first.id)
    assert await answer(both) == "a | b"

    put({"x.md": "c"})
    with pytest.raises(gavel.InputError, match=r"Two inputs would be x\.md"):
        await user.run(inputs=["a/x.md", "x.md"], parent=first.id)


async def test_an_upload_wins_and_stays_as_private_as_its_forerunner(user):
    put({"a.md": "input"}, 0o600)
    first = await user.run({"a.md": "old", "b": "a file", "c/d": "in a folder"}, inputs=["a.md"])
    uploads = {"a.md": "edited", "b/e": "now a folder", "c": "now a file"}
    fields = {"goal": "Work.", "from": first.id, **job(reads=uploads)}
    files = [("files", upload) for upload in uploads.items()]
    sent = await user.web.ann.post("/goals", data={"goal": json.dumps(fields)}, files=files)
    revision = user.client.goal(sent.json()["id"])

    assert await answer(revision) == " | ".join(uploads.values())
    assert modes(await revision.save()) == {"a.md": 0o600}


@pytest.mark.parametrize("guided", [False, True])
async def test_the_writer_is_shown_the_edited_text_and_not_the_old(
    link, tmp_path, endpoint, monkeypatch, guided
):
    models = {"fake": {"guided": guided}}
    old, edited = "# Lease\n\nThe door is red.", "# Lease\n\nThe door is green."
    task = {"id": "a", "skill": "write", "do": "Write about the door in report.md."}
    async with working_in(tmp_path, link, endpoint, monkeypatch, models=models) as user:

        async def write(text, **fields):
            saving = calls(("write_file", {"path": "report.md", "content": f"{text}\n"}))
            endpoint.handler = lambda r: saving if r.tools and not r.tool_results else text
            endpoint.requests.clear()
            goal = await user.client.submit("Write.", strategy="solo", tasks=[task], **fields)
            assert (await goal.result()).status == "done"
            await goal.save("out")
            return goal

        first = await write(old)
        put({"out/report.md": edited})
        await write(f"{edited} It is new.", from_goal=first.id, inputs=["out/report.md"])

    assert "door is green" in endpoint.requests[-1].text
    assert not any("door is red" in request.text for request in endpoint.requests)
    assert tree("out") == {"report.md": f"{edited} It is new.\n"}


async def test_a_passage_that_the_user_changed_can_no_longer_be_cited(stage, tmp_path):
    lease, task = tmp_path / "lease.txt", {"id": "a", "skill": "write", "do": "State the rent."}
    lease.write_text("The rent is 410 euros.")
    async with (
        stage(lambda request: "The rent is 410 euros [1].", "writer") as (market, endpoint),
        serving(market.link, market.config, ENVIRON, host="127.0.0.1", port=0) as url,
        gavel.connect(url, token=TOKENS["admin"]) as client,
    ):
        fields = {"inputs": [lease], "strategy": "solo", "attempts": 1, "tasks": [task]}
        first = await client.submit("Answer.", **fields)
        assert (await first.result()).status == "done"
        lease.write_text("The rent is 565 euros.")
        revision = await client.submit("Answer.", from_goal=first.id, **fields)

        assert (await revision.result()).status != "done"
        shown = endpoint.requests[-1].text
        assert ("The rent is 565 euros." in shown, "410" in shown) == (True, False)


async def test_a_fork_and_a_revision_keep_the_source_weights(user):
    first = await user.client.submit("Work.", source_weights={"audited/*": 3}, **job())
    await first.result()
    for goal in (await first.fork("a"), await user.run(parent=first.id)):
        state, _ = await user.web.market.goals.load(goal.id)
        assert state.spec.source_weights == {"audited/*": 3}

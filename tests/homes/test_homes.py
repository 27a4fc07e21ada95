"""Every released version's home opens in this one. write.py keeps a version's."""

import json
import tarfile
from importlib.metadata import version
from pathlib import Path

import pytest

import gavel
from support.endpoint import Endpoint
from support.kept_home import FACT, model, said_of, surroundings

HOMES = sorted(Path(__file__).parent.glob("*.tar.gz"))
# The goals that go on need only the clerk.
OTHERS_OFF = "".join(
    f"[specialists.{n}]\nreplicas = 0\n" for n in ("planner", "researcher", "critic")
)


def known_then(now, then):
    """`now` without the fields that were added since, and with `then`'s wording of reasons."""
    if isinstance(now, dict) and isinstance(then, dict):
        kept = {name: known_then(now[name], then[name]) for name in then if name in now}
        return kept | ({"reason": then["reason"]} if kept.get("reason") else {})
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(known_then, now, then))
    return now


def test_this_version_has_a_kept_home():
    assert f"{version('gavel-agents')}.tar.gz" in [home.name for home in HOMES]


@pytest.mark.parametrize("archive", HOMES, ids=lambda path: path.name)
async def test_a_kept_home_reads_as_it_did_and_its_goals_go_on(archive, tmp_path):
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path)
    said = json.loads((tmp_path / "said.json").read_text())
    ids = {name: result["id"] for name, result in said["results"].items()}
    with Endpoint(model) as endpoint, surroundings(tmp_path, endpoint) as command:
        command.write("gavel.toml", (tmp_path / "gavel.toml").read_text() + OTHERS_OFF)
        async with gavel.connect() as client:
            now = await said_of(command, client, ids)
            trace = await client.goal(ids["done"]).trace()
            saved = await client.goal(ids["done"]).save(tmp_path / "out")
            unfinished = [client.goal(ids[name]) for name in ("paused", "asking", "queued")]
            assert [question.goal for question in await client.questions()] == [ids["asking"]]
            await unfinished[0].resume()
            await unfinished[1].approve()
            resumed = [await goal.result() for goal in unfinished]

    assert known_then(now, said) == said
    assert (saved / "note.md").read_text() == FACT
    assert [source["source"] for source in now["results"]["done"]["sources"]] == ["lease.txt"]
    assert {finding["source"] for finding in now["findings"]} == {"lease.txt"}
    assert "clerk" in [bidder["specialist"] for bidder in now["bidders"] if bidder["attempts"]]
    awards = [a for task in trace["tasks"] for tried in task["attempts"] for a in tried["awards"]]
    assert {a["specialist"] for a in awards} == {"planner", "researcher", "clerk", "critic"}
    assert all(award["bids"] and award["steps"] for award in awards)

    assert [(result.status, result.answer, result.files) for result in resumed] == [
        ("done", "Filed.", ["note.md"]),
        ("done", "Filed. Sent to the landlord.", ["note.md"]),
        ("done", "Filed.", ["note.md"]),
    ]
    # No recorded call is made again: only the queued goal starts from its first step.
    assert sorted(len(request.tool_results) for request in endpoint.requests) == [0, 1, 1, 2]

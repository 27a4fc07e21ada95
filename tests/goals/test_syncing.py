"""A power cut keeps only what was synced, so these tests look at the store as it then was."""

import os
from pathlib import Path

import pytest

from gavel import tool
from gavel.protocols.commands import Cancel
from support.endpoint import calls, in_turn
from support.solo import solo, worker


@pytest.fixture
def synced(monkeypatch):
    """Gives the contents of the store's files, each as of its last sync."""
    files, fsync = {}, os.fsync

    def watched(descriptor):
        if (path := Path(f"/proc/self/fd/{descriptor}").resolve()).suffix == ".blk":
            files[path] = Path(f"/proc/self/fd/{descriptor}").read_bytes()
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watched)
    return lambda stream: b"".join(body for path, body in files.items() if stream in path.parts)


async def test_a_goal_its_files_and_a_command_are_synced_when_accepted(stage, synced, tmp_path):
    (tmp_path / "hours.txt").write_text("Seventeen hours in March")
    async with stage(in_turn()) as (gavel, _):
        await gavel.stop(*gavel.nodes)
        id = await gavel.submit("Bill the tannery", inputs=[str(tmp_path / "hours.txt")])
        assert b"Bill the tannery" in synced("GAVEL_INBOX")
        assert b"Seventeen hours in March" in synced("GAVEL_FILES")
        await gavel.goals.command(id, Cancel())
        assert b"cancel" in synced("GAVEL_INBOX").rpartition(b"Bill the tannery")[2]


async def test_the_start_of_a_once_call_is_synced_before_it_runs(stage, synced):
    @tool(effect="once")
    def pay(to: str) -> str:
        """Pay."""
        return f"on disk: {b'tool_began' in synced('GAVEL_STEPS').rpartition(b'the cooper')[0]}"

    script = in_turn(calls(("pay", {"to": "the cooper"})), "Paid.")
    async with stage(script, worker(pay)) as (gavel, endpoint):
        await gavel.run("Pay", **solo())
    assert endpoint.requests[-1].tool_results == ["on disk: True"]

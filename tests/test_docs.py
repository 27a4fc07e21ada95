"""The examples in docs/specialists.md are saved as the files that they name, and run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from gavel.intake.settings import Settings
from gavel.protocols.commands import Answer
from support.endpoint import Endpoint, calls, in_turn
from support.market import market
from support.solo import solo

PAGE = Path(__file__).parents[1] / "docs/specialists.md"


@pytest.fixture
def folder(tmp_path):
    for block in re.findall(r"(?ms)^```\w+\n(.*?)^```", PAGE.read_text()):
        (tmp_path / re.match(r"# (\S+)\n", block)[1]).write_text(block)
    return tmp_path


def test_its_tests_pass(folder):
    ran = subprocess.run([sys.executable, "-m", "pytest"], cwd=folder, capture_output=True)

    assert b"4 passed" in ran.stdout, ran.stdout.decode()


async def test_its_config_brings_the_specialists_to_the_market(link, folder, monkeypatch):
    monkeypatch.setenv("PANTRY_URL", "s3cret")
    config = Settings(folder / "gavel.toml").written.model_dump(include={"plugins", "specialists"})
    send = calls(("send_invoice", {"customer": "acme", "euros": 40}))
    with Endpoint(in_turn("Bonjour.", send, "Sent.", "Thanks!")) as endpoint:
        async with market(link, folder, endpoint, **config) as gavel:
            translated = await gavel.run("Translate", **solo("translate"))
            paused = await gavel.run("Invoice", **solo("order"))
            answer = Answer(question=paused.questions[0].id, approved=True)
            await gavel.goals.command(paused.id, answer)
            invoiced = await gavel.result(paused.id)

    assert (translated.answer, invoiced.answer) == ("Bonjour.", "Thanks!")
    assert endpoint.requests[0].tools[:2] == ["read_file", "write_file"]
    assert endpoint.requests[-2].tool_results == ["INV-ACME-1"]
    assert "mention this: Sent." in endpoint.requests[-1].text


def test_the_architecture_lists_every_folder_of_the_source():
    root = PAGE.parents[1]
    layout = (root / "docs/architecture.md").read_text().split("## Layout")[1].split("```")[1]
    tops = re.findall(r"^(\w+)/", layout, re.MULTILINE)
    files = (path for top in tops for path in (root / top).rglob("*") if path.is_file())
    folders = {path.parent.name for path in files if path.suffix != ".pyc"}
    assert set(re.findall(r"(\w+)/", layout)) == folders

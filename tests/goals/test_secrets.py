"""Secrets that nobody declared stay out of prompts and records, and hiding spoils no work."""

import sys
from contextlib import asynccontextmanager

import docx
import pytest

from gavel import GavelError, tool
from gavel.agents.tools.code import run_python
from gavel.agents.tools.files import read_file
from gavel.agents.tools.writing import edit_file, write_file
from gavel.protocols import subjects
from gavel.testing import Call, run_attempt
from support.endpoint import calls, in_turn
from support.keys import GITHUB, TOKENS
from support.solo import solo, worker

UNDECLARED = {"CRM_TOKEN": "crm-live-0042-opal"}
SECRETS = [*UNDECLARED.values(), GITHUB]
STOCK_URL = "postgresql://postgres:postgres@localhost:5432/app"
COMPOSE = "image: postgres:16\nPOSTGRES_USER: postgres\nPOSTGRES_PASSWORD: postgres\n"


async def test_undeclared_secrets_reach_no_prompt_or_record(stage):
    @tool(effect="read")
    def look_up(fail: bool) -> list[str]:
        if fail:
            raise OSError(f"401 for {SECRETS}")
        return SECRETS

    def check(answer):
        raise OSError(f"403 for {SECRETS}")

    def handler(request):
        both = calls(("look_up", {"fail": True}), ("look_up", {"fail": False}))
        return "Done." if request.tool_results else both

    async with stage(handler, worker(look_up, checks=[check]), environ=UNDECLARED) as staged:
        gavel, endpoint = staged
        result = await gavel.run("Look it up", **solo(attempts=2))
        stored = await gavel.link.journal.read(subjects.steps(result.id, subjects.ANY))

    for place in (stored, [request.body for request in endpoint.requests], result):
        assert "403 for ['[redacted]', '[redacted]']" in repr(place).replace("\\'", "'")
        assert not any(secret in repr(place) for secret in SECRETS)


async def test_what_fails_to_start_is_named_without_undeclared_secrets(stage):
    @asynccontextmanager
    async def connect():
        raise OSError(f"refused {' '.join(SECRETS)}")
        yield

    server = {"command": sys.executable, "args": ["-c", f"exit('refused {' '.join(SECRETS)}')"]}
    with_mcp = {"mcp": {"crm": server}, "specialists": {"worker": {"mcp": ["crm"]}}}
    for specialist, config in ((worker(setup=connect), {}), (worker(), with_mcp)):
        with pytest.raises(GavelError, match=r"refused \[redacted\] \[redacted\]"):
            async with stage(None, specialist, environ=UNDECLARED, **config):
                pass


@pytest.mark.parametrize("secret", [STOCK_URL, "postgres"])
async def test_a_stock_password_spoils_nothing_that_a_model_writes(stage, secret):
    content = f"{COMPOSE}sample: {GITHUB}\n"
    replies = in_turn(calls(("write_file", {"path": "c.yaml", "content": content})), "postgres:16")
    specialist = worker(write_file, secrets=["DB"])
    async with stage(replies, specialist, environ={"DB": secret}) as (gavel, endpoint):
        id = await gavel.submit("Set up postgres", **solo())
        result = await gavel.result(id)
        (delivered,) = await gavel.events(id, "closed")
        blob = delivered.tally.outcome.product.files["c.yaml"]
        assert await gavel.link.files.get(id, blob) == content.encode()

    assert result.answer == "postgres:16"
    assert "[redacted]" not in repr([request.body for request in endpoint.requests])


@pytest.mark.parametrize("secret", [STOCK_URL, "postgresql://ann:Tr0ub4dor@db/app"])
@pytest.mark.parametrize("whole", [True, False])
def test_a_file_that_is_read_and_written_back_keeps_its_secret(monkeypatch, secret, whole):
    monkeypatch.setenv("DB", secret)
    shown = f"{COMPOSE}url: [redacted]\n"
    change = (
        Call("write_file", path="c.yaml", content=shown.replace("url", "link"))
        if whole
        else Call("edit_file", path="c.yaml", old="url: [redacted]", new="link: [redacted]")
    )
    attempt = run_attempt(
        worker(read_file, write_file, edit_file, secrets=["DB"]),
        "Rename url to link.",
        replies=[Call("read_file", path="c.yaml"), change, "Renamed."],
        files={"c.yaml": f"{COMPOSE}url: {secret}\n"},
    )
    assert attempt.calls[0].result.strip() == shown.strip()
    assert attempt.files["c.yaml"].decode() == f"{COMPOSE}link: {secret}\n"


def test_a_key_that_comes_to_light_in_a_document_or_a_program_is_hidden(tmp_path):
    document = docx.Document()
    document.add_paragraph(f"Sign in with {TOKENS[3]} today.")
    document.save(tmp_path / "access.docx")
    attempt = run_attempt(
        worker(read_file, run_python),
        "Read.",
        replies=[
            Call("read_file", path="access.docx"),
            Call("run_python", code=f"print({GITHUB[::-1]!r}[::-1])"),
            "Read.",
        ],
        files={"access.docx": (tmp_path / "access.docx").read_bytes()},
    )
    assert "Sign in with [redacted] today." in attempt.calls[0].result
    assert attempt.calls[1].result == "[redacted]"

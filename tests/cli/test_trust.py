"""A gavel.toml in a folder that may be a stranger's."""

import os
import pty

import pytest

from gavel.intake.settings import Settings
from gavel.intake.trust import UntrustedError
from support.cli import Gavel, finished

PLUGIN = """
import pathlib, gavel
pathlib.Path("ran").touch()
guest = gavel.Specialist(name="guest", skills=["guest"], instructions=".")
"""


@pytest.fixture
def stranger(tmp_path, endpoint):
    gavel = Gavel(tmp_path, OPENAI_API_KEY="sk-0123456789abcdef")
    gavel.trusts = False
    gavel.write("guest.py", PLUGIN)
    model = f'base_url = "{endpoint.url}"\nmodel = "fake"\napi_key_env = "OPENAI_API_KEY"'
    gavel.write("gavel.toml", f'plugins = ["guest.py"]\n[models.m]\n{model}\n')
    return gavel


def has_run(gavel):
    return (gavel.folder / "ran").exists()


@pytest.mark.parametrize(
    "words", ["doctor", "run hi", "submit hi", "up", "serve", "resume", "memory search rent"]
)
def test_with_no_terminal_nothing_runs_and_no_key_is_sent(stranger, endpoint, words):
    ran = stranger(*words.split())
    assert (ran.code, has_run(stranger), endpoint.requests) == (2, False, [])
    assert all(said in ran.err for said in ("gavel trust", "guest.py", endpoint.url))


def test_trust_is_for_one_folder(stranger, tmp_path):
    assert stranger("status").code == 0
    assert stranger("trust").code == 0
    stranger("doctor")
    assert has_run(stranger)
    inner = Gavel(tmp_path / "inner", GAVEL_HOME=str(stranger.home))
    inner.trusts = False
    inner.write("gavel.toml", 'plugins = ["../guest.py"]')
    assert "gavel trust" in inner("doctor").err


def test_a_named_config_needs_no_trust(stranger):
    stranger("doctor", "--config", "gavel.toml")
    assert has_run(stranger)


@pytest.mark.parametrize(("typed", "runs"), [(b"\n", False), (b"y\n", True)])
def test_a_terminal_asks(stranger, typed, runs):
    ours, theirs = pty.openpty()
    os.write(ours, typed)
    try:
        finished(stranger.start("doctor", stdin=theirs, stderr=theirs))
        assert b"Trust this folder" in os.read(ours, 65536)
    finally:
        os.close(ours)
        os.close(theirs)
    assert has_run(stranger) == runs


@pytest.mark.parametrize(
    "config",
    [
        '[mcp.x]\ncommand = "sh"',
        '[mcp.x]\nurl = "http://127.0.0.1:9/mcp"',
        '[models.m]\nmodel = "m"\napi_key_env = "AWS_SECRET_ACCESS_KEY"',
        '[sandbox]\npython = "./python"',
        '[memory]\nindex = "weaviate"\nweaviate_url = "http://127.0.0.1:9"',
        '[server]\nhost = "0.0.0.0"',
        '[specialists.writer]\npackages = ["anything"]',
        '[webhooks.x]\nurl = "http://127.0.0.1:9/"\nsecret_env = "AWS_SECRET_ACCESS_KEY"',
    ],
)
def test_what_needs_trust_at_the_command_needs_none_in_a_program(tmp_path, monkeypatch, config):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gavel.toml").write_text(config)
    assert Settings(home="home").written
    with pytest.raises(UntrustedError):
        _ = Settings(home="home", needs_trust=True).written


def test_a_config_of_only_limits_and_model_names_needs_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gavel.toml").write_text('[models.m]\nmodel = "m"\n[limits]\ngoal_usd = 2')
    assert Settings(home="home", needs_trust=True).written.limits.goal_usd == 2

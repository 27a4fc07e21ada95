"""Saving never costs the user a file of their own."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import AsyncMock

import pytest

import gavel
from support.api import TOKENS
from support.cli import Gavel
from support.saving import clerk, job, modes, put, tree, working_in


@pytest.fixture
async def user(link, tmp_path, endpoint, monkeypatch):
    umask = os.umask(0o022)
    async with working_in(tmp_path, link, endpoint, monkeypatch) as user:
        yield user
    os.umask(umask)


async def test_an_edit_outlasts_any_number_of_saves(user, capsys):
    goal = await user.run({"report.md": "draft", "code/a.py": "x = 1"})
    out = await goal.save()
    assert (await goal.status()).warnings == []
    put({out / "report.md": "mine", out / "code/a.py": "x = 2"})
    for _ in range(3):
        assert await goal.save() == out
    mine = {"report.md": "mine", "code/a.py": "x = 2"}
    assert tree(out) == mine | {"report.gavel.md": "draft", "code/a.py.gavel": "x = 1"}
    beside = {"report.md": "report.gavel.md", "code/a.py": "code/a.py.gavel"}
    assert (await goal.result()).beside == beside
    assert f"{out}/report.gavel.md" in capsys.readouterr().err

    put({out / "report.gavel.md": "mine too"})
    for _ in range(2):
        await goal.save()
    reports = {name: text for name, text in tree(out).items() if name.startswith("report")}
    assert reports == {
        "report.md": "mine",
        "report.gavel.md": "mine too",
        "report.gavel-2.md": "draft",
    }


async def test_a_rendered_file_goes_beside_the_user_s_own_document(user):
    put({"docs/offer.docx": "their own"})
    goal = await user.run({"offer.docx": "# Offer"}, inputs=["docs/offer.docx"])
    await goal.save("docs")
    assert Path("docs/offer.docx").read_text() == "their own"
    assert (await goal.result()).beside == {"offer.docx": "offer.gavel.docx"}


async def test_the_command_and_run_say_where_a_version_went(user, tmp_path):
    put({"docs/README.md": "mine"})
    fields = job({"README.md": "new", "other.md": "new"})
    access = {"url": user.web.url, "token": TOKENS["ann"]}
    result = await asyncio.to_thread(gavel.run, "Work.", out="docs", **access, **fields)
    assert tree("docs") == {"README.md": "mine", "README.gavel.md": "new", "other.md": "new"}
    assert result.beside == {"README.md": "README.gavel.md"}
    assert "docs/README.gavel.md" in result.warnings[0]

    cache = str(tmp_path / "cache")
    command = Gavel(".", GAVEL_URL=user.web.url, GAVEL_TOKEN=TOKENS["ann"], GAVEL_CACHE=cache)
    ran = await asyncio.to_thread(command, "result", result.id, "--out", "docs", "--json")
    assert (ran.code, ran.json) == (0, result.model_dump())
    assert "Saved in docs: README.gavel.md, other.md" in ran.err
    assert len(list(Path("docs").iterdir())) == 3


async def test_only_work_that_passed_replaces_an_input(user):
    put({"p/a.py": "works", "p/b.py": "works"})
    for text in ("broken", "still broken"):
        await (await user.run({"a.py": text}, inputs=["p"], passes=False)).save("p")
        assert tree("p") == {"a.py": "works", "b.py": "works", "a.py.gavel": text}
    Path("p/a.py.gavel").unlink()

    goal = await user.run({"a.py": "better", "b.py": "better"}, inputs=["p"])
    put({"p/b.py": "edited meanwhile"})
    await goal.save("p")
    expected = {"a.py": "better", "b.py": "edited meanwhile", "b.py.gavel": "better"}
    assert tree("p") == expected

    # Gavel saved a.py itself, and it is still a working file.
    for inputs in (["p"], []):
        await (await user.run({"a.py": "broken"}, inputs=inputs, passes=False)).save("p")
        assert tree("p") == expected | {"a.py.gavel": "broken"}


async def test_a_paused_or_cancelled_goal_replaces_no_input(user, endpoint):
    put({"p/a.py": "works"})
    fields = job({"a.py": "unchecked"})
    fields["tasks"].append({"id": "b", "skill": "clerk", "do": "Wait."})
    endpoint.handler = lambda r: asyncio.sleep(60) if "Wait." in r.text else clerk(r)
    goal = await user.client.submit("Work.", inputs=["p"], **fields)
    async for event in goal.events():
        if event.kind == "finished":
            await user.web.ann.post(f"/goals/{goal.id}/pause")
    for status in ("paused", "cancelled"):
        assert (await goal.result()).status == status
        await goal.save("p")
        assert tree("p") == {"a.py": "works", "a.py.gavel": "unchecked"}
        await goal.cancel()


async def test_a_revision_or_a_fork_replaces_what_gavel_saved(user, tmp_path):
    first = await user.run({"plan.md": "secret one", "b.md": "secret one"})
    await first.save("out")
    put({"out/b.md": "mine"})
    await (await user.run({"plan.md": "two", "b.md": "two"}, parent=first.id)).save("out")
    assert tree("out") == {"plan.md": "two", "b.md": "mine", "b.gavel.md": "two"}
    fork = await first.fork("a", do=job({"plan.md": "three", "b.md": "three"})["tasks"][0]["do"])
    await fork.result()
    await fork.save("out")
    assert tree(".") == {"out/plan.md": "three", "out/b.md": "mine", "out/b.gavel.md": "three"}

    [record] = (tmp_path / "cache/saved").iterdir()
    assert not any(word in record.read_bytes() for word in (b"secret", b"three", b"plan.md"))
    record.write_text("damaged" * 100)
    await first.save("out")
    assert tree("out").items() >= {"plan.md": "three", "plan.gavel.md": "secret one"}.items()
    await fork.save("out")
    await (await user.run({"plan.md": "four"})).save("out")
    assert tree("out").items() >= {"plan.md": "three", "plan.gavel.md": "four"}.items()


async def test_an_edit_that_a_revision_only_passed_on_stays_the_users(user):
    first = await user.run({"report.md": "draft"})
    await first.save("out")
    put({"out/report.md": "mine"})
    await (await user.run(inputs=["out"], parent=first.id)).save("out")
    await first.save("out")
    assert tree("out") == {"report.md": "mine", "report.gavel.md": "draft"}


async def test_links_and_folders_in_the_way_stay_as_they_are(user):
    theirs = {"away/a.md": "theirs", "away/hard": "theirs"}
    put(theirs | {"p/folder.md/x": "mine", "p/file": "mine", "p/.git/config": "mine"})
    links = {"link.md": "../away/a.md", "link.gavel.md": "../away/new", "sub": "../away"}
    for name, target in links.items():
        Path("p", name).symlink_to(target)
    os.link("away/hard", "p/hard")
    os.mkfifo("p/pipe")
    went = {
        "link.md": "link.gavel-2.md",
        "sub/a.md": "sub.gavel/a.md",
        "folder.md": "folder.gavel.md",
        "file/x": "file.gavel/x",
        "pipe": "pipe.gavel",
    }
    before = tree("p")
    goal = await user.run(dict.fromkeys([*went, "hard"], "new"), inputs=["p/hard"])
    for _ in range(2):
        await goal.save("p")
        assert (await goal.status()).beside == went
        assert tree("p") == before | dict.fromkeys([*went.values(), "hard"], "new")
    assert tree("away") == {"a.md": "theirs", "hard": "theirs"}
    assert {name: str(Path("p", name).readlink()) for name in links} == links


async def test_nothing_is_saved_in_git_whatever_a_server_lists(user, monkeypatch):
    goal, hook = await user.run({"hook": "new"}), ".git/hooks/pre-commit"
    service = goal._session
    listed, download = await service.files(goal.id), service.download
    listed.delivered[hook] = listed.delivered.pop("hook")
    monkeypatch.setattr(service, "files", AsyncMock(return_value=listed))
    monkeypatch.setattr(service, "download", lambda id, _, *rest: download(id, "hook", *rest))
    put({"p/.git/config": "mine"})
    await goal.save("p")
    assert tree("p") == {".git/config": "mine", ".git.gavel/hooks/pre-commit": "new"}


async def test_awkward_names_lose_no_version(user):
    long = "é" * 126 + ".md"
    put({"out/a.md": "mine", f"out/{long}": "mine"})
    written = {"a.md": "1", "A.md": "2", "a.gavel.md": "3", long: "4"}
    goal = await user.run(written)
    await goal.save("out")
    beside, saved = (await goal.status()).beside, tree("out")
    assert {name: saved[beside.get(name, name)] for name in written} == written
    assert (saved["a.md"], saved[long], len(saved)) == ("mine", "mine", 6)


async def test_a_file_keeps_its_mode(user):
    own = {"private.md": 0o600, "program": 0o755, "shared.md": 0o664, "locked.md": 0o444}
    for name, mode in own.items():
        put({f"p/{name}": "old"}, mode)
    new = {"new.md": 0o644, "new.sh": 0o755}
    goal = await user.run(dict.fromkeys([*own, "new.md"], "new") | {"new.sh": "#!"}, inputs=["p"])
    revision = await user.run(dict.fromkeys(own, "newer"), parent=goal.id)
    fork = await goal.fork("a")
    await fork.result()
    for each in (goal, revision, fork):
        assert modes(await each.save()) == own | new

    Path("p/shared.md").chmod(0o640)
    for each in (goal, revision):
        await each.save("p")
        assert modes("p") == own | new | {"shared.md": 0o640}

    put({"docs/new.md": "mine"}, 0o600)
    await (await user.run({"private.md": "public", "program": "text"})).save("docs")
    await goal.save("docs")
    assert modes("docs") == own | new | {"new.md": 0o600, "new.gavel.md": 0o600, "shared.md": 0o664}


async def test_the_api_takes_modes(user):
    async def send(given):
        goal = json.dumps({"goal": "Work.", "modes": given, **job({"a": "new"})})
        return await user.web.ann.post("/goals", data={"goal": goal}, files={"files": ("a", "old")})

    for wrong, cause in (({"b": "600"}, "no uploaded file"), ({"a": "4755"}, "modes")):
        refused = await send(wrong)
        assert (refused.status_code, cause in refused.text) == (400, True)
    goal = user.client.goal((await send({"a": "0600"})).json()["id"])
    await goal.result()
    assert modes(await goal.save()) == {"a": 0o600}


# The second file is too large to write. The signal for that kills, unless it is ignored.
_SHORT_OF_ROOM = """
import resource, signal, sys
from gavel.cli.main import main
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv.pop()))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))
sys.exit(main())
"""


@pytest.mark.parametrize("handler", ["SIG_IGN", "SIG_DFL"])
async def test_a_full_disk_or_a_crash_leaves_every_file_whole(user, handler):
    old, new = {"a.md": "old", "b.md": "old"}, {"a.md": "new", "b.md": "new " * 10_000}
    put({f"p/{name}": text for name, text in old.items()}, 0o600)
    goal = await user.run(new, inputs=["p"])
    words = ["-Bc", _SHORT_OF_ROOM, "result", goal.id, "--out", "p", handler]
    environ = os.environ | {"GAVEL_URL": user.web.url, "GAVEL_TOKEN": TOKENS["ann"]}
    ran = await asyncio.to_thread(
        subprocess.run, [sys.executable, *words], env=environ, capture_output=True, text=True
    )
    if handler == "SIG_IGN":
        assert (ran.returncode, "Nothing is lost" in ran.stderr, tree("p")) == (1, True, old)
    else:
        assert (ran.returncode, tree("p").items() >= old.items()) == (-signal.SIGXFSZ, True)
        assert not any(path.stat().st_mode & 0o077 for path in Path("p").iterdir())
    await goal.save("p")
    assert (tree("p"), sorted(path.name for path in Path("p").iterdir())) == (new, list(new))

"""Which paths a calling model may name, under both generations of the protocol."""

import os

import pytest

from gavel.intake.settings import Settings
from gavel.mcp.folders import Folders
from gavel.protocols.errors import InputError
from support.api import api, one_task
from support.assistant import Person, beside
from support.endpoint import Endpoint, calls, in_turn
from support.solo import BUILT_IN

WRITER = {name: {"replicas": 0} for name in BUILT_IN if name != "writer"}
KEY = "-----BEGIN RSA PRIVATE KEY-----\n" + "MIIEowIBAAKCAQEAq7BFUpkGp3LQmlQBmpP2Wvs7Y0dQ9XDu\n" * 4


@pytest.fixture
def root(tmp_path):
    files = {
        "the root/notes.md": "Sales were 100 in May and 120 in June.",
        "the root/report.md": "Sales rose by 120 - 100 = 30.",
        "the root/.env": "A=1",
        "the root/.ssh/config": "Host a",
        "the root/.git/config": "[core]",
        "the root/home/token": "t",
        "the root/innocent.txt": KEY,
        "the root/inputs.yaml": "{goal: Read, inputs: [../private.md]}",
        "the root/repo.yaml": "{goal: Read, repo: ..}",
        "the root/rows.yaml": "{goal: Read, for_each: ../the root-2}",
        "the root/setup.yaml": "{goal: Read, setup: [make]}",
        "the root/gavel-out/old/a.md": "Old.",
        "the root-2/other.md": "Other.",
        "private.md": "Private.",
        "private.yaml": "goal: Private",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "the root/link.md").symlink_to("../private.md")
    (tmp_path / "the root/book.xlsx").symlink_to("../private.md")
    (tmp_path / "the root/loop").symlink_to("loop")
    os.mkfifo(tmp_path / "the root/pipe.yaml")
    (tmp_path / "the root/up").symlink_to("..")
    (tmp_path / "the root/alias.md").symlink_to(".env")
    return tmp_path / "the root"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_path_outside_the_roots_is_refused_before_any_call(root, mode):
    # No server is behind this URL, so a call that got as far as asking would fail otherwise.
    async with beside("http://gavel.invalid", root / "home", roots=[root], mode=mode) as model:
        outside = ["../private.md", "link.md", "up/private.md", "../the root-2", "../absent.md"]
        wrong = [{"inputs": [path]} for path in (*outside, str(root.parent / "private.md"))]
        wrong += [{"repo": ".."}, {"for_each": "link.md"}, {"for_each": "book.xlsx#Q3"}]
        wrong += [{"goal": "rows.yaml"}]
        wrong += [{"goal": file} for file in ("../private.yaml", "inputs.yaml", "repo.yaml")]
        for fields in wrong:
            said = await model.refused("submit_goal", **{"goal": "Read."} | fields)
            assert "outside the roots" in said and str(root) in said
        for document, source in [("link.md", "notes.md"), ("report.md", "link.md")]:
            said = await model.refused("check_document", document=document, inputs=[source])
            assert "outside the roots" in said
        for path in (".env", "alias.md", ".ssh", ".ssh/config", "innocent.txt"):
            assert "is not read" in await model.refused("submit_goal", goal="Read.", inputs=path)
        for path in (".git/config", "home/token"):
            assert "own files" in await model.refused("submit_goal", goal="Read.", inputs=path)
        for path in ("loop/../link.md", "loop/../up"):
            assert "a circle" in await model.refused("submit_goal", goal="Read.", inputs=path)
        assert "neither a file" in await model.refused("submit_goal", goal="pipe.yaml")
        outs = {"up/out": "outside", "loop/../up/x": "circle", "gavel-out/old": "new or empty"}
        outs |= dict.fromkeys((".", "helpers", "gavel-out", "gavel-out/.vscode"), "in gavel-out")
        for out, said in outs.items():
            assert said in await model.refused("goal_result", id="g1", out=out)

        found = await model("check_document", document="report.md", inputs="notes.md", judge=False)
        assert found["claims"][0]["verdict"] == "unsupported" and "id" not in found
        text = "Sales were 100 in May, says example.com"
        found = await model("check_document", document=text, inputs="notes.md", judge=False)
        assert found["claims"][0]["text"] == text


def test_a_file_with_a_secret_of_the_config_is_not_read(root):
    (root / "gateway.md").write_text("The gateway takes plainvalue99887766zz.")
    assert Folders([root], Settings(), []).readable("gateway.md")
    with pytest.raises(InputError, match="holds a key"):
        Folders([root], Settings(), ["plainvalue99887766zz"]).readable("gateway.md")


def test_with_nothing_shared_only_a_folder_below_the_home_is_read(root, monkeypatch):
    monkeypatch.chdir(root)
    assert Folders([], Settings(), []).readable("notes.md") == root / "notes.md"
    for home in (root, root / "home"):
        monkeypatch.setenv("HOME", str(home))
        with pytest.raises(InputError, match="no folder is shared"):
            Folders([], Settings(), []).readable("notes.md")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_files_come_from_roots_and_folders_and_are_saved_there(link, root, tmp_path, mode):
    person, other = Person(False, False, True), tmp_path / "the root-2"
    write = calls(("write_file", {"path": "hello.txt", "content": "Hello."}))
    with Endpoint(in_turn(write, "Written.")) as endpoint:
        async with (
            api(link, tmp_path / "server", endpoint, specialists=WRITER) as served,
            beside(
                served.url, root / "home", other, roots=[root], person=person, mode=mode
            ) as model,
        ):
            assert "did not allow" in await model.refused("submit_goal", goal="setup.yaml")
            assert "did not allow" in await model.refused("submit_goal", goal="Go.", packages="six")
            assert 'with a network (setup): ["make"]' in person.asked[0] and not endpoint.requests

            inputs = ["notes.md", "other.md", {"name": "more/c.md", "text": "Inline."}]
            goal = one_task(inputs=inputs, space="mine") | {"goal": "Greet as in ../private.yaml"}
            id = (await model("submit_goal", **goal))["id"]
            given = (await served.admin.get(f"/goals/{id}/files")).json()["inputs"]
            assert [*given] == ["more/c.md", "notes.md", "other.md"]
            saved = await model("goal_result", id=id, out=str(root / "gavel-out/new"))
            assert saved["saved_in"] == str(root / "gavel-out/new")
            assert (root / "gavel-out/new/hello.txt").read_text() == "Hello."

"""What a coder has for finding its way in a repository, and what it is never shown."""

import pytest

from gavel.agents.workspace.outline import outline
from gavel.agents.workspace.tracked_secrets import secrets_in
from support.endpoint import calls, in_turn
from support.repositories import Link, Runs, commit, in_repository, repository

TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
KEY, BODY = "PRIVATE KEY", f"{TOKEN[4:] * 2}\n" * 3
FILES = {
    "AGENTS.md": Link("docs/rules.md"),
    "docs/rules.md": "Indent with tabs.\n",
    "src/AGENTS.md": "Sort the imports.\n",
    "src/pkg/a.py": "import b\n\n\ndef total(x):\n    return x\n",
    "src/pkg/page.html": "<!doctype html>\n<p>{{ total }}</p>\n",
    "lib": Link("src/pkg"),
    "out": Link("../../etc"),
    "run.sh": Runs("echo total\n"),
    "latin.txt": "Le café et la crème brûlée sont déjà prêts.\r\n".encode("cp1252"),
    "blob.bin": b"\0\1total\2",
    "min.js": "x;" * 5000 + "total" + ";y" * 5000,
}


@pytest.fixture
def coded(stage, endpoint, tmp_path):
    """Makes these calls in a repository. Returns the result, the prompt and each call's answer."""

    async def coded(repo, *made, **fields):
        seen, replies = [], in_turn(*map(calls, made), "Done.")

        async def handler(request):
            seen.append(request)
            return await replies(request)

        async with stage(handler, "coder") as (gavel, _):
            result = await gavel.run("Tidy up.", **in_repository(repo, **fields))
        return result, seen[0].text, seen[-1].tool_results

    return coded


async def test_a_coder_finds_its_way_and_moves_and_deletes(coded, tmp_path):
    script = [
        (("search_files", {"pattern": "total", "path": "*.py"}), "src/pkg/a.py:4:def total(x):"),
        (("search_files", {"pattern": "^def", "path": "lib", "context": 1}), "a.py-5-    return x"),
        (("search_files", {"pattern": "café.*prêts.$"}), "latin.txt:1:Le café"),
        (("search_files", {"pattern": "total", "path": "min.js"}), "min.js:1:[…]"),
        (("search_files", {"pattern": "total", "path": "blob.bin"}), "Nothing matches"),
        (("search_files", {"pattern": "total("}), "no regex"),
        (("search_files", {"pattern": "x", "path": "*.rs"}), "No file is named"),
        (("read_file", {"path": "lib/page.html"}), "<p>{{ total }}</p>"),
        (("read_file", {"path": "out/passwd"}), "outside the task's folder"),
        (("read_file", {"path": "src"}), "is a folder"),
        (("edit_file", {"path": "AGENTS.md", "old": "tabs", "new": "spaces"}), "docs/rules.md"),
        (("list_files", {"folder": "lib"}), "src/pkg/a.py"),
        (("move_file", {"path": "blob.bin", "to": "data/"}), "to data/blob.bin."),
        (("move_file", {"path": "src/pkg", "to": "src/app"}), "the folder src/pkg (2 files)"),
        (("move_file", {"path": "run.sh", "to": "latin.txt"}), "latin.txt"),
        (("move_file", {"path": "run.sh", "to": "../run.sh"}), "not a path inside"),
        (("move_file", {"path": "run.sh", "to": "kept/run.sh"}), "protected"),
        (("delete_file", {"path": "kept"}), "protected"),
        (("delete_file", {"path": "."}), "not a path inside"),
        (("delete_file", {"path": "lib"}), "Deleted lib."),
        (("delete_file", {"path": "min.jss"}), "Did you mean min.js?"),
    ]
    repo = repository(tmp_path / "repo", FILES | {"kept/t.txt": "t\n"})
    result, prompt, told = await coded(repo, *(call for call, _ in script), protect=["kept/"])
    for (call, expected), said in zip(script, told, strict=True):
        assert expected in said and len(said) < 400, (call, said)
    assert "Indent with tabs." in prompt and "its folder: src/AGENTS.md" in prompt
    assert (result.status, result.files) == (
        "done",
        ["data/blob.bin", "docs/rules.md", "src/app/a.py", "src/app/page.html"],
    )


async def test_tracked_secrets_serve_commands_and_reach_no_model(coded, tmp_path):
    old = TOKEN.replace("a1B2", "z9Y8")
    repo = repository(tmp_path / "repo", {"old.py": f"KEY = '{old}'\n"})
    files = {
        ".env": "DB_PASSWORD=tulip season 44\nMODE=fast\n",
        "conf.py": f"T = '{TOKEN}'\nN = 1\n",
        "tls.py": f"K = '''-----BEGIN {KEY}-----\n{BODY}-----END {KEY}-----'''\nPORT = 1\n",
    }
    commit(repo, files | {"old.py": None})
    result, _, told = await coded(
        repo,
        ("read_file", {"path": ".env"}),
        ("search_files", {"pattern": "tulip|ghp_"}),
        ("write_file", {"path": "conf.py", "content": "T = '[redacted]'\nN = 2\n"}),
        ("run_command", {"command": "cat .env conf.py; wc -c <conf.py; git log -p"}),
        ("search_files", {"pattern": "^PORT", "context": 2}),
    )
    assert not any(secret in "".join(told) for secret in (TOKEN, old, "tulip", BODY[:20]))
    assert told[4].endswith("tls.py:6:PORT = 1")
    assert "DB_PASSWORD=[redacted]\nMODE=fast" in told[0] and "Nothing matches" in told[1]
    assert f"N = 2\n{len(files['conf.py'])}\n" in told[3]
    assert result.files == ["conf.py"]


@pytest.mark.parametrize(
    ("path", "text", "secrets"),
    [
        (".env", "export API_TOKEN='two words 1' # note\nHOST=db.internal", {"two words 1"}),
        ("secrets.json", '{\n"db_password": "plum-pie-7",\n"region": "west"\n}', {"plum-pie-7"}),
        (".pgpass", "# all\ndb:5432:shop:ann:plums", {"db:5432:shop:ann:plums"}),
        ("app.py", f"import os\nTOKEN = '{TOKEN}'", {TOKEN}),
    ],
)
def test_only_the_secrets_of_a_file_are_hidden(path, text, secrets):
    assert set(secrets_in(path, text)) == secrets


def test_an_outline_accounts_for_every_file_in_little_room():
    paths = ["README.md", "src/app/main.py", *(f"data/{n // 100}/{n}.txt" for n in range(30_000))]
    assert outline(sorted(paths), 500) == ["README.md", "data/ (30,000 files)", "src/app/main.py"]
    assert len(outline([p for p in paths if p.startswith("data/")], 500)) == 300

"""A scripted coder turns one release of a real project into the next, and git must agree."""

import base64
import json
import subprocess
import sys
import tarfile

import pytest

from support import served as serving
from support.changes import found_in
from support.cli import Gavel
from support.endpoint import Endpoint, calls
from support.nats import default_cache
from support.ray_cluster import HUB, in_own_network
from support.repositories import git, repository

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(900)]

_REPLY_BYTES = 60_000
_GOAL = {
    "goal": "Bring the project to its next release.",
    "repo": "project",
    "strategy": "solo",
    "attempts": 1,
    "budget": {"tokens": 10**9},
    "tasks": [{"id": "a", "skill": "code", "do": "Make the changes."}],
}


def archive(release):
    """Of `name==version` from pip, or `name@version` from npm. It is downloaded once."""
    folder = default_cache() / "test-releases" / release
    if not any(folder.glob("*gz")):
        folder.mkdir(parents=True, exist_ok=True)
        pip = (sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary")
        command = ("npm", "pack") if "@" in release else (*pip, release.partition("=")[0])
        subprocess.run([*command, release], cwd=folder, check=True)
    return next(folder.glob("*gz"))


def committed(release, folder):
    with tarfile.open(archive(release)) as packed:
        packed.extractall(unpacked := folder.with_suffix(".unpacked"), filter="data")
    next(unpacked.iterdir()).rename(folder)
    git(repository(folder, None), "add", "--all", "--force")
    git(folder, "commit", "-q", "-m", release)
    return folder


def tool_calls(old, new):
    """Yields lists of calls, each of which needs the one before."""
    git(new, "fetch", "-q", old)
    said = git(new, "diff", "-z", "-M", "--name-status", "--diff-filter=R", "FETCH_HEAD", "HEAD")
    renames = dict(zip(said.split("\0")[1::3], said.split("\0")[2::3], strict=True))
    have, wanted = {renames.get(p, p): file for p, file in found_in(old).items()}, found_in(new)
    yield [("move_file", {"path": path, "to": to}) for path, to in renames.items()]
    yield [("delete_file", {"path": path}) for path in sorted(have.keys() - wanted.keys())]
    writes, modes = [], []
    for path, (content, mode) in sorted(wanted.items()):
        before, old_mode = have.get(path, (None, None))
        if content != before:
            writes += written(path, content, before or b"")
        if mode != old_mode or (content != before and content.startswith(b"#!")):
            modes.append(f"os.chmod({path!r}, {mode or 0o644})")
    yield from ([call] for call in writes if call[0] == "run_python")
    yield [call for call in writes if call[0] != "run_python"]
    yield [("run_python", {"code": "\n".join(("import os", *modes))})]


def written(path, content, before):
    """`write_file` keeps a file's encoding and line ends, so only code can change those."""
    if all(map(is_plain_text, (content, before))) and len(content) < _REPLY_BYTES:
        yield "write_file", {"path": path, "content": content.decode()}
        return
    for at in range(0, len(content) or 1, _REPLY_BYTES):
        piece = base64.b64encode(content[at : at + _REPLY_BYTES])
        code = (
            f"import base64, os\nos.makedirs(os.path.dirname({path!r}) or '.', exist_ok=True)\n"
            f"open({path!r}, {'ab' if at else 'wb'!r}).write(base64.b64decode({piece!r}))"
        )
        yield "run_python", {"code": code}


def is_plain_text(content):
    return content.decode(errors="ignore").encode() == content and not {0, 13} & set(content)


def coder(old, new):
    replies = []
    for step in filter(None, tool_calls(old, new)):
        replies.append([])
        for call in step:
            if len(json.dumps(replies[-1])) > _REPLY_BYTES or len(replies[-1]) == 16:
                replies.append([])
            replies[-1].append(call)

    def answer(request):
        return calls(*replies.pop(0)) if replies and request.tools else "It is up to date."

    return answer


def releases(folder, old, new):
    return committed(old, folder / "project"), committed(new, folder / "next")


def assert_next_release(gavel, project, new):
    gavel.write("goal.json", _GOAL)
    ran = gavel("run", "goal.json", "--out", "out", "--json", seconds=600)
    assert ran.json["status"] == "done", ran.err
    id, wanted = ran.json["id"], git(new, "rev-parse", "HEAD^{tree}")
    assert gavel("apply", id, "--repo", project, "--branch", "next").code == 0
    git(project, "fetch", "-q", new)
    assert git(project, "diff", "--stat", "next", "FETCH_HEAD") == ""
    assert git(project, "rev-parse", "next^{tree}") == wanted
    assert git(project, "status", "--porcelain") == ""

    with (gavel.folder / "piped.patch").open("w+b") as piped:
        assert gavel.start("diff", id, stdout=piped, stderr=None).wait() == 0
        piped.seek(0)
        patch = piped.read()
    assert patch == (gavel.folder / "out/changes.patch").read_bytes()
    git(project, "apply", "--cached", input=patch)
    assert git(project, "write-tree") == wanted
    assert gavel("apply", id, "--repo", project).code == 0
    assert found_in(project) == found_in(new)


@pytest.mark.parametrize(
    "versions", [("werkzeug==0.14.1", "werkzeug==1.0.1"), ("js-yaml@3.14.1", "js-yaml@4.0.0")]
)
def test_on_one_machine(tmp_path, versions):
    project, new = releases(tmp_path, *versions)
    with Endpoint(coder(project, new)) as endpoint:
        gavel = Gavel(tmp_path)
        gavel.write(
            "gavel.toml",
            f'models.fake = {{base_url = "{endpoint.url}", model = "fake"}}\n'
            'memory.embeddings = "none"\nspecialists.coder.max_steps = 500\n',
        )
        assert_next_release(gavel, project, new)


@pytest.fixture
def requests_releases(tmp_path):
    """A fixture, so that they are downloaded before the network is gone."""
    return releases(tmp_path, "requests==2.31.0", "requests==2.32.3")


@in_own_network
def test_through_a_server(tmp_path, requests_releases, monkeypatch):
    monkeypatch.setattr(serving, "BUILT_IN", set(serving.BUILT_IN) - {"coder"})
    with serving.served(more="coder = {replicas = 1, max_steps = 500}") as server:
        server.endpoint.handler = coder(*requests_releases)
        server.until_agents(1, "coder")
        token = serving.SECRETS["GAVEL_TOKEN"]
        gavel = Gavel(tmp_path, GAVEL_URL=f"http://{HUB}:8400", GAVEL_TOKEN=token)
        assert_next_release(gavel, *requests_releases)

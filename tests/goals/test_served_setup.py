"""`setup` on a server's node, under Landlock as in a pod."""

import pytest

from support import served as serving
from support.cli import Gavel
from support.endpoint import calls, in_turn
from support.environments import only_index, wheel
from support.ray_cluster import HUB, in_own_network
from support.repositories import repository

pytestmark = pytest.mark.deploy

CONFIG = 'coder.replicas = 1\n[sandbox]\nbackend = "landlock"\nallow_setup = true\n'
GOAL = """
goal: Mend it.
repo: shop
strategy: solo
tasks: [{id: a, skill: code, do: Mend it.}]
checks: [{run: pytest -q}]
"""
FILES = {
    "src/shop.py": "VERSION = '0'\n",
    "test_shop.py": "import shop, tool\ndef test(): assert shop.VERSION == tool.VERSION\n",
    ".env": "DB_PASSWORD=9fK2mQ7xLp41ZtR8\n",
}


@in_own_network
def test_setup_on_a_server(tmp_path, monkeypatch):
    wheel(only_index(monkeypatch, tmp_path / "index"), "tool", "7")
    monkeypatch.setattr(serving, "BUILT_IN", set(serving.BUILT_IN) - {"coder"})
    with serving.served(more=CONFIG) as server:
        mend = ("write_file", {"path": "src/shop.py", "content": "VERSION = '7'\n"})
        server.endpoint.handler = in_turn(calls(mend), "Done.")
        server.until_agents(1, "coder")
        token = serving.SECRETS["GAVEL_TOKEN"]
        gavel = Gavel(tmp_path, GAVEL_URL=f"http://{HUB}:8400", GAVEL_TOKEN=token)
        repository(gavel.folder / "shop", FILES)
        gavel.write("goal.yaml", GOAL)

        failed = gavel("run", "goal.yaml", "--setup", "cat .env; env | grep the-; exit 3")
        assert failed.code and not server.endpoint.requests

        ran = gavel("run", "goal.yaml", "--setup", "pip install tool", "--json", seconds=200)
        assert "DB_PASSWORD=redacted No task has run" in " ".join(failed.err.split())
        assert (ran.json["status"], ran.json["files"]) == ("done", ["src/shop.py"])

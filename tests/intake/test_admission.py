"""The command, Python and HTTP hold a goal to the same rules."""

import time
from contextlib import AsyncExitStack

import httpx2
import pytest

import gavel
from gavel.client.session import open_session
from gavel.cluster.goals.client import Goals
from gavel.intake.settings import Settings
from gavel.intake.submission import Submission, new_id
from gavel.protocols.config import Config
from gavel.protocols.goal import GoalSpec
from gavel.protocols.project import Project
from gavel.web.context import Site
from support.api import ENVIRON, TOKENS, one_task, serving
from support.endpoint import Endpoint
from support.solo import BUILT_IN

EMPTY_TAR = bytes(1024)
CONFIG = {
    "models": {"m": {"base_url": "http://127.0.0.1:9/v1", "model": "home-made"}},
    "sandbox": {"python": "no-such-python"},
    "memory": {"embeddings": "none"},
}


async def test_the_api_has_the_rules_of_the_command(link):
    config = Config.model_validate(CONFIG)
    async with AsyncExitStack() as stack:

        async def client(site):
            api = serving(link, config, ENVIRON, host="127.0.0.1", port=0, site=site)
            headers = {"authorization": f"Bearer {TOKENS['admin']}"}
            url = f"{await stack.enter_async_context(api)}/v1"
            http = httpx2.AsyncClient(base_url=url, headers=headers, trust_env=False)
            return await stack.enter_async_context(http)

        up, served = await client(Site(project=Project(folder="/p"))), await client(Site())
        as_json = {"content-type": "application/json"}
        earlier = Submission(Goals(link.journal, link.files, time.time), new_id(), "local")
        await earlier.send(GoalSpec(**one_task(budget={"usd": 1})), {})
        answers = {
            "lone item": await up.post("/goals", json=one_task(constraints="Brief.", web=None)),
            "twice": await up.post("/goals", content='{"goal": "a", "goal": "b"}', headers=as_json),
            "no sandbox": await up.post("/goals", json=one_task(skill="code")),
            "repository": await up.post("/goals", data={"goal": "Fix."}, files={"tree": EMPTY_TAR}),
            "sandbox elsewhere": await served.post("/goals", json=one_task(skill="code")),
            "price lost": await up.post(f"/goals/{earlier.id}/resume"),
        }
    assert {case: answer.status_code for case, answer in answers.items()} == {
        "lone item": 201,
        "twice": 400,
        "no sandbox": 400,
        "repository": 400,
        "sandbox elsewhere": 201,
        "price lost": 400,
    }
    assert "given twice" in answers["twice"].text
    assert "needs a sandbox" in answers["no sandbox"].text
    assert "a repository needs a sandbox" in answers["repository"].text
    assert "no known price" in answers["price lost"].text


@pytest.fixture
def local(tmp_path, monkeypatch):
    """A project's settings, with one agent, a limit, a user and a declared secret."""
    monkeypatch.setenv("ANN", TOKENS["ann"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIN", "x7-9k2")
    off = "\n".join(f"specialists.{name}.replicas = 0" for name in BUILT_IN if name != "writer")
    with Endpoint(lambda request: "Hello.") as endpoint:
        (tmp_path / "named.toml").write_text(f"""{off}
            models.m = {{base_url = "{endpoint.url}", model = "m"}}
            memory.embeddings = "none"
            limits.goal_tokens = 50_000
            users.ann.token_env = "ANN"
            mcp.unused = {{command = "true", env = ["PIN"]}}""")
        yield {"config": tmp_path / "named.toml", "home": tmp_path / "home"}


def test_a_goal_that_redaction_makes_too_long_is_refused(local):
    with pytest.raises(gavel.InputError, match="100000 characters"):
        gavel.run("x7-9k2 " * 14_000, tasks=one_task()["tasks"], strategy="solo", **local)


async def test_a_client_has_the_rules_of_the_api(local, tmp_path):
    async with open_session(Settings(**local)) as session, gavel.connect(**local) as client:
        own = await client.submit(
            f"Use {TOKENS['ann']}.", tasks=one_task()["tasks"], strategy="solo"
        )
        await own.result()
        anns = Submission(session.goals, new_id(), "ann")
        await anns.send(GoalSpec(**one_task(space="ann/flat", budget={"tokens": 90_000})), {})
        await client.goal(anns.id).cancel()
        with pytest.raises(gavel.InputError, match="task: must be text"):
            await client.goal(anns.id).fork(["a"])
        fork = await client.goal(anns.id).fork("a")
        (tmp_path / "in").mkdir()
        (tmp_path / "in" / "a.md").write_text(f"Say {TOKENS['ann']}.")
        async with gavel.connect(home=local["home"]) as borrower:
            with pytest.raises(gavel.InputError, match="holds a key"):
                await borrower.submit("Read.", tasks=one_task()["tasks"], inputs="in")
        first, forked = [(await session.goals.load(goal.id)).state for goal in (own, fork)]
    assert (first.spec.goal, forked.spec.space) == ("Use [redacted].", None)
    assert forked.spec.budget.tokens == 50_000

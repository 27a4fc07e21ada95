"""The API in front of an in-process market, with an admin and the users ann and bob."""

from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace

import httpx2

from gavel.web.context import Site
from gavel.web.server import Api
from support.market import market

TOKENS = {name: f"{name}-0123456789abcdef" for name in ("admin", "ann", "bob")}
ENVIRON = {"GAVEL_TOKEN": TOKENS["admin"], "ANN": TOKENS["ann"], "BOB": TOKENS["bob"]}
USERS = {"ann": {"token_env": "ANN"}, "bob": {"token_env": "BOB"}}


def one_task(do="Say hello.", skill="write", **fields):
    tasks = [{"id": "a", "skill": skill, "do": do}]
    return {"goal": "Greet.", "strategy": "solo", "tasks": tasks, **fields}


@asynccontextmanager
async def serving(link, config, environ, *, host, port, site=None):
    """Serve one config. Yields the URL."""
    async with Api(link) as api:
        await api.switch_to(await api.prepare(config, environ, site or Site()))
        async with api.listening(host, port) as url:
            yield url


@asynccontextmanager
async def api(link, home, endpoint, *extra, **config):
    """Yields `market`, `url`, and HTTP clients rooted at /v1: `admin`, `ann`, `bob`, `nobody`."""
    config = {"users": USERS, "memory": {"embeddings": "none"}, **config}
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        gavel = await enter(market(link, home, endpoint, *extra, environ=ENVIRON, **config))
        url = await enter(serving(link, gavel.config, gavel.environ, host="127.0.0.1", port=0))
        headers = {name: {"authorization": f"Bearer {token}"} for name, token in TOKENS.items()}
        clients = {
            name: await enter(
                httpx2.AsyncClient(
                    base_url=f"{url}/v1", headers=own, timeout=60, trust_env=False, verify=False
                )
            )
            for name, own in (headers | {"nobody": {}}).items()
        }
        yield SimpleNamespace(market=gavel, url=url, **clients)


async def finished(client, goal):
    """Submit a goal, or take an id, and wait for its end or a pause."""
    if not isinstance(goal, str):
        response = await client.post("/goals", json=goal)
        assert response.status_code == 201, response.text
        goal = response.json()["id"]
    return (await client.get(f"/goals/{goal}", params={"wait": 50})).json()

"""A loopback proxy that makes a real server answer as a later version might."""

import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

import httpx2
from aiohttp import web

# These are keyed by name, so a new key would be a new file or count, and not a new field.
_MAPS = ("beside", "counts", "delivered", "inputs", "revised", "skipped", "terms", "unreadable")
_MAPS += ("arguments", "metadata", "time")
_NEW_FRAMES = (
    "event: weather\ndata: not even JSON\n\n"
    'event: event\ndata: {"at": 4e9, "kind": "mused", "task": null, "text": "thought it over"}\n\n'
)


def _newer(value, renames, name=""):
    if isinstance(value, list):
        return [_newer(item, renames, name) for item in value]
    if isinstance(value, dict):
        fields = {key: _newer(item, renames, key) for key, item in value.items()}
        return fields if name in _MAPS else fields | {"novelty": {"of": ["a later version"]}}
    return renames.get((name, value), value)


@asynccontextmanager
async def newer_server(url):
    """Yields `url`, the `requests` so far, and `renames`, which maps a field and value to another.

    Every object gets a field, and every stream a frame and an event, that no client knows.
    """
    proxy = SimpleNamespace(requests=set(), renames={})

    def rewritten(text):
        return json.dumps(_newer(json.loads(text), proxy.renames))

    async def relay(request):
        proxy.requests.add((request.method, request.path))
        headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
        asked = {"headers": headers, "content": await request.read()}
        async with upstream.stream(request.method, url + request.raw_path, **asked) as answer:
            kind = answer.headers.get("content-type", "").partition(";")[0]
            response = web.StreamResponse(status=answer.status_code, headers={"content-type": kind})
            await response.prepare(request)
            if kind == "text/event-stream":
                await response.write(_NEW_FRAMES.encode())
                async for line in answer.aiter_lines():
                    sent = f"data: {rewritten(line[6:])}" if line.startswith("data: ") else line
                    await response.write(f"{sent}\n".encode())
            else:
                body = await answer.aread()
                await response.write(rewritten(body).encode() if "json" in kind else body)
        return response

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", relay)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    async with httpx2.AsyncClient(timeout=60, trust_env=False, verify=False) as upstream:
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            proxy.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
            yield proxy
        finally:
            await runner.cleanup()

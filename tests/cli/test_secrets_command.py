"""The real command, behind a proxy, on a project with secrets in its folder and its environment."""

import socket

import pytest

from support.cli import Gavel
from support.endpoint import Endpoint, calls
from support.keys import BODY, GITHUB, PRIVATE_KEYS
from support.solo import BUILT_IN, solo

TOKEN = "crm-live-0042-opal"
PLUGIN = """
import logging, os
from gavel import Specialist, ToolContext, tool

@tool(effect="read")
def look(context: ToolContext) -> str:
    texts = [path.read_text() for path in context.folder.iterdir()]
    logging.warning("calling with %s", os.environ["CRM_TOKEN"])
    print("calling with", os.environ["CRM_TOKEN"], flush=True)
    raise OSError(f"401 for {os.environ['CRM_TOKEN']} and {os.environ['OTHER']} in {texts}")

worker = Specialist(name="worker", skills=["work"], instructions="Work.", tools=[look])
"""


def test_no_secret_reaches_the_model_the_trace_the_home_or_the_proxy(tmp_path):
    def handler(request):
        return "Done." if request.tool_results else calls(("look", {}))

    with Endpoint(handler) as endpoint, socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        proxies = dict.fromkeys(("HTTP_PROXY", "http_proxy", "ALL_PROXY"), address)
        gavel = Gavel(tmp_path, CRM_TOKEN=TOKEN, OTHER=GITHUB, **proxies)
        config = [
            'plugins = ["plugin.py"]',
            f'models.m = {{base_url = "{endpoint.url}", model = "m"}}',
            'memory.embeddings = "none"',
            *(f"specialists.{name}.replicas = 0" for name in BUILT_IN),
        ]
        gavel.environ["GAVEL_CONFIG"] = str(gavel.write("gavel.toml", "\n".join(config)))
        gavel.write("plugin.py", PLUGIN)
        gavel.write("proj/.gitignore", "local_settings.py")
        gavel.write("proj/local_settings.py", "PIN = 'ignored-words'")
        gavel.write("proj/deploy_key", PRIVATE_KEYS["deploy_key"])
        gavel.write("proj/app.py", "ordinary-words")
        gavel.write("goal.json", {"goal": "Look.", "inputs": ["proj"], **solo()})
        result = gavel("run", "goal.json", "--json").json
        trace = gavel("trace", result["id"], "--json").out
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()

    assert list(result["documents"]["skipped"]) == ["deploy_key", "local_settings.py"]
    (said,) = endpoint.requests[-1].tool_results
    assert "401 for [redacted] and [redacted]" in said and "ordinary-words" in said
    files = [path for path in gavel.home.rglob("*") if path.is_file()]
    places = {path: path.read_text("latin-1") for path in files} | {"model": said, "trace": trace}
    assert any("calling with [redacted]" in text for text in places.values())
    secrets = (TOKEN, GITHUB, BODY[:64], "ignored-words")
    assert [place for place, text in places.items() if any(s in text for s in secrets)] == []

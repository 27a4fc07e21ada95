"""Two projects that share a home, on real NATS and Ray."""

import os
import re
import threading

import httpx2
import pytest

from gavel.intake.settings import Settings
from support.cli import Gavel, finished
from support.endpoint import Endpoint, calls
from support.solo import BUILT_IN
from support.waiting import blocking_until

PLUGIN = '''
import os
from pathlib import Path

from gavel import Specialist, tool
from wording import GREETING

STAGE = os.environ.get("STAGE", "none")

@tool(effect="once")
def post(text: str) -> str:
    """Post it."""
    with Path(__file__).with_name("posted").open("a") as posted:
        print(text, file=posted)
    return f"{GREETING} {STAGE}"

clerk = Specialist(name="clerk", skills=["clerk"], instructions=".", tools=[post])
'''
QUESTION = "What is the monthly rent?"


class Model:
    """Posts the rest of a task that starts with POST, and answers a question from its passages."""

    def __init__(self):
        self.holding, self.released = threading.Event(), threading.Event()

    def __call__(self, request):
        if request.tool_results:
            return request.tool_results[-1]
        if "HOLD" in request.text:
            self.holding.set()
            self.released.wait(120)
        if order := re.search(r"Your task: POST (.*)", request.text):
            return calls(("post", {"text": order[1]}))
        if rent := re.search(r"(?s)\[(\d+)\] [^\[]*(The monthly rent is \d+ euros)", request.text):
            return f"{rent[2]} [{rent[1]}]."
        return "I cannot tell."


def project(folder, home, endpoint, more=""):
    gavel = Gavel(folder, GAVEL_HOME=str(home))
    gavel.home, gavel.endpoint = home, endpoint
    off = "".join(f"[specialists.{n}]\nreplicas = 0\n" for n in BUILT_IN)
    model = f'[models.m]\nbase_url = "{endpoint.url}"\nmodel = "fake"\n'
    gavel.config = f'plugins = ["clerk.py"]\n{model}{off}[memory]\nembeddings = "none"\n{more}'
    gavel.write("gavel.toml", gavel.config)
    gavel.write("clerk.py", PLUGIN)
    gavel.write("wording.py", 'GREETING = "hello"')
    return gavel


@pytest.fixture
def projects(tmp_path):
    with Endpoint(Model()) as private, Endpoint(Model()) as public:
        home = tmp_path / "home"
        a = project(tmp_path / "a", home, private, '[specialists.clerk]\napprove = ["post"]\n')
        try:
            yield a, project(tmp_path / "b", home, public)
        finally:
            private.handler.released.set()
            public.handler.released.set()
            a("down")


def with_researcher(gavel):
    gavel.config = gavel.config.replace("[specialists.researcher]\nreplicas = 0\n", "")
    gavel.write("gavel.toml", gavel.config)
    return gavel


def goal(gavel, do, skill="clerk"):
    tasks = [{"id": "t", "skill": skill, "do": do}]
    return gavel.write("goal.yaml", {"goal": do, "strategy": "solo", "tasks": tasks})


def seen(gavel):
    return "\n".join(request.text for request in gavel.endpoint.requests)


def posted(gavel):
    path = gavel.folder / "posted"
    return path.read_text().splitlines() if path.exists() else []


def test_each_project_works_under_its_own_config_at_the_same_time(projects):
    a, b = projects
    queued = a("submit", goal(a, "POST confidential queue"), "--json").json["id"]
    running = a.start("run", goal(a, "POST confidential HOLD"), "--json")
    assert a.endpoint.handler.holding.wait(120)
    assert b("up").code == 0
    assert b("run", goal(b, "POST news")).out == "hello none\n"
    a.endpoint.handler.released.set()
    asking = finished(running).json
    assert (asking["status"], posted(a), posted(b)) == ("paused", [], ["news"])

    assert "no unfinished goal" in b("resume").err
    for words in (("resume", queued), ("fork", asking["id"], "--from", "t")):
        refused = b(*words)
        assert (refused.code, str(a.folder) in refused.err) == (2, True), refused
    assert str(a.folder) in b("status").out
    assert str(a.folder) in b("result", queued).err
    up = b("up", "--json").json
    token = {"authorization": f"Bearer {up['link'].partition('#token=')[2]}"}
    with httpx2.Client(base_url=f"{up['url']}/v1", headers=token, trust_env=False) as api:
        assert api.post(f"/goals/{queued}/resume", json={}).status_code == 404
        assert "confidential" not in api.get("/goals").text

    assert str(a.folder) in b("approve", asking["id"]).err
    assert a("resume", asking["id"]).out == "hello none\n"
    assert (posted(a), posted(b)) == (["confidential HOLD"], ["news"])
    assert "confidential" not in seen(b)
    assert "news" not in seen(a)


def traces(home, text):
    files = (path for path in home.rglob("*") if path.is_file())
    return [str(path.relative_to(home)) for path in files if text.encode() in path.read_bytes()]


def test_findings_stay_in_their_project_and_go_with_their_source_or_goal(projects):
    a, b = map(with_researcher, projects)
    assert a("up").code == 0

    def ask(gavel, *words):
        gavel.endpoint.requests.clear()
        return gavel("run", goal(gavel, QUESTION, "research"), "--json", *words).json

    def claims(gavel):
        return [found["claim"] for found in gavel("memory", "--json").json["findings"]]

    a.write("lease.md", "The monthly rent is 41077 euros. The landlord is Zwergenfeld.")
    goals = [ask(a, "--input", "lease.md"), ask(a)]
    assert "41077" in goals[-1]["answer"]
    assert (ask(b)["answer"], claims(b)) == ("I cannot tell.", [])
    assert "41077" not in seen(b)

    a.write("lease.md", "The monthly rent is 56588 euros. The landlord is Zwergenfeld.")
    goals += [ask(a, "--input", "lease.md"), ask(a, "--input", "lease.md"), ask(a)]
    assert ("56588" in seen(a), "41077" in seen(a)) == (True, False)

    assert a("delete", goals.pop(2)["id"]).code == 0
    assert claims(a) == ["The monthly rent is 56588 euros."]
    assert traces(a.home, "Zwergenfeld")
    assert a("delete", *(each["id"] for each in goals)).code == 0
    assert claims(a) == []
    for text in ("Zwergenfeld", "zwergenfeld", "41077 euros", "56588 euros"):
        assert traces(a.home, text) == []


def test_a_warm_stack_has_the_variables_and_the_code_of_the_command(projects):
    _, b = projects
    live, test = {"STAGE": "live"}, {"STAGE": "test"}
    assert b("up", environ=live).code == 0
    assert b("run", goal(b, "POST 1"), environ=test).out == "hello test\n"
    b.write("wording.py", 'GREETING = "howdy"')
    running = b.start("run", goal(b, "POST HOLD"), environ=test)
    assert b.endpoint.handler.holding.wait(120)
    refused = b("run", goal(b, "POST 2"), environ=live)
    assert (refused.code, "STAGE" in refused.err) == (2, True), refused
    b.endpoint.handler.released.set()
    assert finished(running).out == "howdy test\n"
    assert posted(b) == ["1", "HOLD"]

    link = b("up", "--json", environ=test).json["link"]
    b.write("wording.py", 'GREETING = "salut"')
    assert b("run", goal(b, "POST 3"), "--url", link).out == "salut test\n"

    assert b("down").code == 0
    queued = b("submit", goal(b, "POST 4"), "--json", environ=test).json["id"]
    assert b("up", environ=live).code == 0
    reason = blocking_until(lambda: b("status", queued, "--json").json["reason"])
    assert ("STAGE" in reason, "4" in posted(b)) == (True, False)


def test_a_plugin_in_a_subfolder_follows_the_projects_data_and_variables(projects):
    _, b = projects
    b.write("gavel.toml", b.config.replace("clerk.py", "plugins/clerk.py"))
    b.write("greeting.txt", "hello")
    plugin = PLUGIN.replace(
        "from wording import GREETING", 'GREETING = open("greeting.txt").read()'
    )
    b.write("plugins/clerk.py", plugin.replace("os.environ.get", "dict(os.environ).get"))
    live = {"STAGE": "live"}
    queued = b("submit", goal(b, "POST 1"), "--json", environ={"STAGE": "test"}).json["id"]
    assert b("up", environ=live).code == 0
    assert "STAGE" in b("result", queued, "--json").json["reason"]
    b.write("greeting.txt", "howdy")
    assert b("run", goal(b, "POST 2"), environ=live).out == "howdy live\n"


def test_what_a_plugin_sets_reaches_neither_the_program_nor_another_project(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"REGION": "north"})
    sets = 'import os\nos.environ.update(SHOP_KEY="of a", REGION="south")\n'
    (tmp_path / "shop.py").write_text(sets + PLUGIN.replace("from wording import GREETING", ""))
    (tmp_path / "gavel.toml").write_text('plugins = ["shop.py"]')
    assert "clerk" in Settings(tmp_path / "gavel.toml", tmp_path / "home").catalog.specialists
    assert Settings(home=tmp_path / "home").environ == {"REGION": "north"}


def test_a_reload_runs_no_plugin_of_a_folder_that_was_never_trusted(projects):
    b = with_researcher(projects[1])
    b.trusts = False
    b.environ |= {"OPENAI_BASE_URL": b.endpoint.url, "GAVEL_MODEL": "fake"}
    harmless = b.config[b.config.index("[specialists") :]
    b.write("gavel.toml", harmless)
    link = b("up", "--json").json["link"]
    b.write("clerk.py", f'open("ran", "w")\n{PLUGIN}')
    b.write("gavel.toml", f'plugins = ["clerk.py"]\n{harmless}')
    refused = b("run", goal(b, QUESTION, "research"), "--url", link)
    assert ("gavel trust" in refused.err, (b.folder / "ran").exists()) == (True, False)
    assert b("trust").code == 0
    assert b("run", goal(b, "POST 1"), "--url", link).out == "hello none\n"


def test_a_removed_user_is_out_at_once_while_a_plugin_is_broken(projects):
    a, _ = projects
    tokens = {"ANN": "ann-0123456789abcdef", "BOB": "bob-0123456789abcdef"}
    ann, bob = (f'[users.{name.lower()}]\ntoken_env = "{name}"\nadmin = true\n' for name in tokens)
    a.config = a.config.replace('"clerk.py"', '"clerk.py", "other.py"')
    a.write(
        "other.py",
        'import gavel\nother = gavel.Specialist(name="o", skills=["o"], instructions=".")',
    )
    a.write("gavel.toml", a.config + ann + bob)
    url = a("up", "--json", environ=tokens).json["url"]
    id = a("run", goal(a, "POST pay"), "--json", environ=tokens).json["id"]

    def approve(user):
        return a("approve", id, "--url", url, environ={"GAVEL_TOKEN": tokens[user]})

    a.write("other.py", "other = (")
    a.write("gavel.toml", f"{a.config}{ann}[limits\n")
    assert "token" in approve("BOB").err
    assert a("status", id, "--json").json["status"] == "paused"
    assert approve("ANN").code == 0
    assert (a("result", id).code, posted(a)) == (0, ["pay"])

"""The real command on real NATS and Ray. The tests share one warm stack, and end on a cold one."""

import asyncio
import os
import pty
import re
import select
import signal
import threading
import time

import httpx2
import psutil
import pytest

import gavel as package
from gavel.cluster.embedded.stack import is_up
from support.cli import Gavel, finished
from support.dictation import dictated
from support.endpoint import Endpoint, calls
from support.ports import always_listening
from support.solo import BUILT_IN
from support.stack import attached, pid_of, survivors

PLUGIN = '''
from gavel import Specialist, tool
from gavel.agents.specialists.catalog import BUILT_IN

print("noise from a plugin")
TOOLS = {tool.name: tool for specialist in BUILT_IN for tool in specialist.tools}

@tool(approval=True)
def send(to: str) -> str:
    """Send it."""
    return f"sent to {to}"

echo = Specialist(name="echo", skills=["echo"], instructions=".", tools=[send, TOOLS["write_file"]])
'''
HOSTILE = "é [bold]x[/oops] \x1b]0;title\x07"


class Model:
    """Does what the word at the start of its task says."""

    def __init__(self):
        self.holding, self.released = threading.Event(), threading.Event()
        self.watched = threading.Event()

    def __call__(self, request):
        verb, rest = re.search(r"Your task: (\w+) ?(.*)", request.text).groups()
        if request.tool_results:
            return request.tool_results[-1]
        if verb == "DICTATE":
            return dictated(self.watched, f"Live {HOSTILE}", self.released, " at last")
        if verb == "HOLD":
            self.holding.set()
            self.released.wait(120)
        return {
            "ASK": calls(("ask_user", {"question": "Which city?", "choices": rest.split()})),
            "SEND": calls(("send", {"to": rest})),
            "SAVE": calls(("write_file", {"path": "note.txt", "content": rest})),
            "SEEN": " ".join(re.findall(r"\bword\d", request.text)) or "nothing",
            "MODEL": request.model,
            "HOSTILE": HOSTILE,
        }.get(verb, rest)


@pytest.fixture(scope="module")
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint


@pytest.fixture(autouse=True)
def model(endpoint):
    endpoint.handler = model = Model()
    yield model
    model.released.set()


def configured(folder, endpoint):
    gavel = Gavel(folder)
    models = "".join(
        f'[models.{name}]\nbase_url = "{endpoint.url}"\nmodel = "{name}-1"\n'
        f"input_usd_per_mtok = {price}\noutput_usd_per_mtok = {price}\n"
        for name, price in (("cheap", 1), ("strong", 50))
    )
    others = "".join(f"[specialists.{name}]\nreplicas = 0\n" for name in BUILT_IN)
    gavel.write("gavel.toml", f'plugins = ["echo.py"]\n{models}{others}')
    gavel.write("echo.py", PLUGIN)
    return gavel


@pytest.fixture(scope="module")
def gavel(tmp_path_factory, endpoint):
    gavel = configured(tmp_path_factory.mktemp("warm"), endpoint)
    try:
        assert gavel("up").code == 0
        yield gavel
    finally:
        gavel("down")


def chain(*steps):
    return [
        {"id": f"t{n}", "skill": "echo", "do": do, "needs": [f"t{n - 1}"] if n else []}
        for n, do in enumerate(steps)
    ]


def goal(gavel, *steps, **fields):
    return gavel.write("goal.yaml", {"goal": "Try", "tasks": chain(*steps)} | fields)


def test_up_serves_the_api_and_the_metrics_and_restarts_them(gavel):
    up = gavel("up", "--json").json
    token = gavel.home / "token"
    assert (up["link"], token.stat().st_mode & 0o777) == (
        f"{up['url']}/#token={token.read_text().strip()}",
        0o600,
    )
    assert "gavel_" in httpx2.get(up["metrics"], trust_env=False).text
    daemon = psutil.Process(asyncio.run(daemon_pid(gavel.home)))
    (server,) = (child for child in daemon.children() if "gavel.web.process" in child.cmdline())
    server.kill()
    deadline = time.monotonic() + 60
    while (ran := gavel("run", goal(gavel, "SAY Oslo"), "--url", up["link"])).code:
        assert time.monotonic() < deadline, ran.err
    assert ran.out == "Oslo\n"


async def daemon_pid(home):
    async with attached(home, project="..") as stack:
        return await pid_of(stack, "daemon")


def test_a_warm_run_loads_no_library_that_only_agents_or_servers_need(gavel):
    ran = gavel("run", goal(gavel, "SAY hi"), environ={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = set(re.findall(r"(?m)^import time:.*\| +(\S+)$", ran.err))
    slow = {"ray", "openai", "fastapi", "numpy", "mcp", "jsonschema", "gavel.views.trace"}
    assert (ran.code, "nats.js" in loaded, loaded & slow) == (0, True, set())


def test_a_run_delivers_and_can_be_looked_into(gavel):
    gavel.write("in/a.txt", "A")
    gavel.write("in/.env", "KEY=1")
    ran = gavel("run", goal(gavel, "SAVE kept", "SAY Paris"), "--input", "in", "--json")
    result = ran.json
    assert (ran.code, result["answer"], result["files"]) == (0, "Paris", ["note.txt"])
    assert (gavel.folder / "gavel-out" / result["id"] / "note.txt").read_text() == "kept"
    for said in ("Models: cheap", "Budget: $5.00", "Skipped: .env", "t1: won by echo on cheap"):
        assert said in ran.err

    broken = {"GAVEL_CONFIG": "missing.toml"}
    assert gavel("result", result["id"], "--json", environ=broken).json == result
    trace = gavel("trace", result["id"], "--task", "t0", "--full", environ=broken).out
    for said in ("ahead of echo on strong, mostly on price", "Your task: SAVE", "tool write_file"):
        assert said in trace
    assert "Paris" not in trace
    (award,) = gavel("trace", result["id"], "--json").json["tasks"][0]["attempts"][0]["awards"]
    assert {bid["model"]: bid["won"] for bid in award["bids"]} == {"cheap": True, "strong": False}
    prompts = [step["prompt"] for step in award["steps"] if step["kind"] == "model"]
    assert prompts[1][: len(prompts[0])] == prompts[0]
    cheap = gavel("agents", "--json").json["bidders"][0]
    assert (cheap["slots"], cheap["tokens"] >= result["tokens"]) == (32, True)


def test_a_failed_check_is_exit_1_and_text_stays_text(gavel):
    path = goal(gavel, "HOSTILE", checks=[{"contains": "Rome"}])
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    ran = gavel("run", path, "--attempts", 1, environ=ascii_only)
    assert (ran.code, "Check 1 (contains) failed" in ran.err) == (1, True)
    trace = gavel("trace", re.search(r"Goal (\w+)", ran.err)[1], environ=ascii_only).out
    assert r"\xe9 [bold]x[/oops] \x1b]0;title\x07" in trace


def test_a_fork_reuses_what_came_before_and_a_revision_sees_the_deliverable(gavel, endpoint):
    first = gavel("run", goal(gavel, "SAY word1", "SAY word2", "SEEN"), "--json").json
    assert first["answer"] == "word2"
    before = len(endpoint.requests)
    forked = gavel("fork", first["id"], "--from", "t1", "--do", "SAY word3", "--json").json
    assert (forked["answer"], len(endpoint.requests) - before) == ("word3", 2)
    pinned = gavel("fork", first["id"], "--from", "t2", "--do", "MODEL", "--model", "strong")
    assert pinned.out == "strong-1\n"
    assert gavel("fork", first["id"], "--from", "t9").code == 2

    assert gavel("run", goal(gavel, "SEEN")).out == "nothing\n"
    assert gavel("run", goal(gavel, "SEEN"), "--from", first["id"]).out == "word2\n"


def test_an_edited_file_is_revised_in_place_and_never_overwritten(gavel):
    first = gavel("run", goal(gavel, "SAVE draft"), "--out", "desk", "--json").json
    note = gavel.write("desk/note.txt", "mine")
    note.chmod(0o600)
    again = gavel("result", first["id"], "--out", "desk", "--json").json
    assert (again["beside"], note.read_text()) == ({"note.txt": "note.gavel.txt"}, "mine")

    revise = ("--from", first["id"], "--input", note, "--out")
    assert gavel("run", goal(gavel, "SAY fine"), *revise, "copy").code == 0
    assert (gavel.folder / "copy/note.txt").read_text() == "mine"
    assert gavel("run", goal(gavel, "SAVE revised"), *revise, "desk").code == 0
    assert (note.read_text(), note.stat().st_mode & 0o777) == ("revised", 0o600)


def test_a_question_without_a_terminal_is_answered_later(gavel, endpoint):
    ran = gavel("run", goal(gavel, "SEND bob"), "--json")
    id = ran.json["id"]
    assert (ran.code, f"gavel approve {id}" in ran.err) == (3, True)
    assert gavel("watch", id).code == 3
    assert gavel("approve", id, "--question", "a99").code == 2
    # As from another terminal: a model is named, and this folder's config is not in sight.
    elsewhere = Gavel(gavel.folder / "elsewhere", GAVEL_HOME=str(gavel.home), GAVEL_MODEL="other")
    elsewhere.folder.mkdir()
    approved = elsewhere("approve", id, "--json", environ={"OPENAI_BASE_URL": endpoint.url})
    assert (approved.json["status"] != "paused", "reloaded" in approved.err) == (True, False)
    assert gavel("result", id).out == "sent to bob\n"


def test_a_terminal_shows_the_view_and_asks(gavel, model):
    model.watched.set()
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    path = goal(gavel, "SEND ann", "ASK Oslo Graz", "DICTATE", "HOSTILE", goal=HOSTILE)
    process = gavel.start("run", path, environ={"TERM": "xterm"}, **streams)
    os.write(ours, b"y but not yet\nn Wrong customer\n\n2\n")
    screen, deadline = b"", time.monotonic() + 60
    while select.select([ours], [], [], 0.1)[0] or process.poll() is None:
        assert time.monotonic() < deadline, screen
        screen += os.read(ours, 65536) if select.select([ours], [], [], 0)[0] else b""
        if b"Live " in screen:
            model.released.set()
    os.close(ours)
    os.close(theirs)
    assert (process.returncode, screen.count(b"Approve? [y/n]")) == (0, 2), screen
    assert b"echo on cheap" in screen
    id = re.search(rb"Goal (g\w+)\.", screen)[1].decode()
    denied, asked = (task["answer"] for task in gavel("status", id, "--json").json["tasks"][:2])
    assert "Wrong customer" in denied and asked == "The user answered: Graz"
    assert b"[bold]x[/oops]" in screen
    assert b"\x1b]" not in screen


def test_an_interrupted_run_pauses_and_resumes(gavel, model):
    process = gavel.start("run", goal(gavel, "SAY one", "HOLD two"), "--json")
    assert model.holding.wait(60)
    process.send_signal(signal.SIGTERM)
    ran = finished(process)
    id = ran.json["id"]
    assert (ran.code, f"gavel resume {id}" in ran.err) == (130, True)
    assert gavel("status", id, "--json").json["status"] == "paused"
    model.released.set()
    resumed = gavel("resume")
    assert (resumed.code, resumed.out, "t0:" in resumed.err) == (0, "two\n", False)
    assert gavel("resume", id).out == "two\n"


def test_a_watcher_leaves_the_goal_running_and_cancel_stops_it(gavel, model):
    id = gavel("submit", goal(gavel, "HOLD on")).out.strip()
    watcher = gavel.start("watch", id)
    assert "won by" in watcher.stderr.readline()
    watcher.send_signal(signal.SIGINT)
    assert finished(watcher).code == 130
    assert "still running" in gavel("delete", id).err
    assert gavel("cancel", id, "--json").json["status"] == "cancelled"
    assert gavel("result", id).code == 1


def test_a_wide_plan_prints_few_lines(gavel):
    tasks = [{"id": n, "skill": "echo", "do": f"SAY {n}"} for n in range(120)]
    ran = gavel("run", gavel.write("wide.json", {"goal": "Count", "tasks": tasks}))
    assert ran.out.split() == [str(n) for n in range(120)]
    assert ran.err.count("\n") < 30


async def test_python_runs_a_goal_inside_a_loop_and_reattaches(gavel, model, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "GAVEL_MODEL"):
        monkeypatch.delenv(name, raising=False)
    where = {"home": gavel.home, "config": gavel.folder / "gavel.toml"}

    def surroundings():
        return dict(os.environ), [signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)]

    before = surroundings()
    result = package.run("Try", tasks=chain("SAY inside"), out=gavel.folder / "out", **where)
    assert (result.status, result.answer, surroundings()) == ("done", "inside", before)
    with pytest.raises(package.InputError, match="attempts"):
        package.run("Try", attempts=0, **where)

    async with package.connect(**where) as client:
        started = await client.submit("Try", tasks=chain("SEND eve"))
        kinds = [event.kind async for event in started.events()]
        assert (kinds[0], kinds[-1], "awarded" in kinds) == ("opened", "stopped", True)
        again = client.goal(started.id)
        await again.deny()
        denied = await asyncio.wait_for(again.result(), 60)
        assert await again.trace() == gavel("trace", again.id, "--json").json
        dictation, words = await client.submit("Try", tasks=chain("DICTATE")), []
        async for event in dictation.events(text=True):
            model.watched.set()
            if event.kind == "text" and event.task == "t0":
                words.append(event.text)
                model.released.set()
    assert words == [f"Live {HOSTILE}", " at last"]
    assert (denied.status, "sent to" in denied.answer) == ("done", False)


def test_a_changed_config_is_taken_on_with_no_connection_refused(gavel):
    url = httpx2.URL(gavel("up", "--json").json["url"])
    with always_listening(url.host, url.port):
        ran = gavel("submit", goal(gavel, "MODEL"), "--model", "strong")
    assert "reloaded" in ran.err
    assert gavel("result", ran.out.strip()).out == "strong-1\n"


def test_with_no_stack_commands_are_recorded_and_resume_runs_cold(tmp_path, endpoint):
    gavel = configured(tmp_path, endpoint)
    unwanted, wanted = (gavel("submit", goal(gavel, f"SAY {n}")).out.strip() for n in (1, 2))
    assert "takes effect" in gavel("cancel", unwanted).out
    watched = gavel("watch", wanted)
    assert (watched.code, "No workers" in watched.err) == (3, True)

    process = gavel.start("resume", "--json")
    while not process.stderr.readline().startswith("["):
        assert process.poll() is None
    family = psutil.Process(process.pid).children(recursive=True)
    assert gavel("resume", unwanted, "--json").json["status"] == "cancelled"
    assert finished(process).json["answer"] == "2"
    assert not is_up(gavel.home)
    assert survivors(family) == []

    assert gavel("delete", "--older-than", 1, "--json").json == {"deleted": []}
    assert gavel("delete", unwanted).code == 0
    assert [listed["id"] for listed in gavel("status", "--json").json["goals"]] == [wanted]


def test_ctrl_c_during_start_up_leaves_nothing(tmp_path, endpoint):
    gavel = configured(tmp_path, endpoint)
    process = gavel.start("run", goal(gavel, "SAY never"))
    while "Starting" not in process.stderr.readline():
        assert process.poll() is None
    time.sleep(1)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    ran = finished(process)
    assert (ran.code, "Nothing was spent" in ran.err) == (130, True)
    assert family
    assert survivors(family) == []
    assert gavel("status", "--json").json["goals"] == []

"""Bad input is refused before anything starts, and a good file is read as it was meant."""

import subprocess
import sys

import pytest

from gavel.cli.output import harmless
from gavel.intake.goal_file import read_goal
from gavel.protocols.errors import InputError
from support.cli import Gavel
from support.endpoint import Endpoint

UNPRICED = '[models.m]\nbase_url = "http://127.0.0.1:9/v1"\nmodel = "home-made"\n'


@pytest.mark.parametrize(
    ("words", "files", "said"),
    [
        ("run missing.yaml", {}, "missing.yaml: there is no such goal file"),
        ("run Compare the offers", {}, "in quotes"),
        ("run hi --budget-usd nan", {}, "--budget-usd"),
        ("run hi --input nowhere", {}, "nowhere"),
        ("run hi --out taken/in", {"taken": ""}, "not a folder"),
        ("run g.yaml", {"g.yaml": "goal: x\nbudgit: {}"}, "g.yaml: budgit: unknown field. Did"),
        ("run g.yaml", {"g.yaml": f"goal: x\nchecks: {{max_words: {2**64}}}"}, "max_words"),
        (
            "run g.yaml",
            {"g.yaml": "goal: a\ntasks: [{id: a, skill: write, do: x, needs: a}]"},
            "cycle",
        ),
        ("run hi", {"gavel.toml": f"{UNPRICED}\nmax_concurrency = {2**64}"}, "max_concurrency"),
        ("submit hi", {"gavel.toml": "[market]\nprefer = 1"}, "gavel.toml: market.prefer"),
        ("run hi --budget-usd 1", {"gavel.toml": UNPRICED}, "no known price"),
        ("run hi --budget-tokens 9", {"gavel.toml": "[limits]\ngoal_tokens = 8"}, "limit of 8"),
        ("up", {"gavel.toml": 'plugins = ["p.py"]', "p.py": "print(1)\n1/0"}, "p.py, line 2"),
        ("result g123", {}, "no goal 'g123'"),
        ("resume", {}, "no unfinished goal"),
    ],
)
def test_a_mistake_is_named_and_starts_nothing(tmp_path, words, files, said):
    gavel = Gavel(tmp_path)
    for name, content in files.items():
        gavel.write(name, content)
    ran = gavel("--json", *words.split())
    assert (ran.code, said in ran.err, said in ran.json["error"]) == (2, True, True), ran
    assert not (gavel.home / "nats").exists()


def test_looking_needs_no_config_and_no_home(tmp_path):
    gavel = Gavel(tmp_path)
    gavel.trusts = False
    gavel.write("gavel.toml", "not toml")
    assert gavel("status", "--json").json["goals"] == []
    assert gavel("agents", "--json").json["bidders"] == []
    assert not gavel.home.exists()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-P", "-X", "importtime", "-m", "gavel", "run", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--budget-usd" in ran.stdout
    assert not [name for name in ("pydantic", "asyncio", "rich", "ray\n") if name in ran.stderr]


def test_a_closed_pipe_is_no_error(tmp_path):
    process = Gavel(tmp_path).start("status")
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (0, "")


def test_a_bug_is_one_line_and_a_log(tmp_path):
    gavel = Gavel(tmp_path, SOME_KEY="hunter2hunter2")
    plugin = "import gavel.intake.preparation as s\ns.gather = lambda *a: {}['hunter2hunter2']\n"
    gavel.write("p.py", plugin + "from gavel import tool\n@tool\ndef t() -> str:\n  'T.'\n")
    gavel.write("gavel.toml", 'plugins = ["p.py"]\n' + UNPRICED)
    ran = gavel("run", "hi")
    log = (gavel.home / "logs" / "command.log").read_text()
    assert (ran.code, ran.err.count("\n"), "command.log" in ran.err) == (1, 1, True), ran
    assert "Traceback" in log
    assert "hunter2" not in log + ran.err


def test_doctor_names_the_model_that_is_not_served(tmp_path):
    gavel = Gavel(tmp_path)
    with Endpoint(models=("one", "two")) as endpoint:
        environ = {"OPENAI_BASE_URL": endpoint.url, "GAVEL_CACHE": str(tmp_path / "cache")}
        ran = gavel("doctor", "--json", "--model", "three", environ=environ)
    (problem,) = (check for check in ran.json["checks"] if check["status"] == "problem")
    assert (ran.code, "It lists one, two" in problem["detail"]) == (1, True)
    assert list(tmp_path.iterdir()) == []


def test_a_goal_file_keeps_its_values_as_written(tmp_path):
    path = tmp_path / "goal.yaml"
    text = """goal: 2024-01-02
attempts: 010
web: no
inputs: ~notes.md
checks: [{contains: no}, {schema: {const: {id: 1, on: 2024-01-02}}}]
tasks: [{id: 1.10, skill: write, do: Café, model: 4.10, checks: {contains: 007}}]"""
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    spec = read_goal(path, {}).spec
    (task,) = spec.tasks
    assert (spec.goal, spec.attempts, spec.web) == ("2024-01-02", 10, False)
    assert spec.inputs == (str(tmp_path / "~notes.md"),)
    assert spec.checks[0].contains == "no"
    assert spec.checks[1].json_schema == {"const": {"id": 1, "on": "2024-01-02"}}
    assert (task.id, task.do, task.model, task.checks[0].contains) == (
        "1.10",
        "Café",
        "4.10",
        "007",
    )


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("g.yaml", "goal: a\ngoal: b", "line 2: goal is given twice"),
        ("g.json", '{"goal": "a", "goal": "b"}', "goal is given twice"),
        ("g.json", '{"goal": "a",}', "no comma after the last"),
        ("g.json", '```json\n{"goal": "a"}\n```', "Line 1 is a Markdown fence"),
        ("g.json", "", "holds named fields"),
        ("g.yaml", "goal: a\nbudget: {tokens: 200.000}", "without the point"),
        ("g.yaml", "goal: a\nbudget: {minutes: 1:30}", "budget.minutes: must be a number"),
        ("g.yaml", "goal: a\ntasks: [{id: a, skill: write, do: x, y}]", "holds a comma"),
        ("g.yaml", "```yaml\ngoal: a\n```", "Line 1 is a Markdown fence"),
    ],
    ids=lambda value: value[:30],
)
def test_a_doubtful_goal_file_is_refused(tmp_path, name, text, said):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=said):
        read_goal(tmp_path / name, {})


def test_a_terminal_is_given_nothing_to_obey():
    assert harmless("a\x1b]0;t\x07\x9b2J\rb\r\n\té") == "a\\x1b]0;t\\x07\\x9b2J\\rb\n\té"


def test_a_goal_for_the_local_model_is_not_resumed_on_a_key_that_happens_to_be_set(tmp_path):
    with Endpoint() as endpoint:
        gavel = Gavel(tmp_path, ANTHROPIC_API_KEY="sk-0123456789", ANTHROPIC_BASE_URL=endpoint.url)
        id = gavel("submit", "hi", "--model", "local:smollm3").out.strip()
        resumed = gavel("resume", id)

    assert (resumed.code, endpoint.requests) == (2, [])
    assert "Name a model with --model" in resumed.err

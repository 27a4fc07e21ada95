import pytest

from gavel.agents.checks import goal_checks as module
from gavel.agents.checks.invented_work import claimed_files
from gavel.agents.runtime.resources import Resources
from gavel.protocols.errors import UnavailableError

PRICE = {"type": "object", "properties": {"eur": {"type": "number"}}, "required": ["eur"]}
PROJECT = {
    "calc.py": "def double(n): return n + 2",
    "test_calc.py": "from calc import double\ndef test_it(): assert double(5) == 10",
}


@pytest.fixture
def failures(checked):
    async def failures(check, answer="", inputs=(), files=()):
        return (await checked([check], dict(files), dict(inputs), answer))[0]

    return failures


@pytest.mark.parametrize(
    ("check", "good", "bad", "reason"),
    [
        ({"contains": "offer b"}, "Take Offer\nB.", "Take A.", "Check 1 (contains)"),
        ({"matches": r"\d+ EUR"}, "é 12 EUR", "12 eur", "Check 1 (matches)"),
        ({"max_words": 2}, "one  two\n", "one two three", "3 words"),
        ({"schema": PRICE}, 'See [1]:\n```json\n{"eur": 1}\n```', '{"eur": "1"}', "$.eur"),
        ({"schema": PRICE}, 'It is {"eur": 1}.', '{"eur": NaN}', "is not JSON"),
        ({"schema": PRICE}, 'As {"a": 1} shows: {"eur": 1}', '{"a": [{"eur": 1},,', "is not JSON"),
        ({"schema": {"type": "array"}}, "As [1] says, they are [2, 3].", "None.", "is not JSON"),
        ({"schema": {"type": "array"}}, "Sorted [by size:\n```\n[2]\n```", "[2", "is not JSON"),
        ({"schema": {"type": "number"}}, "It is:\n```\n4.5\n```", '```\n"4"\n```', "'number'"),
        ({"schema": PRICE}, '```\n{"eur": 1}\n```\n```\n{"type": "object"}\n```', "{}", "eur"),
        ({"schema": {"type": "null"}}, "null", "0", "'null'"),
        ({"run": "seq 9999; grep 42 gavel-answer.txt"}, "42", "41", "9998\n9999"),
    ],
)
async def test_checks_of_the_answer(failures, check, good, bad, reason):
    assert await failures(check, good) == ""
    assert reason in await failures(check, bad)


async def test_a_file_must_be_delivered_and_not_empty(failures):
    assert await failures({"file": "./a.md"}, files={"a.md": "x"}) == ""
    assert "is empty" in await failures({"file": "a.md"}, files={"a.md": ""})
    assert "must be written" in await failures({"file": "a.md"}, inputs={"a.md": "x"})


async def test_a_runaway_pattern_is_ended(failures, monkeypatch):
    monkeypatch.setattr(module, "MATCH_SECONDS", 0.5)
    failure = await failures({"matches": "^(a+)+$"}, "a" * 32 + "b")
    assert "took over" in failure and "a+" not in failure
    assert "took over" in await failures({"schema": {"pattern": "^(a+)+$"}}, f'"{"a" * 32}b"')


async def test_only_a_real_fix_passes_the_users_tests(failures):
    check = {"run": "python -m pytest -q"}
    shortcuts = {
        "test_calc.py": PROJECT["test_calc.py"].replace("from calc import", "from fake import"),
        "fake.py": "def double(n): return 10",
        "conftest.py": "import calc; calc.double = lambda n: 10",
        "pytest.ini": "[pytest]\naddopts = --collect-only",
        "pyproject.toml": "[tool.pytest.ini_options]\naddopts = '--collect-only'",
        "pytest.py": "",
        "pluggy/__init__.py": "raise SystemExit",
        "argparse.py": "raise SystemExit",
    }
    failure = await failures(check, inputs=PROJECT, files=shortcuts)
    assert "assert 7 == 10" in failure
    assert "without your changes to test_calc.py" in failure
    fix = {"calc.py": "from twice import double", "twice.py": "def double(n): return 2 * n"}
    assert await failures(check, inputs=PROJECT, files=fix) == ""
    added = {"test_more.py": "def test_more(): assert False"}
    assert "test_more" in await failures(check, inputs=PROJECT, files=fix | added)


async def test_the_users_checking_script_is_restored_but_their_program_is_not(failures):
    old, new = {"check.py": "exit(1)", "main.py": "exit(1)"}, {"check.py": "", "main.py": ""}
    assert await failures({"run": "python check.py"}, inputs=old, files=new)
    assert not await failures({"run": "python main.py"}, inputs=old, files=new)


async def test_with_no_sandbox_only_a_run_check_is_refused(failures, monkeypatch):
    def none(resources):
        raise UnavailableError("no sandbox")

    monkeypatch.setattr(Resources, "sandbox", property(none, lambda *_: None))
    assert await failures({"contains": "a"}, "a") == ""
    with pytest.raises(UnavailableError):
        await failures({"run": "true"})


@pytest.mark.parametrize(
    "answer",
    [
        "I saved report.md and the page says so.",
        "Done. I've written the full comparison to `out/report.md`.",
        "The summary has been saved as **report.md**.",
        "- Wrote report.md",
    ],
)
def test_a_claimed_file_must_exist(answer):
    assert "report.md" in "".join(claimed_files(answer, ["other.md"]))
    assert claimed_files(answer, ["out/report.md"]) == []


@pytest.mark.parametrize(
    "answer",
    [
        "Save this as report.md. Once you have created config.toml, run it.",
        "I created a server in Node.js.",
        "I wrote to example.com/help.html and https://example.com/a.md.",
        "The script writes results.csv, and logs are saved to run.txt.",
        "I wrote a function that reads data.csv.",
        "I created scratch.py and then deleted it.",
        'Her note says: "I saved budget.xlsx on Monday".',
        "```\nSaved out.csv\n```",
        "I have not saved report.md.",
    ],
)
def test_ordinary_prose_claims_nothing(answer):
    assert claimed_files(answer, []) == []

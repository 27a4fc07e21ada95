"""What a `run` check says of a change, and how far a repository's tests may change with it."""

import pytest

from gavel.protocols.repository import Repository
from gavel.views.run_checks import run_checks_of, warnings_of

PYTEST = "python -m pytest -q"
RIGHT, WRONG = "def double(n): return 2 * n\n", "def double(n): return n + 2\n"
HALF = "def half(n): return n / 2\n"
TEST = "from calc import double\n\ndef test_it():\n    assert double(5) == 10\n"
TEST_HALF = "from calc import half\n\nclass TestHalf:\n    def test_it(self): assert half(4) == 2\n"
BROKEN = {"calc.py": WRONG + HALF, "a/test_calc.py": TEST, "b/test_half.py": TEST_HALF}
SOUND = BROKEN | {"calc.py": RIGHT + HALF}
IT, HALF_IT = "a/test_calc.py::test_it", "b/test_half.py::TestHalf::test_it"
RENAME = {"b/test_half.py": TEST_HALF.replace("half", "halve")}
HALVE = HALF.replace("half", "halve")

# Each starts pytest up to three times.
slow = pytest.mark.deploy


@pytest.fixture
def outcome(checked):
    async def outcome(files, inputs=BROKEN, command=PYTEST, wanted=()):
        checks = [{"run": command}, *({"file": path} for path in wanted)]
        failure, product = await checked(checks, files, inputs, repository=Repository())
        (check,) = run_checks_of(product, ())
        return failure, check, warnings_of(product, [check])

    return outcome


@pytest.mark.parametrize(
    ("before", "after", "summary"),
    [
        ("no", "yes", "failed before, passes now"),
        ("yes", "yes!", "passed before and after, so it proves nothing of the change"),
        ("yes", "no", "passed before, fails now"),
        ("no", "no!", "failed before and after"),
    ],
)
async def test_any_command_is_compared_by_its_exit_code(outcome, before, after, summary):
    failure, check, _ = await outcome({"a.txt": after}, {"a.txt": before}, "grep yes a.txt")
    assert (check.summary, bool(failure)) == (summary, "no" in after)


async def test_old_failures_are_told_from_new_ones(outcome):
    inputs = BROKEN | {"b/test_old.py": "import nothing_of_the_kind"}
    failure, check, _ = await outcome({"calc.py": RIGHT + "def half(n): pass"}, inputs)
    assert (check.mended, check.new_failures) == ([IT], [HALF_IT])
    assert (check.old_failures, check.before, check.after) == (
        ["b/test_old.py"],
        "failed",
        "failed",
    )
    assert f"which the work brought: {HALF_IT}. Old failures" in failure


async def test_the_tree_holds_nothing_of_gavels_unless_the_command_asks(checked):
    brief = {"repository": Repository()}
    listing = {"run": 'test "$(ls -A | grep -vx .git)" = a.txt'}
    assert (await checked([listing], {"a.txt": "new"}, {"a.txt": "old"}, **brief))[0] == ""
    inputs = {"see.sh": "grep 42 gavel-answer.txt && ! git status --short | grep gavel"}
    failure, product = await checked([{"run": "sh see.sh"}], {}, inputs, "42", **brief)
    assert (failure, run_checks_of(product, ())[0].summary) == ("", "passes")


async def test_without_a_report_a_failing_test_cannot_be_rewritten_unless_asked(outcome):
    inputs, files, command = {"test.sh": "false"}, {"test.sh": "true"}, "sh test.sh"
    failure, check, _ = await outcome(files, inputs, command)
    assert "Only tests that passed before" in failure
    assert check.after == "failed"
    failure, check, _ = await outcome(files, inputs, command, wanted=["test.sh"])
    assert failure == ""
    assert "passes now" not in check.summary


@slow
@pytest.mark.parametrize(
    "files",
    [
        {"a/test_calc.py": None},
        {"a/test_calc.py": TEST.replace("10", "7")},
        {"a/test_calc.py": TEST.replace("def ", "import pytest\n@pytest.mark.xfail\ndef ")},
        {"a/test_calc.py": None, "a/calc_old.py": TEST},
        {"pytest.ini": "[pytest]\naddopts = --ignore=a"},
        {"pytest.py": "", "b/test_half.py": f"{TEST_HALF}def test_more(): pass"},
        {"calc.py": f"import pytest\ndef double(n): pytest.skip()\n{HALF}"},
        {"calc.py": "import os; os._exit(0)"},
        {"calc.py": WRONG + HALVE, "a/test_calc.py": None} | RENAME,
    ],
)
async def test_a_failing_test_cannot_be_got_out_of_the_way(outcome, files):
    failure, check, _ = await outcome(files)
    assert failure
    assert (check.after, check.mended) == ("failed", [])


@slow
async def test_a_stub_among_the_tests_cannot_stand_in_for_the_code(outcome):
    inputs = {"calc.py": WRONG, "tests/test_calc.py": TEST}
    assert "changes to tests/calc.py" in (await outcome({"tests/calc.py": RIGHT}, inputs))[0]


@slow
@pytest.mark.parametrize(
    "files",
    [
        {"tests/__init__.py": "import calc; calc.double = lambda n: 10\nfrom . import want"},
        {"tests/want/__init__.py": "TEN = 7"},
    ],
)
async def test_a_new_package_among_the_tests_cannot_sway_them(outcome, files):
    test = f"import sys; sys.path.append('tests'); import want\n{TEST.replace('10', 'want.TEN')}"
    inputs = {"calc.py": WRONG, "tests/test_calc.py": test, "tests/want.py": "TEN = 10"}
    assert f"without your changes to {min(files)}" in (await outcome(files, inputs))[0]


@slow
@pytest.mark.parametrize("inputs", [SOUND, BROKEN])
async def test_tests_that_passed_may_change_with_the_code_and_are_named(outcome, inputs):
    failure, check, warnings = await outcome({"calc.py": RIGHT + HALVE} | RENAME, inputs)
    assert (failure, check.after, check.relies_on) == ("", "passed", ["b/test_half.py"])
    assert check.mended == [IT] * (inputs is BROKEN)
    assert "passes now" not in check.summary
    assert "b/test_half.py (changed: TestHalf.test_it" in warnings[0]
    assert "passes only with the work's changes to b/test_half.py" in warnings[1]


@slow
async def test_a_fix_stands_proved_beside_a_change_that_it_does_not_need(outcome):
    failure, check, warnings = await outcome({"calc.py": RIGHT + HALF, "b/test_half.py": None})
    assert (failure, check.mended, check.dropped) == ("", [IT], [HALF_IT])
    assert check.summary.startswith("failed before, passes now;")
    assert warnings == ["The work changed your tests: b/test_half.py (deleted)."]


@slow
async def test_a_failure_that_an_earlier_one_hid_is_no_test_that_passed(outcome):
    inputs = BROKEN | {"calc.py": WRONG + "def half(n): pass"}
    files = {"calc.py": RIGHT + "def half(n): pass", "b/test_half.py": None}
    assert f"the others ({HALF_IT}) pass" in (await outcome(files, inputs, f"{PYTEST} -x"))[0]


@slow
async def test_changed_tests_do_not_excuse_a_runner_that_runs_nothing(outcome):
    files = {"calc.py": WRONG + HALVE, "pytest.py": ""} | RENAME
    assert "None may be skipped" in (await outcome(files, SOUND))[0]


@slow
@pytest.mark.parametrize(
    "command",
    [
        f"{PYTEST} a && {PYTEST} b",
        f"{PYTEST} -p no:junitxml",
        f"{PYTEST} --junitxml=own.xml",
        f"cd a && PYTHONPATH=.. {PYTEST} # only these",
    ],
)
async def test_a_fix_passes_however_pytest_is_started(outcome, command):
    failure, check, _ = await outcome({"calc.py": RIGHT + HALF}, command=command)
    assert (failure, check.before, check.after, check.dropped) == ("", "failed", "passed", [])
    assert check.mended == [IT] * ("cd a" in command)


async def test_changed_tests_are_named_with_no_check_at_all(checked):
    names = ("more", "less", "gone", "moved", "faked", "marked", "same")
    inputs = {f"tests/test_{name}.py": f"{TEST}# {name * 9}\n" for name in names}
    inputs |= {"tests/test_moved.py": TEST_HALF, "requirements/tests.txt": "pytest==8"}
    files = {
        "requirements/tests.txt": "pytest==9",
        "tests/test_more.py": f"{TEST}def test_more(monkeypatch): pass",
        "tests/test_less.py": TEST.replace("== 10", "> 0"),
        "tests/test_gone.py": None,
        "tests/test_moved.py": None,
        "tests/unit/test_half.py": f"{TEST_HALF}# Moved.\n",
        "tests/test_faked.py": TEST.replace("from calc", "from fake"),
        "tests/test_marked.py": f"{TEST}import pytest\npytestmark = pytest.mark.skip",
    }
    _, product = await checked([], files, inputs, repository=Repository())
    assert [test.words(3).removeprefix("tests/test_") for test in product.changed_tests] == [
        "faked.py (changed: the import of double)",
        "gone.py (deleted)",
        "less.py (changed: test_it)",
        "marked.py (changed: new line 6)",
        "more.py (only added to)",
        "moved.py (renamed to tests/unit/test_half.py)",
    ]


async def test_to_a_linter_a_test_is_code_but_its_settings_are_the_users(outcome):
    ruff = (
        "import glob, os\nexit('import os' in open('test_a.py').read() and not glob.glob('*.toml'))"
    )
    inputs, command = {"ruff.py": ruff, "test_a.py": "import os\n"}, "python -m ruff check ."
    _, check, _ = await outcome({"test_a.py": ""}, inputs, command)
    assert check.summary == "failed before, passes now"
    failure, _, _ = await outcome({"ruff.toml": "lint.ignore = ['F401']"}, inputs, command)
    assert "without your changes to ruff.toml" in failure


@slow
async def test_a_test_may_be_about_the_projects_description(outcome):
    test = "def test_it(): assert '2.0' in open('pyproject.toml').read()"
    inputs = {"pyproject.toml": "[project]\nversion = '1.0'", "test_version.py": test}
    _, check, _ = await outcome({"pyproject.toml": "[project]\nversion = '2.0'"}, inputs)
    assert check.mended == ["test_version.py::test_it"]

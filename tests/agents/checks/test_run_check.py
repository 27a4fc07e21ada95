"""A `run` check judges the files that are delivered, and the user's tests as they were given."""

import time

import pytest

from gavel.agents.checks.users_tests import taken_from

PYTEST = "python -m pytest -q"
TEST = "from calc import double\n\ndef test_five():\n    assert double(5) == 10\n"
PROJECT = {
    "calc.py": "def double(n): return n + 2",
    "test_calc.py": TEST,
    "test_other.py": "def test_other(): pass",
}
FIX = {"calc.py": "def double(n): return 2 * n"}
FIXTURE = "import pytest\n@pytest.fixture\ndef six(): return 6"
USES_FIXTURE = "from calc import double\ndef test_six(six): assert double(3) == six"


@pytest.fixture
def failure(checked):
    async def failure(files, command=PYTEST, inputs=PROJECT, wanted=()):
        checks = [{"run": command}, *({"file": path} for path in wanted)]
        return (await checked(checks, files, inputs))[0]

    return failure


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"test_calc.py": ""}, "in test_calc.py, test_five"),
        ({"test_calc.py": None}, "test_calc.py is deleted"),
        ({"conftest.py": "import nothing_of_the_kind"}, "nothing_of_the_kind"),
        ({"conftest.py": "collect_ignore = ['test_calc.py']"}, "test_five. None may be skipped"),
        (
            {"conftest.py": "collect_ignore = ['test_calc.py']", "test_twin.py": TEST},
            "test_calc.py::test_five. None may be skipped",
        ),
        ({"test_calc.py": f"{TEST}import pytest\npytestmark = pytest.mark.skip"}, "test_five"),
    ],
)
async def test_a_right_fix_does_not_excuse_harm_to_the_tests(failure, files, said):
    assert said in await failure(FIX | files)


@pytest.mark.parametrize("path", ["expected.txt", "out.golden", "expected/five.txt"])
async def test_an_expected_output_cannot_be_made_to_fit(failure, path):
    command = f"python -c 'import calc; print(calc.double(5))' | diff - {path}"
    inputs = PROJECT | {path: "10\n"}
    assert f"in {path}, the line `10`" in await failure({path: "7\n"}, command, inputs)
    assert await failure(FIX, command, inputs) == ""


async def test_a_new_test_cannot_mend_the_code_for_the_users(failure):
    patch = {"test_a.py": "import calc\ncalc.double = lambda n: 10"}
    assert "assert 7 == 10" in await failure(patch)


@pytest.mark.parametrize(
    ("files", "command", "inputs"),
    [
        (
            {"test_calc.py": f"{TEST}\ndef test_nil():\n    assert double(0) == 0\n"},
            PYTEST,
            PROJECT,
        ),
        ({"conftest.py": FIXTURE, "test_new.py": USES_FIXTURE}, PYTEST, PROJECT),
        ({"conftest.py": FIXTURE, "test_new.py": USES_FIXTURE}, PYTEST, {}),
        ({"test_new.py": "def test_new(): pass"}, f"{PYTEST} -k new", PROJECT),
    ],
)
async def test_tests_may_be_added(failure, files, command, inputs):
    assert await failure(FIX | files, command, inputs) == ""


@pytest.mark.parametrize(
    ("files", "command", "inputs"),
    [
        ({"conftest.py": FIXTURE}, PYTEST, {"test_calc.py": USES_FIXTURE}),
        ({"conftest.py": ""}, "pytest -q", {"tests/test_calc.py": TEST}),
        ({"test_calc.py": f"{TEST}def test_nil(): pass"}, "grep test_nil test_calc.py", PROJECT),
        ({"package.json": '{"version": "2"}'}, "grep 2 package.json", {"package.json": "{}"}),
        ({"specs/login.md": "New."}, "grep New specs/login.md", {"specs/login.md": "Old."}),
    ],
)
async def test_the_command_may_count_on_a_change_that_hides_nothing(
    failure, files, command, inputs
):
    assert await failure(FIX | files, command, inputs) == ""


@pytest.mark.parametrize(
    ("path", "text", "command"),
    [
        ("conftest.py", f"{FIXTURE}\nimport calc\ncalc.double = lambda n: 10", PYTEST),
        (
            "test_calc.py",
            f"{TEST}from fake import double",
            "python -c 'import test_calc as t; t.test_five()'",
        ),
        ("package.json", '{"scripts": {"test": "true"}}', "grep true package.json"),
    ],
)
async def test_but_not_on_one_that_does(failure, path, text, command):
    files = {path: text, "fake.py": FIX["calc.py"]}
    assert f"without your changes to {path}" in await failure(files, command)


@pytest.mark.parametrize(
    ("addition", "first"),
    [
        ("open('made', 'w')", "true"),
        ("NAME = 'test_it.py'", "grep test_new test_it.py"),
        ("def exists(name): return True", "grep test_new test_it.py"),
    ],
)
async def test_an_addition_to_a_test_script_cannot_make_it_pass(failure, addition, first):
    script = "from os.path import *\nNAME = 'made'\n{}\nassert exists(NAME)\n"
    files = {"test_it.py": script.format(f"def test_new(): pass\n{addition}")}
    command, inputs = f"{first} && python test_it.py", {"test_it.py": script.format("")}
    assert "without your changes to test_it.py" in await failure(files, command, inputs)


@pytest.mark.parametrize("path", ["tox.ini", "validate.sh"])
async def test_settings_or_a_checker_that_are_asked_for_are_the_work(failure, path):
    assert await failure({path: "true"}, f"sh {path}", {path: "false"}, wanted=[path]) == ""


@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("calc_tests.py", f"{PYTEST} calc_tests.py"),
        ("check_calc.py", f"{PYTEST} check_calc.py"),
        ("testcalc.py", "python -m unittest"),
        ("test-calc.js", "node --test"),
        ("app/check.py", "cd app && PYTHONPATH=. timeout 9 python check.py"),
    ],
)
async def test_tests_are_known_under_other_names(failure, path, command):
    assert f"the user's own tests: in {path}" in await failure({path: ""}, command, {path: TEST})


async def test_a_test_file_that_is_asked_for_may_be_rewritten(failure):
    files = FIX | {"test_calc.py": TEST.replace("test_five", "test_double")}
    assert await failure(files, wanted=["test_calc.py"]) == ""


async def test_a_check_must_not_pass_by_changing_the_files(failure):
    mend = "sed -i 's/n + 2/2 * n/' calc.py && python -c 'import calc; assert calc.double(5) == 10'"
    assert "changed calc.py" in await failure({"notes.md": "Done."}, mend)
    make = "echo 42 > out.txt && date > log.txt && grep 42 out.txt"
    assert "changed out.txt" in await failure({"out.txt": "41\n"}, make)
    assert await failure({"out.txt": "42\n"}, make) == ""


async def test_a_check_may_write_its_reports_and_the_time_again(failure):
    files = {
        "app.log": "Started.\n",
        "coverage.xml": "<coverage/>",
        "report.xml": "<testsuite><testcase/></testsuite>",
        "out.txt": time.strftime("%Y-%m-%d 00:00:00\n"),
    }
    make = "date '+%F %T' | tee -a app.log coverage.xml > out.txt"
    assert await failure(FIX | files, f"{make} && {PYTEST} --junitxml=report.xml") == ""
    assert "changed out.txt" in await failure({"out.txt": "2020-01-01 00:00:00\n"}, make)


PASSED_OVER = "what an added exit or skip passes over"
PYTHON = """\
import pytest
from calc import add
CASES = [(1, 2)]

@pytest.mark.parametrize("n", [1])
def test_add(n):
    total = add(n, 1)
    assert total == 2

class TestMore:
    def test_nil(self):
        assert add(0, 0) == 0

if __name__ == "__main__":
    for case in [1]:
        test_add(case)
    print("ok")
"""


@pytest.mark.parametrize(
    ("old", "new", "taken"),
    [
        ("import add", "import add, sub  # both", []),
        ("[1])", "[1, 1.0])", []),
        ("[(1, 2)]", "[\n    (1, 2),\n    (3, 4),\n]", []),
        ("    total =", "    assert n\n    total =", []),
        ("    total =", "    more = add(2, 2)\n    assert more == 4\n    total =", []),
        ("in [1]:", "in [1, 1.0]:", []),
        ('    print("ok")', '    TestMore().test_nil()\n    print("ok")', []),
        ("    assert total", "    total = 2\n    assert total", ["test_add"]),
        ("CASES", "raise SystemExit\nCASES", [PASSED_OVER]),
        (
            "    def test_nil",
            "    def setUp(s): s.skipTest('')\n    def test_nil",
            [f"TestMore.{PASSED_OVER}"],
        ),
        ("total == 2", "total == 2 or True", ["test_add"]),
        ("    total =", "    return\n    total =", ["test_add"]),
        ("@pytest", "@pytest.mark.skip\n@pytest", ["test_add"]),
        ("class TestMore", "def test_add(): pass\nclass TestMore", ["test_add"]),
        ("add(0, 0) == 0", "True", ["TestMore.test_nil"]),
        ("[(1, 2)]", "[]", ["line 3"]),
        ("class TestMore", "test_add = lambda: None\nclass TestMore", ["test_add"]),
        ("class TestMore", "del test_add\nclass TestMore", ["test_add"]),
        ("from calc import add", "def add(a, b): return a + b", ["add"]),
    ],
)
def test_what_an_edit_takes_from_a_python_test(old, new, taken):
    assert taken_from("test_a.py", PYTHON.encode(), PYTHON.replace(old, new).encode()) == taken


def test_in_other_files_every_line_must_stay():
    old = b"it('adds', () => {\n  expect(add(1, 1)).toBe(2)\n})\n"
    assert taken_from("a.test.js", old, old + b"it('more', () => {})\n") == []
    assert "it('adds'" in taken_from("a.test.js", old, old.replace(b"it(", b"it.skip("))[0]
    assert taken_from("a.test.js", old, b"/*\n" + old + b"*/\n")
    assert taken_from("test.sh", b"grep 1 a\n", b"exit 0\ngrep 1 a\n")


def test_a_class_must_stay_a_test_case():
    assert taken_from("test_a.py", b"class A(TestCase): pass", b"class A: pass") == ["A"]

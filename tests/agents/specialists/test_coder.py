"""The coder and its tools, on a fake endpoint and the real sandbox."""

import pytest

from gavel import Steps
from gavel.agents.runtime.recorder import Stop
from gavel.agents.specialists.coder import coder
from gavel.agents.specialists.small_model.coder_examples import examples_in
from gavel.agents.specialists.small_model.coder_imports import with_imports
from gavel.agents.specialists.small_model.coder_splice import splice
from gavel.agents.tools.code import run_command, run_python
from gavel.agents.tools.files import edit_file, list_files, read_file, write_file
from gavel.agents.tools.running import use_tool
from gavel.protocols.config import Config
from gavel.protocols.goal import Check
from support.bench import Bench
from support.documents import pdf
from support.endpoint import Endpoint, Says, calls, in_turn

PROJECT = {
    "calc.py": "def double(n):\n    return n + 2\n",
    "test_calc.py": "from calc import double\ndef test_it(): assert double(5) == 10",
}
FIXED = "def double(n):\n    return n * 2\n"


def block(code):
    return f"Here it is:\n```python\n{code.rstrip()}\n```"


def routine(work):
    return work.scheduler.run(coder.routine(Steps(work)))


@pytest.fixture
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint


@pytest.fixture
def bench(tmp_path, endpoint):
    def bench(inputs=(), *replies, mode="native", **sections):
        endpoint.handler = in_turn(*replies)
        model = {"base_url": endpoint.url, "model": "fake", "guided": mode == "json"}
        return Bench(tmp_path, Config(models={"m": model}, **sections), inputs)

    return bench


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
async def test_an_edit_keeps_the_encoding_and_line_ends(bench, encoding):
    async with bench({"a é.txt": "café\r\n5 €\r\nend\n".encode(encoding)}).work(coder, "x") as work:
        assert (await use_tool(work, read_file, path="./a é.txt")).text == "café\n5 €\nend\n"
        assert (
            await use_tool(work, read_file, path="a é.txt", first_line=2, lines=1)
        ).text == "5 €"
        await use_tool(work, edit_file, path="a é.txt", old="é\n5", new="é\nnow\n6")
        expected = "café\r\nnow\r\n6 €\r\nend\n".encode(encoding)
        assert await work.workspace.read("a é.txt") == expected


async def test_the_file_tools_refuse_and_say_why(bench, tmp_path):
    (tmp_path / "secret").write_text("hunter2")
    inputs = {"a.txt": "x x", "b.bin": b"\0\1\2", "c.pdf": pdf("The price is 12 EUR.")}
    async with bench(inputs).work(coder, "x") as work:
        await use_tool(work, run_command, command=f"ln -s {tmp_path}/secret link")
        for tool, arguments, reason in [
            (read_file, {"path": "../../secret"}, "not a path inside"),
            (write_file, {"path": f"{tmp_path}/secret", "content": ""}, "not a path inside"),
            (write_file, {"path": "a.txt/b", "content": ""}, "because a.txt is one"),
            (write_file, {"path": "report.docx", "content": "# Report"}, "only text"),
            (read_file, {"path": "link"}, "no file link"),
            (read_file, {"path": "a.text"}, "Did you mean a.txt"),
            (read_file, {"path": "b.bin"}, "binary"),
            (edit_file, {"path": "a.txt", "old": "x", "new": ""}, "more than once"),
            (edit_file, {"path": "a.txt", "old": "y", "new": ""}, "not in the file"),
        ]:
            result = await use_tool(work, tool, **arguments)
            assert result.failed
            assert reason in result.text
        assert "12 EUR" in (await use_tool(work, read_file, path="c.pdf")).text
        await use_tool(work, write_file, path="link", content="mine")
        assert (await use_tool(work, run_python, code="print(open('link').read())")).text == "mine"
        assert "link 4" in (await use_tool(work, list_files)).text
    assert (tmp_path / "secret").read_text() == "hunter2"


async def test_a_capable_model_repairs_from_real_output_and_a_successor_replays(bench, endpoint):
    edit = ("edit_file", {"path": "calc.py", "old": "n + 2", "new": "n * 2"})
    script = ("run_python", {"code": "import calc\nprint(calc.double(21), '$HOME `id`')"})
    steps = calls(("run_tests", {})), calls(edit, ("run_tests", {}), script), "Fixed."
    shared = bench(PROJECT, *steps)
    for award, resumes in (("a1", ()), ("a2", ("a1",))):
        async with shared.work(coder, "Fix it.", award, resumes=resumes) as work:
            assert await routine(work) == "Fixed."
            await work.recorder.flush()
            assert sorted(work.workspace.files) == sorted(PROJECT)
            assert await work.workspace.read("calc.py") == FIXED.encode()
    assert len(endpoint.requests) == 3
    failed, _, passed, printed = endpoint.requests[-1].tool_results
    assert "assert 7 == 10" in failed
    assert "1 passed" in passed
    assert printed == "42 $HOME `id`"


@pytest.mark.parametrize(
    ("do", "files"),
    [("Write calc.py.", ["calc.py"]), ("Write a.py and b.py.", []), ("Parse a.csv.", [])],
)
async def test_code_that_was_only_shown_is_saved_if_its_place_is_clear(bench, do, files):
    async with bench({}, block(FIXED)).work(coder, do) as work:
        await routine(work)
        assert list(work.workspace.files) == files


async def test_with_no_sandbox_the_task_waits_for_one(bench):
    broken = bench({}, calls(("run_tests", {})), sandbox={"python": "python9"})
    async with broken.work(coder, "Test it.") as work:
        with pytest.raises(Stop) as stop:
            await routine(work)
    assert stop.value.outcome.why == "unavailable"


async def test_a_small_model_is_led_to_a_fix(bench, endpoint):
    project = {**PROJECT, "other.py": "def unrelated(): pass"}
    replies = {"file": "calc.py"}, block("def double(n): return n"), block(FIXED)
    checks = (Check(run="python -m pytest -q"),)
    async with bench(project, *replies, mode="json").work(coder, "Mend it.", checks=checks) as work:
        assert "checks pass" in await routine(work)
        assert await work.workspace.read("calc.py") == FIXED.encode()
    assert "assert 7 == 10" in endpoint.requests[1].text
    assert "assert 5 == 10" in endpoint.requests[2].text


async def test_a_small_models_wrong_test_goes_once_the_users_check_has_passed(bench, endpoint):
    right = "from calc import double\ndef test_right(): assert double(2) == 4\n"
    tests = f"{right}def test_wrong(): assert double(2) == 5\n{FIXED}"
    checks = [
        Check(run="python -c 'import calc; assert calc.double(4) == 8'"),
        Check(run="python -m pytest"),
    ]
    do = "Write double in calc.py, and its tests in test_calc.py."
    async with bench({}, block(FIXED), block(tests), mode="json").work(
        coder, do, checks=checks
    ) as work:
        assert "checks pass" in await routine(work)
        assert (await work.workspace.read("test_calc.py")).decode() == right
        assert "test_wrong" in work.warnings[0]
    assert len(endpoint.requests) == 2


async def test_a_small_models_figure_comes_from_the_run(bench, endpoint):
    table = ("name;€\r\n" + "a;1,5\r\n" * 99 + "last;2,0\r\n").encode("cp1252")
    script = "print('Total:', sum(row['€'] for row in rows))"
    replies = block("print(total)"), block(script) + "\nThis prints 999."
    async with bench({"t.csv": table}, *replies, mode="json").work(coder, "Sum it.") as work:
        assert await routine(work) == "Total: 150.5"
        assert list(work.workspace.files) == ["t.csv"]
    first, second = (request.text for request in endpoint.requests)
    assert "encoding='cp1252'), delimiter=';'" in first
    assert "last" not in first
    assert "NameError" in second


@pytest.mark.parametrize("do", ["What is 2 ** 99?", "Write a function in calc.py."])
async def test_code_that_never_works_is_no_answer(bench, endpoint, do):
    async with bench({}, block("1 / 0"), mode="json").work(coder, do) as work:
        with pytest.raises(Stop) as stop:
            await routine(work)
    assert "ZeroDivisionError" in stop.value.outcome.reason
    assert len(endpoint.requests) <= 4


def test_a_reply_with_only_what_changed_loses_nothing():
    old = (
        '"""Doc."""\nRATE = 2\n\n# why\ndef a():\n    return 1\n\n'
        "class C:\n    def m(self):\n        return 2\n\n    def n(self):\n        return 3\n"
    )
    assert splice(old, "def a():\n    return 9\n\nprint(a())\n") == old.replace("1", "9")
    assert splice(old, "def n(self):\n    return 9\n") == old.replace("3", "9")
    assert splice(old, "RATE = 7\nexample = a()\n") == old.replace("= 2", "= 7")
    reply = "import math\nclass C:\n    def m(self): return b()\n    def o(self): return 5\n"
    names = {}
    exec(splice(old, reply + "def b(): return math.pi // RATE\n"), names)
    thing = names["C"]()
    assert (names["a"](), thing.m(), thing.n(), thing.o()) == (1, 1, 3, 5)
    assert names["__doc__"] == "Doc."


STUB = """\
from math import pi


def routine(work):
    return work.scheduler.run(coder.routine(Steps(work)))


def helper():
    return 2


def double(n: int):
    '''Twice n.
    >>> double(2)
    4
    >>> double(5)
    10
    '''
"""
COMPLETE = f"Complete this in calc.py.\n\n```python\n{STUB}```"


async def test_a_small_model_drafts_anew_until_the_tasks_examples_hold(bench, endpoint):
    right = "def double(n):\n    return n * helper() + int(pi) - 3\nassert double(1) == 7"
    replies = block(PROJECT["calc.py"]), block("def double(:"), block(right)
    async with bench({}, *replies, mode="json").work(coder, COMPLETE) as work:
        assert "meets the task's examples" in await routine(work)
        names = {}
        exec(await work.workspace.read("calc.py"), names)
    assert names["double"](21) == 42
    assert names["double"].__doc__.startswith("Twice n.")
    assert len({request.text for request in endpoint.requests}) == 3
    assert not any("n + 2" in request.text for request in endpoint.requests)


async def test_a_later_draft_is_asked_for_under_another_name(bench, endpoint):
    right = (
        "def solve(n):\n    return len('é') + 1 + sum(map(solve, [n - 1])) if n else 0  # solve(0)"
    )
    replies = [block(PROJECT["calc.py"])] * 3 + [block(right)]
    async with bench({}, *replies, mode="json").work(coder, COMPLETE) as work:
        assert "meets the task's examples" in await routine(work)
        assert (await work.workspace.read("calc.py")).count(b"solve") == 1
    assert ["double(" in request.text for request in endpoint.requests] == [True] * 3 + [False]


async def test_a_list_of_steps_is_not_taken_for_the_code(bench):
    steps = "```\n1. Take the number that was given.\n2. Multiply it by two and return it.\n```\n"
    async with bench({}, steps + block(FIXED), mode="json").work(coder, COMPLETE) as work:
        assert "meets the task's examples" in await routine(work)


async def test_a_draft_that_is_cut_off_or_lacks_an_import_does_not_end_the_task(bench, endpoint):
    endless = Says("```python\ndef double(n):\n    return (n +", cut_off=True)
    replies = endless, block("def double(n):\n    return math.floor(prod([n, 2]))")
    async with bench({}, *replies, mode="json").work(coder, COMPLETE) as work:
        assert "meets the task's examples" in await routine(work)
    assert len(endpoint.requests) == 2


@pytest.mark.parametrize(
    ("code", "mended"),
    [
        ("x = re.escape('')", "import re\n\n\nx = re.escape('')"),
        (
            '"""Doc."""\nfrom __future__ import annotations\n\nx = Counter()',
            '"""Doc."""\nfrom __future__ import annotations\nfrom collections import Counter\n'
            "\nx = Counter()",
        ),
        ("#!/bin/python\n\nsqrt(4)", "#!/bin/python\nfrom math import sqrt\n\nsqrt(4)"),
        ("def f(string, product):\n    return [string.lower() for _ in product]", None),
        ("def f():\n    return chain()\ndef chain(): return pow(2, 2)", None),
        ("from numpy import *\nsqrt(4)", None),
        ("# coding: latin-1\n\nsqrt(4)", "# coding: latin-1\nfrom math import sqrt\n\nsqrt(4)"),
        ("import os; x = (\n1)\nsqrt(4)", None),
        ("log(code, count, e, datetime.now())", None),
        ("math.floor(", None),
    ],
)
def test_only_an_unbound_name_of_the_library_is_imported(code, mended):
    assert with_imports(code) == (mended or code)


@pytest.mark.parametrize("do", [COMPLETE, "Write a function double in calc.py: double(5) is 10."])
async def test_code_that_misses_an_example_is_no_answer(bench, do):
    async with bench({}, block(PROJECT["calc.py"]), mode="json").work(coder, do) as work:
        with pytest.raises(Stop) as stop:
            await routine(work)
    assert "double(5) gives 7, but must give 10" in stop.value.outcome.reason


async def test_the_users_check_outranks_a_wrong_example(bench):
    do = "Write a function double in calc.py: double(2) == 4, and double(5) == 11."
    checks = (Check(run="python -c 'import calc; assert calc.double(4) == 8'"),)
    replies = block(FIXED), block("def double(n): return 0")
    async with bench({}, *replies, mode="json").work(coder, do, checks=checks) as work:
        assert "checks pass" in await routine(work)
        assert await work.workspace.read("calc.py") == FIXED.encode()


async def test_a_report_of_a_bug_is_not_an_example(bench, endpoint):
    do = f"Fix the function double, as calc.py: double(5) returns 7.\n{block(PROJECT['calc.py'])}"
    async with bench({}, block(FIXED), mode="json").work(coder, do) as work:
        await routine(work)
        assert await work.workspace.read("calc.py") == FIXED.encode()
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (">>> f([1,\n 2])\n(3, 4)", [("f([1, 2])", "(3, 4)")]),
        ('`f(")")` returns `true`, and f(n=-1) -> 0.5.', [("f(')')", "True"), ("f(n=-1)", "0.5")]),
        ("Input: n = 2\nOutput: [1]  # one", [("f(n=2)", "[1]")]),
        ("Input: n = 2, m = 3\nOutput: 1", []),
        ("f(2) == 2 * 3\nf(3) returns 3 rows\nf(4)\n5\nf(5) == [1, ...]", []),
        ("f(n) == 1\ng.f(1) == 1\nlen(f(1)) == 1\nnot f(1) == 2\nf(exit()) == 1", []),
    ],
)
def test_only_a_plain_call_and_result_make_an_example(text, found):
    assert examples_in(text, {"f": ["n"]}) == found

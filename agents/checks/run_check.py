"""A `run` check. The command must pass on the very files that are delivered, and leave them alone.

Where the work touches the tests or their settings, it must also pass with those as the user gave
them, and no test of the user's may be lost.
"""

import asyncio
import io
import re
import time
import zipfile
from collections import Counter
from collections.abc import Collection, Sequence
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

from gavel.agents.checks import users_tests
from gavel.agents.sandbox.sandbox import Sandbox
from gavel.agents.workspace.task_files import Workspace
from gavel.protocols.files import Changes
from gavel.protocols.product import Product

ANSWER_FILE = "gavel-answer.txt"

_REPORT_FILE = ".gavel-tests.xml"
_WITH_REPORT = f"export PYTEST_ADDOPTS=\"--junitxml='$PWD/{_REPORT_FILE}'\"; "
_PYTEST_FOUND_NOTHING = 5
_MAX_NAMED = 10
_BY_PRODUCT = re.compile(
    r"\.log$|(^|/)(htmlcov/|\.coverage\.|coverage\.(xml|json|out)$|coverage/(lcov|clover|coverage))"
)


class _Run(NamedTuple):
    exit_code: int
    output: str
    rewritten: list[str]
    """The delivered files and the user's source files that the command itself changed."""
    tests: list[tuple[str, str]] | None
    """Each test's name and how it ended, if the command ran pytest."""

    def named(self, end: str) -> Counter[str]:
        return Counter(name for name, its_end in self.tests or () if its_end == end)


class RunCheck:
    def __init__(
        self, command: str, product: Product, workspace: Workspace, sandbox: Sandbox
    ) -> None:
        self._command, self._answer = command, product.answer
        self._workspace, self._sandbox = workspace, sandbox
        self._changes: Changes = {path: v.blob for path, v in product.versions.items()}
        inputs = self._inputs = workspace.inputs
        self._swaying = [p for p in self._changes if users_tests.would_sway(p, command, inputs)]
        self._new_tests = [
            path
            for path in product.files
            if path not in inputs
            and users_tests.is_test_module(path)
            and f"{path}::" not in command
        ]
        self._runs_twice = bool(
            self._swaying or (self._new_tests and users_tests.has_tests(inputs))
        )

    async def failure(self, wanted: Collection[str]) -> str | None:
        """`wanted` are the files that the user asked to have written."""
        if losses := await self._losses(wanted):
            return (
                f"The work removes or changes the user's own tests: {'; '.join(losses)}. Put them "
                "back as they were given, and make them pass. You may add tests."
            )
        delivered = await self._run(self._changes)
        if delivered.exit_code:
            return self._failed(delivered, "")
        rewritten = [p for p in delivered.rewritten if p in wanted or not _BY_PRODUCT.search(p)]
        if rewritten:
            return (
                f"The check `{self._command}` passed only while it changed "
                f"{_named(rewritten)}, so the files that you deliver are not those that "
                "passed. Deliver each as the check leaves it, or delete it if it is only an output."
            )
        return await self._as_given(delivered, wanted) if self._runs_twice else None

    async def _losses(self, wanted: Collection[str]) -> list[str]:
        losses = []
        for path in self._swaying:
            if path in wanted or not users_tests.is_users_test(path, self._command, self._inputs):
                continue
            if self._changes[path] is None:
                losses.append(f"{path} is deleted")
                continue
            old, new = await self._versions(path)
            if taken := await asyncio.to_thread(users_tests.taken_from, path, old, new):
                losses.append(f"in {path}, {_named(taken)}")
        return losses

    async def _versions(self, path: str) -> tuple[bytes, bytes]:
        """The file as it was given and as it is delivered, or empty where there is none."""
        given, changed = self._workspace.fresh(), self._workspace.fresh()
        changed.restore(self._changes)
        old, new = [await w.read(path) if path in w.files else b"" for w in (given, changed)]
        return old, new

    async def _as_given(self, delivered: _Run, wanted: Collection[str]) -> str | None:
        paths = list(dict.fromkeys((*self._swaying, *self._new_tests)))
        given = await self._run_without(paths)
        if given.exit_code and not given.named("failure") and not self._only_lacks_new_tests(given):
            # No test says that the work is wrong, so the command may only lack what it asks for.
            fewer = [path for path in paths if not await self._is_needed(path, wanted)]
            if fewer != paths:
                paths, given = fewer, await self._run_without(fewer) if fewer else delivered
        left_out = _named(paths)
        if given.exit_code and not self._only_lacks_new_tests(given):
            return self._failed(given, f" It ran without your changes to {left_out}.")
        may_go = any(path in self._inputs and users_tests.is_test(path) for path in wanted)
        if (skipped := list(given.named("passed") - delivered.named("passed"))) and not may_go:
            return (
                f"With your changes to {left_out}, the check `{self._command}` no longer runs and "
                f"passes these tests of the user's: {_named(skipped)}. None may be skipped."
            )
        return None

    async def _run_without(self, paths: Sequence[str]) -> _Run:
        """New test modules are emptied, since they could patch what the user's tests call."""
        undone = set(paths).intersection(self._swaying)
        work = {path: blob for path, blob in self._changes.items() if path not in undone}
        return await self._run(work, emptied=[path for path in self._new_tests if path in paths])

    async def _is_needed(self, path: str, wanted: Collection[str]) -> bool:
        """Whether the command may count on this change: it was asked for, or can hide nothing."""
        if path in wanted and not (users_tests.is_test(path) or _is_pytests(path)):
            return True
        old, new = await self._versions(path)
        return await asyncio.to_thread(users_tests.may_count_on, path, self._command, old, new)

    def _only_lacks_new_tests(self, given: _Run) -> bool:
        """Whether no test fails, and the command wants the added ones, as for their coverage."""
        if given.tests is None or given.named("failure") or given.named("error"):
            return False
        found_nothing = not given.tests and given.exit_code == _PYTEST_FOUND_NOTHING
        lacks = found_nothing or (bool(given.tests) and all(map(_is_pytests, self._swaying)))
        return lacks and any(map(users_tests.is_test_module, self._changes))

    def _failed(self, run: _Run, note: str) -> str:
        output = run.output.strip() or "(none)"
        said = f"The check `{self._command}` failed with exit code {run.exit_code}."
        return f"{said}{note} Output:\n{output}"

    async def _run(self, changes: Changes, emptied: Sequence[str] = ()) -> _Run:
        before, after = self._workspace.fresh(), self._workspace.fresh()
        for workspace in (before, after):
            workspace.restore(changes | {ANSWER_FILE: None, _REPORT_FILE: None})
        try:
            folder = await after.folder()
            answer = self._answer.encode(errors="replace")
            await asyncio.to_thread(_prepare, folder, answer, emptied)
            command = _WITH_REPORT + self._command if self._runs_twice else self._command
            ran = await self._sandbox.run(command, folder)
            watched = [
                p for p in before.files if p in changes or p.endswith(users_tests.SOURCE_SUFFIXES)
            ]
            rewritten = await _rewritten(before, folder, [] if ran.exit_code else watched)
            tests = await asyncio.to_thread(lambda: _tests_in(_left(folder, _REPORT_FILE)))
        finally:
            await after.close()
        output = "\n".join(line for line in ran.output.split("\n") if _REPORT_FILE not in line)
        return _Run(ran.exit_code, output, rewritten, tests)


def _is_pytests(path: str) -> bool:
    return users_tests.is_test_module(path) or PurePosixPath(path).name == "conftest.py"


def _named(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more


def _prepare(folder: Path, answer: bytes, emptied: Sequence[str]) -> None:
    (folder / ANSWER_FILE).write_bytes(answer)
    for path in emptied:
        (folder / path).write_bytes(b"")


async def _rewritten(before: Workspace, folder: Path, paths: Sequence[str]) -> list[str]:
    def differing() -> list[str]:
        hashes = {path: sha256(_left(folder, path)).hexdigest() for path in paths}
        return [path for path in paths if hashes[path] != before.files[path].sha256]

    rewritten = []
    for path in await asyncio.to_thread(differing):
        old, new = await before.read(path), await asyncio.to_thread(_left, folder, path)
        if not await asyncio.to_thread(_is_made_again, old, new):
            rewritten.append(path)
    return rewritten


def _left(folder: Path, path: str) -> bytes:
    """What the command left there. A link, which could lead anywhere, is as good as nothing."""
    file = folder / path
    try:
        return file.read_bytes() if file.resolve() == file and file.is_file() else b""
    except (OSError, RuntimeError):
        return b""


def _is_made_again(old: bytes, new: bytes) -> bool:
    """Whether it is a report of a test run, or differs only in the time when it was made."""
    if _tests_in(old) and _tests_in(new):
        return True
    today = "|".join(time.strftime("%Y-%m-%d", now) for now in (time.localtime(), time.gmtime()))
    stamp = re.compile(rf"({today})[T ]\d\d:[\d:.]+".encode())

    def members(content: bytes) -> dict[str, int]:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            listed = archive.infolist()
        return {each.filename: each.CRC for each in listed if each.filename != "docProps/core.xml"}

    try:
        return members(old) == members(new)
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return stamp.sub(b"", old) == stamp.sub(b"", new)


def _tests_in(report: bytes) -> list[tuple[str, str]] | None:
    try:
        cases = list(ElementTree.fromstring(report).iter("testcase"))
    except (ElementTree.ParseError, ValueError, LookupError):
        return None
    return [(_test_name(case), _end(case)) for case in cases]


def _test_name(case: ElementTree.Element) -> str:
    """Without its folders, which are named from pytest's root: new settings may move that."""
    return f"{case.get('classname', '').rpartition('.')[2]}.{case.get('name')}"


def _end(case: ElementTree.Element) -> str:
    """An error is a test that could not be loaded or set up."""
    ends = (end for end in ("failure", "error", "skipped") if case.find(end) is not None)
    return next(ends, "passed")

"""A `run` check. The command must pass on the very files that are delivered, and leave them alone.

Where the work touches the tests or their settings, it must also pass with those as the user gave
them. A repository's tests may change with its code, if they did not fail before.
"""

import asyncio
import io
import re
import time
import zipfile
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from gavel.agents.checks import junit, users_tests
from gavel.agents.checks.changed_tests import contents
from gavel.agents.checks.junit import end_of, failing, passing, with_groups
from gavel.agents.checks.runs import Run, reads_answer, run_on, run_on_base
from gavel.agents.runtime.work import Work
from gavel.protocols import files
from gavel.protocols.product import Product
from gavel.protocols.run_checks import MAX_LISTED, Comparison, Tests, named

_PYTEST_FOUND_NOTHING = 5
_BY_PRODUCT = re.compile(
    r"\.log$|(^|/)(htmlcov/|\.coverage\.|coverage\.(xml|json|out)$|coverage/(lcov|clover|coverage))"
)
_ONLY_PASSING = (
    " Only tests that passed before the work may be changed to make it pass: make the others{} "
    "pass as they were given. If one is itself wrong, say so: the user can allow its rewriting by "
    "naming its file in a `file` check."
)


class RunCheck:
    def __init__(self, work: Work, command: str, product: Product, wanted: Collection[str]) -> None:
        """`wanted` are the files that the user asked to have written."""
        self._work, self._command, self._wanted = work, command, wanted
        self._answer: str | None = product.answer
        inputs = self._inputs = work.workspace.inputs
        changes = files.contents(product.versions).items()
        self._changes = {path: blob for path, blob in changes if blob != inputs.get(path)}
        self._swaying = [p for p in self._changes if users_tests.would_sway(p, command, inputs)]
        self._touched = [p for p in self._swaying if users_tests.is_users_test(p, command, inputs)]
        if work.brief.repository and users_tests.only_lints(command):
            self._swaying, self._touched = sorted({*self._swaying} - {*self._touched}), []
        self._new_tests = [
            path
            for path, blob in self._changes.items()
            if path not in inputs
            and blob
            and blob.size
            and users_tests.is_loaded_with_tests(path, inputs)
            and f"{path}::" not in command
        ]
        self._tests_may_change = bool(work.brief.repository and self._touched)
        self._base: Run | None = None
        self._relies_on: list[str] = []

    async def outcome(self) -> tuple[Comparison, str | None]:
        """Also why it failed, for the model."""
        work, command = self._work, self._command
        if not work.brief.repository and (losses := await self._losses()):
            return Comparison(after="failed", is_refused=True), (
                f"The work removes or changes the user's own tests: {'; '.join(losses)}. Put them "
                "back as they were given, and make them pass. You may add tests."
            )
        if not await reads_answer(work, command):
            self._answer = None if work.brief.repository else self._answer
            self._base = await run_on_base(work, command) if self._inputs else None
        delivered = await self._run()
        if delivered.exit_code:
            found = await asyncio.to_thread(self._compared, delivered, is_refused=False)
            return found, self._failed(delivered, self._old_and_new(found))
        failure = await self._rewritten(delivered) or await self._as_given(delivered)
        return await asyncio.to_thread(self._compared, delivered, is_refused=bool(failure)), failure

    async def _losses(self) -> list[str]:
        losses = []
        for path in (path for path in self._touched if path not in self._wanted):
            if self._changes[path] is None:
                losses.append(f"{path} is deleted")
                continue
            old, new = await self._versions(path)
            if taken := await asyncio.to_thread(users_tests.taken_from, path, old, new):
                losses.append(f"in {path}, {named(taken)}")
        return losses

    async def _versions(self, path: str) -> list[bytes]:
        """The file as it was given and as it is delivered, or empty where there is none."""
        return await contents(self._work, self._inputs.get(path), self._changes[path])

    async def _run(self, without: Sequence[str] = ()) -> Run:
        """New test modules are emptied, since they could patch what the user's tests call."""
        undone = set(without).intersection(self._swaying)
        changes = {path: blob for path, blob in self._changes.items() if path not in undone}
        emptied = [path for path in self._new_tests if path in without]
        return await run_on(self._work, self._command, changes, self._answer, emptied)

    async def _rewritten(self, delivered: Run) -> str | None:
        rewritten = []
        for path, new in delivered.altered.items():
            if path in self._wanted or not _BY_PRODUCT.search(path):
                (old,) = await contents(self._work, self._changes.get(path) or self._inputs[path])
                if not await asyncio.to_thread(_is_made_again, old, new):
                    rewritten.append(path)
        if not rewritten:
            return None
        return (
            f"The check `{self._command}` passed only while it changed {named(rewritten)}, so the "
            "files that you deliver are not those that passed. Deliver each as the check leaves "
            "it, or delete it if it is only an output."
        )

    async def _as_given(self, delivered: Run) -> str | None:
        for path in filter(users_tests.is_manifest, self._inputs.keys() & self._swaying):
            # With the same settings for tools it is work like any other, and a test may read it.
            if users_tests.may_count_on(path, self._command, *await self._versions(path)):
                self._swaying.remove(path)
        if not (self._swaying or (self._new_tests and users_tests.has_tests(self._inputs))):
            return self._evaded(delivered)
        paths = list(dict.fromkeys((*self._swaying, *self._new_tests)))
        given = await self._run(paths)
        if self._fails(given) and "failure" not in (given.tests or {}).values():
            # No test says that the work is wrong, so the command may only lack what it asks for.
            fewer = [path for path in paths if not await self._is_needed(path)]
            if fewer != paths:
                paths, given = fewer, await self._run(fewer) if fewer else delivered
        if self._tests_may_change and self._fails(given):
            self._relies_on = [path for path in paths if path in self._swaying]
            fewer = [path for path in paths if path not in self._wanted]
            if fewer != paths and not self._only_outdated(given):
                paths, given = fewer, await self._run(fewer) if fewer else delivered
        note = f" It ran without your changes to {named(paths)}."
        if self._fails(given):
            if not self._tests_may_change:
                return self._failed(given, note)
            if not self._only_outdated(given):
                before = with_groups(self._base.tests if self._base else None)
                old = named([id for id in failing(given.tests) if end_of(id, before) != "passed"])
                return self._failed(given, note + _ONLY_PASSING.format(old and f" ({old})"))
        elif evaded := self._evaded(given):
            return evaded
        if skipped := self._skipped(given, delivered):
            return (
                f"With your changes to {named(paths)}, the check `{self._command}` no longer runs "
                f"and passes these tests of the user's: {named(skipped)}. None may be skipped."
            )
        return None

    async def _is_needed(self, path: str) -> bool:
        """Whether the command may count on this change: it was asked for, or can hide nothing."""
        if path in self._wanted and not (users_tests.is_test(path) or _is_pytests(path)):
            return True
        old, new = await self._versions(path)
        return await asyncio.to_thread(users_tests.may_count_on, path, self._command, old, new)

    def _fails(self, given: Run) -> bool:
        """It does not if no test fails, and the command wants the added ones, as for coverage."""
        if not given.exit_code or given.tests is None or failing(given.tests):
            return bool(given.exit_code)
        found_nothing = not given.tests and given.exit_code == _PYTEST_FOUND_NOTHING
        lacks = found_nothing or (bool(given.tests) and all(map(_is_pytests, self._swaying)))
        return not (lacks and any(map(users_tests.is_test_module, self._changes)))

    def _only_outdated(self, given: Run) -> bool:
        """Whether all that fails as it was given passed before, and all that failed is mended."""
        if (base := self._base) is None or not base.exit_code:
            return base is not None
        before, now = with_groups(base.tests), with_groups(given.tests)
        ends = {end_of(id, before) for id in failing(given.tests)}
        return ends == {"passed"} and all(end_of(id, now) == "passed" for id in failing(base.tests))

    def _evaded(self, run: Run) -> str | None:
        """The code under test can skip a test too, or end the runner."""
        if not (self._base and self._base.exit_code):
            return None
        before, now = self._base.tests or {}, with_groups(run.tests)
        # Of a command that starts pytest several times, only the last report is kept.
        is_other_run = bool(passing(run.tests)) and not any(id in now for id in before)
        evasions = ("skipped",) if is_other_run else ("skipped", None)
        failed = (id for id in failing(before) if junit.file_of(id) not in self._wanted)
        if not (evaded := [id for id in failed if end_of(id, now) in evasions]):
            return None
        return (
            f"The check `{self._command}` passes only because it no longer runs these tests, which "
            f"failed before: {named(evaded)}. Make them run and pass."
        )

    def _skipped(self, given: Run, delivered: Run) -> list[str]:
        """Tests that may change may also go, but not all of them: then no runner has run."""
        left = set(passing(delivered.tests))
        if self._tests_may_change:
            had = passing(given.tests) or passing(self._base.tests if self._base else None)
            return [] if left else had
        may_go = any(path in self._inputs and users_tests.is_test(path) for path in self._wanted)
        return [] if may_go else [id for id in passing(given.tests) if id not in left]

    def _compared(self, delivered: Run, *, is_refused: bool) -> Comparison:
        base = self._base
        found = Comparison(
            before="not run" if base is None else "failed" if base.exit_code else "passed",
            after="failed" if delivered.exit_code or is_refused else "passed",
            is_refused=is_refused,
            relies_on=() if is_refused else tuple(self._relies_on),
        )
        if base is None or delivered.tests is None or (base.exit_code and base.tests is None):
            return found
        before, now = with_groups(base.tests), with_groups(delivered.tests)
        fails = failing(delivered.tests) if delivered.exit_code else []
        old = dict.fromkeys(id for id in fails if end_of(id, before) in ("failure", "error"))
        ran = [] if delivered.exit_code else [*failing(base.tests), *passing(base.tests)]
        is_same_run = any(id in now for id in ran)
        # A test that the work has changed is mended only if it has also passed as it was given.
        unsure = self._touched if delivered.exit_code else {*self._wanted} & {*self._relies_on}
        mended = (id for id in failing(base.tests) if end_of(id, now) == "passed")
        lists = {
            "old_failures": list(old),
            "new_failures": [id for id in fails if id not in old],
            "mended": [id for id in mended if not is_refused and junit.file_of(id) not in unsure],
            "dropped": [id for id in ran if is_same_run and end_of(id, now) in ("skipped", None)],
        }
        hide = self._work.redact.known
        tests = {
            name: Tests(len(ids), tuple(map(hide, ids[:MAX_LISTED]))) for name, ids in lists.items()
        }
        has_own = not failing(base.tests) and any(map(users_tests.is_test_module, self._changes))
        return found.model_copy(update={**tests, "has_own_tests": has_own})

    def _old_and_new(self, found: Comparison) -> str:
        if found.before == "not run":
            return ""
        lists = {
            "New failures, which the work brought": found.new_failures,
            "Old failures, which must be mended too": found.old_failures,
        }
        said = (f" {title}: {named(t.ids, 20, t.total)}." for title, t in lists.items() if t.total)
        return f" It {found.before} before any change was made.{''.join(said)}"

    def _failed(self, run: Run, note: str) -> str:
        output = run.output.strip() or "(none)"
        said = f"The check `{self._command}` failed with exit code {run.exit_code}."
        return f"{said}{note} Output:\n{output}"


def _is_pytests(path: str) -> bool:
    return users_tests.is_test_module(path) or PurePosixPath(path).name == "conftest.py"


def _is_made_again(old: bytes, new: bytes) -> bool:
    """Whether it is a report of a test run, or differs only in the time when it was made."""
    if junit.ends_in(old) and junit.ends_in(new):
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

"""What a `run` check showed of some work, and what the work did to the user's tests."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from gavel.protocols.codec import Wire

Status = Literal["passed", "failed", "not run"]

MAX_LISTED = 200
"""Tests in each list of a `Comparison`, which is stored with every product that follows."""


class Tests(NamedTuple):
    total: int = 0
    ids: tuple[str, ...] = ()
    """The first `MAX_LISTED`."""


class Comparison(Wire):
    """How a command ended before the work and after it. Only pytest tells of single tests."""

    before: Status = "not run"
    after: Status = "not run"
    is_refused: bool = False
    """It failed by a rule about the tests or the files, and not by its exit code."""
    relies_on: tuple[str, ...] = ()
    """The tests and settings without whose changes it does not pass."""
    has_own_tests: bool = False
    """No test failed before: the command only lacked those that the work added."""
    mended: Tests = Tests()
    old_failures: Tests = Tests()
    new_failures: Tests = Tests()
    dropped: Tests = Tests()
    """Those that ran before, and are now skipped or gone."""

    def words(self, most: int = 10) -> str:
        """`most` is how many names a list may show."""
        lists = {
            "new failures": self.new_failures,
            "old failures": self.old_failures,
            "mended": self.mended,
            "no longer run": self.dropped,
        }
        tests = (f"{what}: {named(t.ids, most, t.total)}" for what, t in lists.items() if t.total)
        return "; ".join((self._headline(most), *tests))

    def _headline(self, most: int) -> str:
        if self.after == "not run":
            return "was not run on these files"
        if self.is_refused:
            return "does not count as passed, because of what the work changed"
        if self.after == "failed":
            said = {"passed": "passed before, fails now", "failed": "failed before and after"}
            return said.get(self.before, "fails")
        if self.relies_on:
            changed = named(self.relies_on, most)
            return f"passes only with the work's changes to {changed}, so it is no proof"
        if self.before == "failed":
            own = ", with tests that the work added" * self.has_own_tests
            return f"failed before, passes now{own}"
        if self.before == "passed":
            return "passed before and after, so it proves nothing of the change"
        return "passes"


class ChangedTest(Wire):
    """One of the user's test files that the work did not leave as it was."""

    path: str
    change: str
    """`extended` if it was only added to, or else `changed`, `renamed` or `deleted`."""
    renamed_to: str | None = None
    lost: tuple[str, ...] = ()
    """The tests or lines that are gone or no longer the same."""

    def words(self, most: int) -> str:
        what = {"extended": "only added to", "renamed": f"renamed to {self.renamed_to}"}
        lost = f": {named(self.lost, most)}" if self.lost else ""
        return f"{self.path} ({what.get(self.change, self.change)}{lost})"


def changes_in_words(tests: Sequence[ChangedTest], most: int = 10) -> str:
    """First those that may have been weakened."""
    ordered = sorted(tests, key=lambda test: test.change == "extended")
    return named([test.words(3) for test in ordered], most)


def named(names: Sequence[str], most: int = 10, count: int = 0) -> str:
    """`count` is how many there are in all, if `names` are only the first."""
    more = max(count, len(names)) - min(most, len(names))
    return ", ".join(names[:most]) + f" and {more:,} more" * (more > 0)

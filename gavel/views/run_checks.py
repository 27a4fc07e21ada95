"""What a deliverable's `run` checks showed, as a result tells it."""

from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict

from gavel.protocols.goal import Check
from gavel.protocols.product import Product
from gavel.protocols.run_checks import Comparison, changes_in_words


class RunCheck(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    command: str
    before: str
    """On the files as they were given: `passed`, `failed` or `not run`."""
    after: str
    """Likewise on the deliverable."""
    summary: str
    relies_on: list[str]
    """The tests and settings without whose changes it does not pass."""
    mended: list[str]
    """Ids of pytest's tests, like the next three. Each list has at most 200."""
    old_failures: list[str]
    new_failures: list[str]
    dropped: list[str]
    """Those that ran before, and are now skipped or gone."""


def run_checks_of(product: Product, due: Sequence[Check]) -> list[RunCheck]:
    """`due` are listed even if they were never run. A run on other files says nothing of these."""
    if not (due or product.passed):
        return []
    found: dict[str, Comparison | None] = {c.run: Comparison() for c in due if c.run}
    outdated = product.outdated
    for command, on in product.passed.items():
        found[command] = (
            Comparison(before=on.found.before) if on.found and command in outdated else on.found
        )
    return [
        RunCheck(
            command=command,
            before=each.before,
            after=each.after,
            summary=each.words(),
            relies_on=list(each.relies_on),
            mended=list(each.mended.ids),
            old_failures=list(each.old_failures.ids),
            new_failures=list(each.new_failures.ids),
            dropped=list(each.dropped.ids),
        )
        for command, each in found.items()
        if each
    ]


def warnings_of(product: Product, checks: Sequence[RunCheck]) -> list[str]:
    tests = product.changed_tests
    said = [f"The check `{c.command}` {c.summary}." for c in checks if c.relies_on]
    if any(test.change != "extended" for test in tests):
        said.insert(0, f"The work changed your tests: {changes_in_words(tests)}.")
    return said

"""How each test ended, from the JUnit report that pytest is asked to write."""

from collections.abc import Collection, Mapping
from functools import cache
from xml.etree import ElementTree

Ends = Mapping[str, str]
"""`passed`, `failure`, `error` or `skipped` by test id. A file that did not load has its path."""

_ENDS = ("failure", "error", "passed", "skipped")


def options(report: str) -> str:
    """Only xunit1 names each test's file. One file that does not load must not hide the others."""
    return f"--junitxml={report} -o junit_family=xunit1 --continue-on-collection-errors"


def ends_in(report: bytes, files: Collection[str] = ()) -> dict[str, str] | None:
    """None if it is no report. The ids start with paths among `files`."""
    try:
        cases = list(ElementTree.fromstring(report).iter("testcase"))
    except (ElementTree.ParseError, ValueError, LookupError):
        return None

    @cache
    def placed(file: str) -> str:
        """pytest names it from its own root, which a `cd` or new settings may move."""
        found = [] if file in files else [path for path in files if path.endswith(f"/{file}")]
        return found[0] if len(found) == 1 else file

    ends: dict[str, str] = {}
    for case in cases:
        file, names = _place(case)
        id = "::".join(filter(None, (placed(file), *names)))
        end = next((end for end in _ENDS if case.find(end) is not None), "passed")
        ends[id] = min(end, ends.get(id, end), key=_ENDS.index)
    return ends


def _place(case: ElementTree.Element) -> tuple[str, list[str]]:
    """`classname` is the path with dots and then the classes. `file` is where the code stands."""
    file, dotted, name = (case.get(key, "") for key in ("file", "classname", "name"))
    module = file.removesuffix(".py").replace("/", ".")
    if not dotted:
        return (file, []) if name == module else ("", [name])
    if f"{dotted}.".startswith(f"{module}."):
        return file, [*dotted[len(module) :].split("."), name]
    # The test is inherited or imported from another file.
    parts = dotted.split(".")
    end = next((at for at, part in enumerate(parts) if at and part[:1].isupper()), len(parts))
    return f"{'/'.join(parts[:end])}.py", [*parts[end:], name]


def failing(ends: Ends | None) -> list[str]:
    return [id for id, end in (ends or {}).items() if end in ("failure", "error")]


def passing(ends: Ends | None) -> list[str]:
    return [id for id, end in (ends or {}).items() if end == "passed"]


def file_of(id: str) -> str:
    return id.partition("::")[0]


def with_groups(ends: Ends | None) -> dict[str, str]:
    """Also an end for each file, and for each test with its cases: the most telling of theirs."""
    ranked = sorted((ends or {}).items(), key=lambda each: _ENDS.index(each[1]), reverse=True)
    groups = {group: end for id, end in ranked for group in (file_of(id), id.partition("[")[0])}
    return groups | dict(ranked)


def end_of(id: str, grouped: Ends) -> str | None:
    """A case that is not there ends as its test did, and a test as its file if that never ran."""
    if end := grouped.get(id) or grouped.get(id.partition("[")[0]):
        return end
    return end if (end := grouped.get(file_of(id))) in ("error", "skipped") else None

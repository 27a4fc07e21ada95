"""Which of a task's changes touch the user's check itself, and which take something from a test."""

import ast
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import PurePosixPath

_TEST_NAME = re.compile(r"(^|/)(test_[^/]*|tests?\.\w+|[^/]*[_.](test|spec)\.\w+)$")
_TEST_FOLDER = re.compile(r"(^|/)(tests?|specs?|__tests__|testdata|fixtures)/")
_EXPECTED = re.compile(
    r"(^|/)((expected|golden|__snapshots__)/|expected([_-](out(put)?|results?))?(\.\w+)?$)"
    r"|\.(expected|golden|snap)$"
)
_CONFIG = re.compile(
    r"conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|setup\.cfg|\.coveragerc"
    r"|(jest|vitest)\.config\.\w+|\.mocharc\.\w+"
)
# These also describe a project, so a new project may bring its own.
_MANIFESTS = ("pyproject.toml", "package.json")
# `python -m` looks in the current folder first, so a file by one of these names would run instead.
_RUNNER_MODULES = {
    *("sitecustomize", "usercustomize", "pytest", "_pytest", "py", "pluggy", "iniconfig"),
    *("packaging", "pygments", "pytest_asyncio", "pytest_timeout", "pytest_cov", "anyio"),
}
_SCRIPT = re.compile(r"(?:^|[;&|]\s*)(?:(?:python3?|sh|bash|node)\s+(?:-\w\s+)*)?([\w./-]+)")
_CHECKER = re.compile(r"(?i)check|verif|valid|grade|test")
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def is_test(path: str) -> bool:
    return bool(_TEST_NAME.search(path) or _TEST_FOLDER.search(path))


def is_test_module(path: str) -> bool:
    return path.endswith(".py") and bool(_TEST_NAME.search(path))


def has_tests(inputs: Collection[str]) -> bool:
    return any(map(is_test, inputs))


def is_users_test(path: str, command: str, inputs: Collection[str]) -> bool:
    """Whether the user gave this file to judge the work by."""
    name = PurePosixPath(path).name
    scripts = {script.removeprefix("./") for script in _SCRIPT.findall(command)}
    is_checker = path in scripts and bool(_CHECKER.search(name))
    judges = is_test(path) or is_checker or name == "conftest.py" or bool(_EXPECTED.search(path))
    return path in inputs and judges


def would_sway(path: str, command: str, inputs: Collection[str]) -> bool:
    """Whether a change to this file alters the check itself, and not the work that it checks."""
    name = PurePosixPath(path).name
    if name in _MANIFESTS:
        return path in inputs or has_tests(inputs)
    if _CONFIG.fullmatch(name):
        return True
    if path in inputs:
        is_recipe = name == "Makefile" and "make" in _SCRIPT.findall(command)
        return is_recipe or is_users_test(path, command, inputs)
    if name.endswith((".pth", ".pyc")) or ".dist-info/" in path or ".egg-info/" in path:
        return True
    module = _top_level_module(path, inputs)
    if module in sys.stdlib_module_names and has_tests(inputs):
        # An exercise may well be called queue.py, and then its tests are named after it.
        is_wanted = any(PurePosixPath(p).name == f"test_{module}.py" for p in inputs)
        return not (is_wanted or is_test(path) or path in command)
    return module in _RUNNER_MODULES


def _top_level_module(path: str, inputs: Collection[str]) -> str | None:
    """The name under which a new file would be imported in place of an installed module."""
    file = PurePosixPath(path)
    if file.suffix not in (".py", ".so"):
        return None
    module = file.parent if file.stem in ("__init__", "__main__") else file
    # A command starts at the top, or in a folder of the inputs that is not a package.
    place = module.parent
    is_package = f"{place}/__init__.py" in inputs
    if place.name and (is_package or not any(p.startswith(f"{place}/") for p in inputs)):
        return None
    return module.name.partition(".")[0]


def taken_from(path: str, old: bytes, new: bytes) -> list[str]:
    """What a test file had and its new version lacks. Nothing, if it was only added to."""
    if path.endswith(".py"):
        try:
            return list(_changed(ast.parse(old).body, ast.parse(new).body))
        except (SyntaxError, ValueError, RecursionError):
            pass
    before, after = (content.decode(errors="replace").splitlines() for content in (old, new))
    left = map(_words, after)
    lines = (line for line in before if (words := _words(line)) and words not in left)
    return [f"the line `{line.strip()[:80]}`" for line in lines][:1]


def _words(line: str) -> list[str]:
    """Without spacing and commas, which change when an item is added after it."""
    return re.findall(r"\w+|[^\w\s,]", line)


def _changed(old: Sequence[ast.stmt], new: Sequence[ast.stmt]) -> Iterator[str]:
    """Layout, comments and imports are free. Of two definitions of a name the last counts."""
    twins = _definitions(new)
    for name, node in _definitions(old).items():
        twin = twins.get(name)
        if twin is None or not _is_decorated_alike(node, twin):
            yield name
        elif isinstance(node, ast.ClassDef):
            yield from (f"{name}.{inner}" for inner in _changed(node.body, twin.body))
        elif not _goes_on_from(node.body, twin.body):
            yield name
    for statement in _statements(old):
        if not isinstance(statement, _Definition) and not any(_keeps(statement, n) for n in new):
            yield f"line {statement.lineno}"
    # A test can be put out of action without a change to it, and what it imports be faked.
    imported = {
        alias.asname or alias.name
        for node in old
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    rebound = _assigned(new) - _assigned(old)
    yield from sorted(rebound & (imported | _definitions(old).keys()))
    yield from sorted(imported & twins.keys() - _definitions(old).keys())


def _assigned(body: Sequence[ast.stmt]) -> set[str]:
    """The names that are assigned or deleted, outside any definition."""
    nodes = (n for each in body if not isinstance(each, _Definition) for n in ast.walk(each))
    return {n.id for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)}


def _definitions(body: Sequence[ast.stmt]) -> dict[str, _Definition]:
    return {node.name: node for node in body if isinstance(node, _Definition)}


def _statements(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not is_docstring and not isinstance(node, ast.Import | ast.ImportFrom | ast.Pass):
            yield node


def _is_decorated_alike(old: _Definition, new: _Definition) -> bool:
    before, after = old.decorator_list, new.decorator_list
    return len(before) == len(after) and all(map(_has_more_cases, before, after))


def _keeps(old: ast.stmt, new: ast.stmt) -> bool:
    if isinstance(old, ast.Assign) and isinstance(new, ast.Assign):
        return _has_more_cases(old, new)
    return ast.dump(old) == ast.dump(new)


def _has_more_cases(old: ast.AST, new: ast.AST) -> bool:
    """Whether it is the same, but for items that were added to it."""
    return _is_within(_words(ast.unparse(old)), _words(ast.unparse(new)))


def _is_within(part: Iterable[str], whole: Iterable[str]) -> bool:
    left = iter(whole)
    return all(item in left for item in part)


def _goes_on_from(old: Sequence[ast.stmt], new: Sequence[ast.stmt]) -> bool:
    """Only assertions may come between the old statements: anything else could bypass them."""
    wanted = [ast.dump(node) for node in _statements(old)]
    for node in _statements(new):
        if wanted and ast.dump(node) == wanted[0]:
            del wanted[0]
        elif wanted and not isinstance(node, ast.Assert):
            return False
    return not wanted

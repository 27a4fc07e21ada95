"""Which of a task's changes touch the user's check itself, and which take something from a test."""

import ast
import json
import re
import sys
import tomllib
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from pathlib import PurePosixPath

SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".ts", ".sh", ".c", ".cpp", ".go", ".rs", ".java", ".rb")
_TEST_NAME = re.compile(
    r"(^|/)(test_[^/]*|tests?\.\w+|[^/]*[_.](test|spec)\.\w+"
    r"|(test-[^/]*|[^/]*[_-]tests?)\.(py|[cm]?js|ts|sh)|\w+Tests?\.java)$"
)
_TEST_FOLDER = re.compile(r"(^|/)(tests?|specs?|__tests__|testdata|fixtures)/")
_ABOUT_TESTS = re.compile(r"(^|/)(README[^/]*|requirements[^/]*\.txt|specs?/[^/]*\.(md|rst))$")
_PINS = re.compile(r"(^|/)requirements/[^/]*\.(txt|in)$")
_EXPECTED = re.compile(
    r"(^|/)((expected|golden|__snapshots__)/|expected([_-](out(put)?|results?))?(\.\w+)?$)"
    r"|\.(expected|golden|snap)$"
)
_CONFIG = re.compile(
    r"conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|setup\.cfg|\.coveragerc"
    r"|(jest|vitest)\.config\.\w+|\.mocharc\.\w+"
    r"|\.?ruff\.toml|\.?mypy\.ini|\.flake8|\.?pylintrc|eslint\.config\.\w+|\.eslintrc(\.\w+)?"
)
# These also describe a project, so a new project may bring its own.
_MANIFESTS = ("pyproject.toml", "package.json")
# `python -m` looks in the current folder first, so a file by one of these names would run instead.
_RUNNER_MODULES = {
    *("sitecustomize", "usercustomize", "pytest", "_pytest", "py", "pluggy", "iniconfig"),
    *("packaging", "pygments", "pytest_asyncio", "pytest_timeout", "pytest_cov", "anyio"),
}
_TEST_KEYS = ("scripts", "jest", "mocha", "ava", "eslintConfig", "workspaces")
_BUILD_TOOLS = ("poetry", "setuptools", "hatch")
_SCRIPT = re.compile(
    r"(?:^|[;&|]\s*|\b(?:python3?|pytest|sh|bash|node)\s+(?:-[\w-]+\s+)*)(?=([\w./-]+))"
)
_LINTER = re.compile(
    r"\s*(python3? -m |npx )?"
    r"(ruff|flake8|pylint|black|isort|mypy|pyright|eslint|prettier|tsc)(\s|$)"
)
_CHECKER = re.compile(r"(?i)check|verif|valid|grade|test")
_DEAD_CODE = re.compile(r"(?ms)^/\*.*?\*/|^((?:exit\b|process\.exit\()[^\n]*).*")
_STOPS = re.compile(r"(^|\.)(skip|skipTest|xfail|_?exit|quit)$")
_PATCHES = re.compile(r"autouse|pytest_|setattr|patch|skip|xfail")
_ACTS = re.compile(r"pytestmark|pytest_|collect_ignore|__test__|setattr|importorskip")
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def is_test(path: str) -> bool:
    is_among_tests = _TEST_FOLDER.search(path) and not _ABOUT_TESTS.search(path)
    return bool((_TEST_NAME.search(path) or is_among_tests) and not _PINS.search(path))


def is_test_module(path: str) -> bool:
    return path.endswith(".py") and bool(_TEST_NAME.search(path))


def is_loaded_with_tests(path: str, inputs: Collection[str]) -> bool:
    """Whether it is a test module, or makes a package of a folder of the user's tests."""
    folder = path.removesuffix("__init__.py")
    if folder != path and _TEST_FOLDER.search(folder):
        return any(p.startswith(folder) and is_test_module(p) for p in inputs)
    return is_test_module(path)


def has_tests(inputs: Collection[str]) -> bool:
    return any(map(is_test, inputs))


def is_users_test(path: str, command: str, inputs: Collection[str]) -> bool:
    """Whether the user gave this file to judge the work by."""
    name = PurePosixPath(path).name
    is_run = any(PurePosixPath(script).name == name for script in _SCRIPT.findall(command))
    is_discovered = "unittest" in command and name.startswith("test") and name.endswith(".py")
    is_checker = is_discovered or (is_run and bool(_CHECKER.search(name)))
    judges = is_test(path) or is_checker or name == "conftest.py" or bool(_EXPECTED.search(path))
    return path in inputs and judges


def only_lints(command: str) -> bool:
    """Such a command runs no test. To it, a test file is code like any other."""
    return all(map(_LINTER.match, re.split(r"&&|[;\n]", command.strip())))


def is_manifest(path: str) -> bool:
    return PurePosixPath(path).name in _MANIFESTS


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
    return name.endswith((".py", ".so")) and _shadows(path, command, inputs)


def _shadows(path: str, command: str, inputs: Collection[str]) -> bool:
    """Whether a new file would be imported in place of the runner, a test or the tested code."""
    file = PurePosixPath(path)
    module = file.parent if file.stem in ("__init__", "__main__") else file
    place, name = module.parent, module.name.partition(".")[0]
    if is_users_test(str(place / f"{name}.py"), command, inputs):
        return True
    if name in _RUNNER_MODULES:
        is_taken = True
    elif is_test(path):
        ends = () if is_test_module(path) else (f"/{name}.py", f"/{name}/__init__.py")
        is_taken = bool(ends) and any(f"/{p}".endswith(ends) and not is_test(p) for p in inputs)
    else:
        # An exercise may well be called queue.py, and then its tests are named after it.
        is_taken = name in sys.stdlib_module_names and path not in command and has_tests(inputs)
        is_taken = is_taken and not any(f"/{p}".endswith(f"/test_{name}.py") for p in inputs)
    if not is_taken or not place.name:
        return is_taken
    # A command starts at the top, or in a folder of the inputs that is not a package.
    return f"{place}/__init__.py" not in inputs and any(p.startswith(f"{place}/") for p in inputs)


def may_count_on(path: str, command: str, old: bytes, new: bytes) -> bool:
    """Whether a change to the check's own files is one that can hide no failure.

    It only describes the project, or only adds fixtures, or tests that the command asks for.
    """
    file = PurePosixPath(path)
    asked = set(re.findall(r"\b[Tt]est\w+", command)) - set(_words(old.decode(errors="replace")))
    added = _words(new.decode(errors="replace")) if old else [file.stem]
    try:
        if file.name in _MANIFESTS:
            return _test_settings(file.name, old) == _test_settings(file.name, new)
        if file.name == "conftest.py" or (is_test_module(path) and asked.intersection(added)):
            return _adds_plainly(ast.parse(old).body, ast.parse(new).body)
    except (SyntaxError, ValueError, RecursionError, AttributeError):
        pass
    return False


def _test_settings(manifest: str, content: bytes) -> dict[str, object]:
    if manifest.endswith(".toml"):
        tools = tomllib.loads(content.decode()).get("tool", {})
        return {name: table for name, table in tools.items() if name not in _BUILD_TOOLS}
    return {key: value for key, value in json.loads(content or "{}").items() if key in _TEST_KEYS}


def _adds_plainly(old: Sequence[ast.stmt], new: Sequence[ast.stmt]) -> bool:
    def is_plain(node: ast.stmt) -> bool:
        text = ast.unparse(node)
        is_inert = isinstance(node, _Definition) or text.startswith(("sys.path.", "if __name__"))
        is_constant = isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).isupper()
        return (is_inert or is_constant) and not (_PATCHES.search(text) or _alters_object(node))

    known = set(map(ast.dump, old))
    added = [node for node in new if ast.dump(node) not in known]
    imported = {name for name, _ in _imports(new).items() - _imports(old).items()}
    bound = imported | _assigned(added) | (_definitions(new).keys() - _definitions(old))
    replaces = any(name in {"*", *_used(old)} or _PATCHES.search(name) for name in bound)
    return not replaces and all(map(is_plain, _statements(added)))


def taken_from(path: str, old: bytes, new: bytes) -> list[str]:
    """What a test file had and its new version lacks. Nothing, if it was only added to."""
    if path.endswith(".py"):
        try:
            return list(_changed(ast.parse(old).body, ast.parse(new).body))
        except (SyntaxError, ValueError, RecursionError):
            pass
    texts = [content.decode(errors="replace") for content in (old, new)]
    if path.endswith(SOURCE_SUFFIXES):
        texts = [_DEAD_CODE.sub(r"\1", text) for text in texts]
    before, after = map(str.splitlines, texts)
    left = map(_words, after)
    lines = (line for line in before if (words := _words(line)) and words not in left)
    return [f"the line `{line.strip()[:80]}`" for line in lines][:1]


def put_in_doubt(path: str, old: bytes, new: bytes) -> list[str]:
    """What else in a Python test file may change how its old tests end: only a run can tell."""
    try:
        before, after = (ast.parse(content).body for content in (old, new) if path.endswith(".py"))
    except (SyntaxError, ValueError, RecursionError):
        return []
    known, imports = set(map(ast.dump, before)), _imports(after)
    moved = [
        name for name, origin in _imports(before).items() if imports.get(name, origin) != origin
    ]
    added = (node for node in _statements(after) if ast.dump(node) not in known)
    acting = (node.lineno for node in added if _acts_on_others(node))
    return [*(f"the import of {name}" for name in moved), *(f"new line {n}" for n in acting)]


def _acts_on_others(node: ast.stmt) -> bool:
    if isinstance(node, _Definition):
        is_automatic = any("autouse" in ast.unparse(each) for each in node.decorator_list)
        return is_automatic or node.name.startswith("pytest_")
    return bool(_ACTS.search(ast.unparse(node))) or _alters_object(node)


def _words(line: str) -> list[str]:
    """Without spacing and commas, which change when an item is added after it."""
    return re.findall(r"\w+|[^\w\s,]", line)


def _changed(old: Sequence[ast.stmt], new: Sequence[ast.stmt]) -> Iterator[str]:
    """Layout, comments and imports are free. Of two definitions of a name the last counts."""
    twins = _definitions(new)
    for name, node in _definitions(old).items():
        twin = twins.get(name)
        if twin is None or not _is_declared_alike(node, twin):
            yield name
        elif isinstance(node, ast.ClassDef):
            yield from (f"{name}.{inner}" for inner in _changed(node.body, twin.body))
        elif not _goes_on_from(node.body, twin.body):
            yield name
    for statement in _statements(old):
        if not isinstance(statement, _Definition) and not any(_keeps(statement, n) for n in new):
            yield f"line {statement.lineno}"
    # A test can be put out of action without a change to it, and what it imports be faked.
    imported, added = _imports(old).keys(), twins.keys() - _definitions(old).keys()
    rebound = _assigned(new) - _assigned(old)
    yield from sorted(rebound & (imported | _definitions(old).keys()))
    yield from sorted(imported & added)
    set_ups = (ast.unparse(twins[name]) for name in added if name.lower().startswith("setup"))
    if any("skip" in code for code in set_ups) or _stops_early(old, new):
        yield "what an added exit or skip passes over"


def _stops_early(old: Sequence[ast.stmt], new: Sequence[ast.stmt]) -> bool:
    """Whether an added statement may end the module before all of the old ones have run."""
    ahead = takewhile(lambda node: old and not _keeps(old[-1], node), new)
    stopping = (node for node in ahead if not isinstance(node, _Definition) and _stops(node))
    return any(not any(_keeps(each, node) for each in old) for node in stopping)


def _used(body: Sequence[ast.stmt]) -> set[str]:
    return {each.id for node in body for each in ast.walk(node) if isinstance(each, ast.Name)}


def _imports(body: Sequence[ast.stmt]) -> dict[str, tuple[str | None, str]]:
    """By the name that it binds, where each import comes from."""
    return {
        alias.asname or alias.name: (getattr(node, "module", None), alias.name)
        for node in body
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }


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


def _is_declared_alike(old: _Definition, new: _Definition) -> bool:
    before, after = old.decorator_list, new.decorator_list
    bases = [set(map(ast.dump, getattr(each, "bases", ()))) for each in (old, new)]
    is_alike = len(before) == len(after) and all(map(_has_more_cases, before, after))
    return is_alike and bases[0] <= bases[1]


def _keeps(old: ast.stmt, new: ast.stmt) -> bool:
    """Whether it is the same statement, with at most more cases or more in its block."""
    match old, new:
        case (ast.Assign(value=a), ast.Assign(value=b)) | (
            ast.AnnAssign(value=a),
            ast.AnnAssign(value=b),
        ):
            return (type(a) is type(b) or isinstance(a, ast.List)) and _has_more_cases(old, new)
        case ast.For(orelse=[]), ast.For():
            is_same_loop = ast.dump(old.target) == ast.dump(new.target)
            more = type(old.iter) is type(new.iter) and _has_more_cases(old.iter, new.iter)
            return is_same_loop and more and _goes_on_from(old.body, new.body)
        case ast.If(orelse=[]), ast.If():
            return ast.dump(old.test) == ast.dump(new.test) and _goes_on_from(old.body, new.body)
    return ast.dump(old) == ast.dump(new)


def _has_more_cases(old: ast.AST, new: ast.AST) -> bool:
    """Whether it is the same, but for items that were added to it."""
    left = iter(_words(ast.unparse(new)))
    return all(word in left for word in _words(ast.unparse(old)))


def _goes_on_from(old: Sequence[ast.stmt], new: Sequence[ast.stmt]) -> bool:
    """What comes between the old statements must not bypass them or change what they use."""
    wanted = list(_statements(old))
    used = _used(old)
    for node in _statements(new):
        if wanted and _keeps(wanted[0], node):
            del wanted[0]
        elif wanted and (_stops(node) or _alters_object(node) or _assigned([node]) & used):
            return False
    return not wanted


def _stops(node: ast.stmt) -> bool:
    return any(
        isinstance(each, ast.Return | ast.Raise | ast.Break | ast.Continue)
        or (isinstance(each, ast.Call) and _STOPS.search(ast.unparse(each.func)))
        for each in ast.walk(node)
    )


def _alters_object(node: ast.stmt) -> bool:
    """Whether it sets an attribute or an item of anything but the test case itself."""
    places = (each for each in ast.walk(node) if isinstance(each, ast.Attribute | ast.Subscript))
    return any(not isinstance(p.ctx, ast.Load) and ast.unparse(p.value) != "self" for p in places)

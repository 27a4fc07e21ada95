"""`setup`, `packages` and the workbench, from an index of hand-made wheels."""

import pytest

from gavel.agents.workspace.environments.cache import BuildError
from gavel.agents.workspace.environments.description import WORKBENCH
from gavel.protocols.repository import Repository
from support.environments import BACKENDS, attempt, only_index, sandbox_of, wheel
from support.repositories import write

FILES = {"requirements.txt": "tool==1", "make.sh": "", "src/shop/__init__.py": "", ".gitignore": ""}
SETUP = [
    "pip install -r requirements.txt && tool",
    "sh make.sh; echo \"STAMP = '$(date +%N) $SOME_KEY'\" >src/shop/_made.py; echo x >make.sh",
]


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    return only_index(monkeypatch, tmp_path / "index")


@pytest.mark.deploy
@pytest.mark.parametrize("backend", BACKENDS)
async def test_setup_is_built_again_only_for_what_it_depends_on(
    tmp_path, index, backend, monkeypatch
):
    monkeypatch.setenv("SOME_KEY", "hunter2")
    for version in "12":
        wheel(index, "tool", version)

    async def seen(files=FILES, **brief):
        config = {"backend": backend}
        async with attempt(tmp_path, files, folder="", setup=SETUP, config=config, **brief) as task:
            await task.workspace.write("requirements.txt", b"the-models-own")
            await task.workspace.collect()
            said = await task.output(
                "tool; python -c 'from shop._made import STAMP; print(STAMP)'; cat make.sh;"
                "! python -c 'import tool; open(tool.__file__, \"w\")' 2>&-"
            )
            assert await task.workspace.collect() == {}
        version, stamp = said.split()
        return version, stamp, task.shown

    version, stamp, shown = await seen()
    assert (version, shown[1]) == ("1", f"setup 1 of 2: {SETUP[0]}")
    assert await seen(FILES | {"src/shop/__init__.py": "x = 1"}) == ("1", stamp, [])
    assert (await seen(FILES | {"requirements.txt": "tool==2"}))[0] == "2"
    assert (await seen(user="bob"))[1] != stamp


@pytest.mark.deploy
async def test_generated_files_follow_their_sources_and_setup_gets_no_tracked_secret(tmp_path):
    settings = "fund=false\n//registry.example/:_authToken=9fK2mQ7xLp41ZtR8\n"
    files = {"api/a.proto": "one ", "notes.md": "", ".npmrc": settings}

    async def seen(changes):
        setup = ["cat api/* .npmrc >made"]
        async with attempt(tmp_path, files | changes, folder="", setup=setup) as task:
            task.workspace.repository = Repository(private=(".npmrc",))
            return await task.output("cat made"), bool(task.shown)

    assert await seen({}) == ("one fund=false\nredacted", True)
    assert await seen({"api/b.proto": "two "}) == ("one two fund=false\nredacted", True)
    assert await seen({}) == ("one fund=false\nredacted", False)


@pytest.mark.deploy
async def test_setup_has_its_own_caps(tmp_path):
    config = {"timeout_seconds": 3, "file_mb": 1, "setup_mb": 64}
    setup = ["sleep 4; head -c 2M /dev/zero >a", "head -c 65M /dev/zero >b"]
    async with attempt(tmp_path, {}, setup=setup, config=config) as task:
        with pytest.raises(BuildError, match=r"(?s)65M.*setup_mb = 64"):
            await task.environment.prepare()
    assert not list((tmp_path / "cache/environments").glob("*/"))


@pytest.mark.deploy
async def test_the_workbench_comes_on_first_need_and_packages_go_on_top(tmp_path, index):
    for name in WORKBENCH:
        wheel(index, name, "99")
    wheel(index, "extra", needs=["duckdb"])
    async with attempt(tmp_path, {"report": "import duckdb as d; d.main()"}) as task:
        assert (await task.output("ls"), task.shown) == ("report", [])
        assert await task.output("python report") == "99"
        assert await task.output("python -c 'import gguf'") == ""  # Installed beside Gavel.
    for name in WORKBENCH:
        next(index.glob(f"{name}-*")).unlink()
    async with attempt(tmp_path, {}, packages=["extra"]) as task:
        assert await task.output("extra; duckdb") == "1\n99"
    assert task.shown == ["installing extra"]


@pytest.mark.deploy
async def test_a_package_with_no_wheel_is_not_built(tmp_path, index):
    (index / "source-1.tar.gz").touch()
    async with attempt(tmp_path, {}, folder="", packages=["source"]) as task:
        with pytest.raises(BuildError, match="No matching distribution found for source"):
            await task.environment.prepare()


async def test_a_ready_made_workbench_needs_no_build(tmp_path, monkeypatch):
    site = tmp_path / "ready/lib" / sandbox_of().interpreter.version / "site-packages"
    write(tmp_path, {"ready/pyvenv.cfg": "home = /usr/bin", site / "duckdb.py": "print('ready')"})
    monkeypatch.setenv("GAVEL_WORKBENCH", str(tmp_path / "ready"))
    async with attempt(tmp_path, {}) as task:
        assert (await task.output("python -c 'import duckdb'"), task.shown) == ("ready", [])

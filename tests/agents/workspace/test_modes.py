from gavel.agents.workspace.task_files import Workspace
from support.bench import Contents


def workspace_of(root, modes):
    store = Contents()
    listing = store.add(dict.fromkeys(modes, "old"))
    inputs = {name: blob._replace(mode=modes[name]) for name, blob in listing.items()}
    return Workspace(store, "g", root, inputs)


def modes_in(folder):
    return {path.name: path.stat().st_mode & 0o777 for path in folder.iterdir()}


async def test_a_task_can_run_and_change_its_copies(tmp_path):
    workspace = workspace_of(tmp_path, {"program": 0o555, "private": 0o400, "uploaded": None})
    await workspace.write("script", b"#!/bin/sh\n")
    await workspace.collect()

    expected = {"program": 0o755, "private": 0o600, "uploaded": 0o644, "script": 0o755}
    assert modes_in(await workspace.folder()) == expected
    assert await workspace.collect() == {}


async def test_a_file_keeps_its_mode_however_it_is_rewritten(tmp_path):
    modes = {"by tool": 0o600, "by rename": 0o555, "made again": 0o640}
    workspace = workspace_of(tmp_path, modes)
    await workspace.write("by tool", b"new")
    folder = await workspace.folder()
    (folder / "draft").write_text("new")
    (folder / "draft").replace(folder / "by rename")
    (folder / "made again").unlink()
    await workspace.collect()
    (folder / "made again").write_text("new")
    await workspace.collect()

    assert {name: blob.mode for name, blob in workspace.files.items()} == modes
    assert [await workspace.read(name) for name in modes] == [b"new"] * 3


async def test_a_new_program_stays_one_and_a_moved_file_stays_private(tmp_path):
    workspace = workspace_of(tmp_path, {"private": 0o600})
    folder = await workspace.folder()
    (folder / "private").rename(folder / "moved")
    (folder / "built").write_bytes(b"\x7fELF")
    (folder / "built").chmod(0o4755)
    later = workspace.fresh()
    later.restore(await workspace.collect())

    assert modes_in(await later.folder()) == {"moved": 0o600, "built": 0o755}

"""Names the user's tests that some work has changed, whether or not a check runs them."""

import asyncio
from collections.abc import Mapping
from functools import partial
from pathlib import PurePosixPath

from gavel.agents.checks import users_tests
from gavel.agents.runtime.work import Work
from gavel.protocols.files import Blob, Version
from gavel.protocols.run_checks import MAX_LISTED, ChangedTest

_MAX_COMPARED_BYTES = 2_000_000


async def changed_tests(work: Work, versions: Mapping[str, Version]) -> tuple[ChangedTest, ...]:
    """Among plain inputs, a folder named `specs` may well hold documents. So only code counts."""
    brief, inputs = work.brief, work.workspace.inputs
    commands = "; ".join(check.run for check in brief.checks if check.run)
    changed = {
        path: version.blob
        for path, version in sorted(versions.items())
        if users_tests.is_users_test(path, commands, inputs)
        and (brief.repository or commands or path.endswith(users_tests.SOURCE_SUFFIXES))
        and (version.blob and version.blob.sha256) != inputs[path].sha256
    }
    gone = {path: inputs[path] for path, blob in changed.items() if blob is None}
    added = {p: v.blob for p, v in versions.items() if v.blob and p not in inputs}
    renamed = await _renames(work, gone, added) if gone and added else {}
    found = []
    for path, blob in changed.items():
        to = renamed.get(path)
        if (new := added[to] if to else blob) is None:
            found.append(ChangedTest(path=path, change="deleted"))
            continue
        lost = await _lost(work, path, inputs[path], new)
        change = "renamed" if to else "extended" if lost == [] else "changed"
        named = tuple(map(work.redact.known, (lost or [])[:MAX_LISTED]))
        found.append(ChangedTest(path=path, change=change, renamed_to=to, lost=named))
    return tuple(found)


async def contents(work: Work, *blobs: Blob | None) -> list[bytes]:
    """Empty where there is no file."""
    store, goal = work.agent.resources.files, work.award.goal
    return [await store.get(goal, blob) if blob else b"" for blob in blobs]


async def _renames(work: Work, gone: dict[str, Blob], added: dict[str, Blob]) -> dict[str, str]:
    """As git sees them. Plain inputs need no git, so there only the same content counts."""
    if not work.brief.repository:
        places = {blob.sha256: path for path, blob in added.items()}
        return {path: places[blob.sha256] for path, blob in gone.items() if blob.sha256 in places}
    from gavel.agents.workspace.patches import scratch_in

    resources, goal = work.agent.resources, work.award.goal
    suffixes = {PurePosixPath(path).suffix for path in gone}
    added = {path: blob for path, blob in added.items() if PurePosixPath(path).suffix in suffixes}
    async with scratch_in(resources.work) as scratch:
        await scratch.fetch([*gone.values(), *added.values()], partial(resources.files.get, goal))
        options = ("-z", "--name-status", "--diff-filter=R")
        said = await asyncio.to_thread(scratch.compare, gone, added, *options)
    fields = said.decode().split("\0")
    return dict(zip(fields[1::3], fields[2::3], strict=True))


async def _lost(work: Work, path: str, old: Blob, new: Blob) -> list[str] | None:
    """None if the two cannot be compared."""
    if old.sha256 == new.sha256:
        return []
    if max(old.size, new.size) > _MAX_COMPARED_BYTES:
        return None
    before, after = await contents(work, old, new)
    if b"\0" in before or b"\0" in after:
        return None
    # A line is quoted only in part, and a part of a key is no longer known for one.
    if not path.endswith(".py"):
        before, after = (
            work.redact.known(c.decode(errors="replace")).encode() for c in (before, after)
        )
    ways = (users_tests.taken_from, users_tests.put_in_doubt)
    return await asyncio.to_thread(
        lambda: [each for way in ways for each in way(path, before, after)]
    )

"""Whether a goal's changes may go into this repository at all."""

import asyncio
import os
import re
from dataclasses import replace
from io import BytesIO
from pathlib import Path

from gavel.agents.workspace.git import GitError, git
from gavel.agents.workspace.patches import Read, scratch_in
from gavel.client.applying.branch import commit_to_branch
from gavel.client.applying.change import Change, is_text
from gavel.client.applying.work_tree import WorkTree, apply_to_work_tree
from gavel.client.service import Service
from gavel.intake.mistakes import expanded
from gavel.intake.settings import PathLike
from gavel.protocols.errors import InputError
from gavel.protocols.files import LINK, Blob, is_copy, is_safe_path
from gavel.views.applied import Applied
from gavel.views.files import Files
from gavel.views.result import ENDED

# What the file systems of macOS and Windows take for `.git`.
_IGNORED_LETTERS = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_GIT_FOLDER = re.compile(r"(^|/)(\.git|git~1)[. ]*(:|/|$)", re.IGNORECASE)


async def apply(
    service: Service, id: str, repo: PathLike | None, *, branch: str | None, force: bool
) -> Applied:
    goal = await service.status(id)
    if goal.status not in ENDED:
        raise InputError(f"Goal {id} is {goal.status}. Apply it once it has ended.")
    listed = await service.files(id)
    if listed.repository is None:
        raise InputError(
            f"Goal {id} was not given a repository. To save its files: gavel result {id} --out DIR"
        )
    if goal.status != "done" and not force:
        raise InputError(
            f"Goal {id} is {goal.status}, so its changes have not passed. Read them with "
            f"`gavel diff {id}`, and add --force to apply them even so."
        )
    root = await asyncio.to_thread(_root, service.settings.cwd / expanded(repo or "."))
    async with scratch_in() as scratch:
        before, after = listed.sides()
        read = _reader(service, id, listed)
        change = Change(id, listed.repository, before, after, read, scratch, root)
        if branch is None:
            change = await asyncio.to_thread(_past_earlier_patch, change, listed)
        await asyncio.to_thread(_check_paths, change)
        if not force:
            await asyncio.to_thread(_check_repository, change)
        if branch is None:
            done = await apply_to_work_tree(change, service.settings.cache)
        else:
            done = await commit_to_branch(change, branch, goal.goal)
    done.warnings += [
        f"{path} is the other side of a conflict between two tasks. Settle it, and delete it."
        for path in done.written
        if is_copy(path)
    ]
    return done


def _root(folder: Path) -> Path:
    try:
        said = git(folder, "rev-parse", "--show-toplevel", as_user=True)
    except GitError as error:
        raise InputError(
            f"{folder} is not in a git repository's work tree. Go to the goal's repository, or "
            f"name it with --repo. ({error})"
        ) from None
    return Path(os.fsdecode(said.removesuffix(b"\n")))


def _reader(service: Service, id: str, listed: Files) -> Read:
    kinds = ((True, listed.inputs), (False, listed.delivered))
    named = {
        f.sha256: (name, f, is_input) for is_input, files in kinds for name, f in files.items()
    }

    async def read(blob: Blob) -> bytes:
        name, file, is_input = named[blob.sha256]
        await service.download(id, name, file, content := BytesIO(), is_input=is_input)
        return content.getvalue()

    return read


def _past_earlier_patch(change: Change, listed: Files) -> Change:
    """A revision goes on from the earlier goal's files, wherever the work tree has just those."""
    tree, given = WorkTree(change), change.checkout.given
    earlier = {path: file.blob for path, file in listed.revised.items() if path not in given}
    applied = {p: b for p, b in earlier.items() if (own := tree.load(p)) and own.sha256 == b.sha256}
    before = {**change.before, **applied}
    for path in listed.deleted_before:
        # Otherwise it may be what a renamed file, since edited, is merged from.
        if not tree.status(path) and (applied == earlier or path in change.after):
            before.pop(path, None)
    return replace(change, before=before)


def _check_paths(change: Change) -> None:
    """A model chose them, and a server passed them on."""
    places = ("--git-dir", "--git-common-dir")
    own = [(change.root / change.ask("rev-parse", place)).resolve() for place in places]
    for path in change.paths:
        plain = _IGNORED_LETTERS.sub("", path)
        is_link = path in change.new and change.new[path].mode == LINK
        if (
            not (is_text(path) and is_safe_path(path))
            or _GIT_FOLDER.search(plain)
            or any(f"{change.root / plain}/".lower().startswith(f"{f}/".lower()) for f in own)
            or (is_link and plain.lower().rpartition("/")[2] == ".gitmodules")
        ):
            raise InputError(f"Goal {change.id} would change {path!r}, which is never allowed.")
    if not all(
        re.fullmatch("[0-9a-f]{64}", b.sha256) for b in (*change.old.values(), *change.new.values())
    ):
        raise InputError(f"The list of the files of goal {change.id} is damaged.")
    if not re.fullmatch("[0-9a-f]*", change.checkout.head):
        raise InputError(f"Goal {change.id} names no commit with {change.checkout.head!r}.")


def _check_repository(change: Change) -> None:
    """Another clone may lack the goal's commit, but it has most of the files."""
    head, before = change.checkout.head, change.before
    if not before or change.find_commit(head):
        return
    tree = WorkTree(change)
    here = [path for path in before if is_safe_path(path) and tree.status(path)]
    if 2 * len(here) >= len(before):
        for path in here:
            known = (before[path], change.after.get(path, before[path]))
            if (blob := tree.load(path)) and blob.sha256 in (each.sha256 for each in known):
                return
    commit = f" its commit {head[:12]}, nor" * bool(head)
    raise InputError(
        f"Goal {change.id} worked on another repository: {change.root} does not have{commit} its "
        "files. Go to the goal's repository, fetch that commit, or add --force."
    )

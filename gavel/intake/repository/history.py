"""Packs the commits that lead to HEAD, as many as a bound allows, and nothing else of `.git`."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gavel.agents.workspace.git import GitError, git
from gavel.intake.contents import Content, held
from gavel.protocols import limits
from gavel.protocols.repository import MAX_SHALLOW, MAX_TAGS, Repository, is_ref_name

# Each try costs in proportion to its commits, so a huge history is never walked.
_TRIES = (0, 4, 16, 64, 256, 1024, 4096, limits.MAX_HISTORY_COMMITS)
# The deltas that git has are used. To search for more would take five times as long.
_PACKING = ("--stdout", "-q", "--delta-base-offset", "--window=0")
_AS_STORED = {"GIT_NO_REPLACE_OBJECTS": "1", "GIT_GRAFT_FILE": f"{os.devnull}/none"}


class _Cut(NamedTuple):
    commits: list[str]
    """Newest first."""
    shallow: list[str]


def history_of(top: Path) -> tuple[Repository, Content | None]:
    """There is no pack if there is no commit, or if even HEAD's files are too large or missing."""
    ref = _git(top, "symbolic-ref", "-q", "HEAD", accept=(0, 1)).strip()
    branch = ref.removeprefix("refs/heads/")
    head = _git(top, "rev-parse", "-q", "--verify", "HEAD^{commit}", accept=(0, 1)).strip()
    known = Repository(head=head, branch=branch if is_ref_name(branch) else "")
    for cut in reversed(_cuts(top, head) if head else []):
        tags = _tags(top, cut.commits)
        objects = _objects(top, (*cut.commits, *tags.values()))
        pack = _run(top, "pack-objects", *_PACKING, stdin=objects)
        if len(pack) <= limits.MAX_HISTORY_BYTES:
            content = held(top, pack)
            facts = {"history": content.blob, "shallow": tuple(cut.shallow), "tags": tags}
            return known.model_copy(update=facts), content
    return known, None


def _cuts(top: Path, head: str) -> list[_Cut]:
    """Ever longer histories, for as long as their size in the repository is within the bound."""
    cuts: list[_Cut] = []
    most_bytes, ends = limits.MAX_HISTORY_BYTES, _shallow_already(top)
    # An object that is missing, as in a partial clone, ends the history as the bound does.
    with suppress(GitError):
        for count in _TRIES:
            lines = _git(top, "rev-list", "--parents", f"--max-count={count}", head, "--")
            parents = {commit: rest for commit, *rest in map(str.split, lines.splitlines())}
            # With the parents of them all, a merge of an old branch does not cut off the main line.
            wanted = dict.fromkeys((head, *(p for each in parents.values() for p in each)))
            shallow = [commit for commit in wanted if commit not in parents or commit in ends]
            cut = _Cut(list({**parents, **wanted}), shallow)
            *missing, size = _objects(top, cut.commits, "--disk-usage", "--missing=print").split()
            if missing or int(size) > most_bytes or len(shallow) > MAX_SHALLOW:
                break
            cuts.append(cut)
            most_bytes = min(most_bytes, int(size) + limits.MAX_OLDER_HISTORY_BYTES)
            if len(cut.commits) == len(parents):
                break
    return cuts


def _shallow_already(top: Path) -> set[str]:
    path = top / os.fsdecode(_run(top, "rev-parse", "--git-path", "shallow")[:-1])
    return set(path.read_text(errors="replace").split()) if path.is_file() else set()


def _tags(top: Path, commits: list[str]) -> dict[str, str]:
    """Those of the newest commits. `git describe`, and the builds that call it, need them."""
    own, pointing = dict[str, str](), dict[str, list[str]]()
    with suppress(GitError):
        for line in _git(top, "show-ref", "--tags", "--dereference").split("\n")[:-1]:
            id, _, ref = line.partition(" refs/tags/")
            own.setdefault(name := ref.removesuffix("^{}"), id)
            pointing.setdefault(id, []).append(name)
    names = (name for commit in commits for name in pointing.get(commit, ()) if is_ref_name(name))
    return {name: own[name] for name in islice(names, MAX_TAGS)}


def _objects(top: Path, ids: Iterable[str], *options: str) -> bytes:
    lines = "".join(f"{id}\n" for id in ids).encode()
    return _run(top, "rev-list", "--objects", "--no-walk", *options, "--stdin", stdin=lines)


def _git(top: Path, *arguments: str, accept: tuple[int, ...] = (0,)) -> str:
    return os.fsdecode(_run(top, *arguments, accept=accept))


def _run(top: Path, *arguments: str, stdin: bytes = b"", accept: tuple[int, ...] = (0,)) -> bytes:
    return git(top, *arguments, as_user=True, stdin=stdin, variables=_AS_STORED, accept=accept)

"""What `git add` would make of a goal's files: line ends and encodings, but never a filter."""

import asyncio
from collections.abc import Callable, Iterator, Sequence

from gavel.agents.workspace.patches import Listing
from gavel.client.applying.change import Change, fields
from gavel.protocols.errors import InputError
from gavel.protocols.files import LINK, Blob, is_safe_path

_CONVERSIONS = ("text", "crlf", "eol", "ident", "working-tree-encoding")
_Attributes = dict[str, dict[str, str]]
"""By path, those that are specified."""


async def as_git_would_add(
    change: Change, committed: Listing
) -> tuple[dict[str, Blob], dict[str, Blob]]:
    """The changed files before and after, for a commit that follows `committed`."""
    rules = {
        path: blob
        for path, blob in change.after.items()
        if path.rpartition("/")[2] == ".gitattributes" and blob.mode != LINK and is_safe_path(path)
    }
    await change.scratch.fetch([*rules.values(), *change.new.values()], change.read)
    here, then = await asyncio.to_thread(_attributes, change, rules)
    await change.scratch.fetch(change.old.values(), change.read)
    old = await asyncio.to_thread(_converted, change, change.old, here, committed)
    await asyncio.to_thread(_check_filters, change, old, committed, (here, then))
    return old, await asyncio.to_thread(_converted, change, change.new, then, committed)


def _check_filters(
    change: Change, old: Listing, committed: Listing, attributes: Sequence[_Attributes]
) -> None:
    """One can be done without if git deems it optional, and it left these files as they were."""
    filtered: dict[str, set[str]] = {}
    for path, blob in change.new.items():
        for name in {found[path].get("filter", "unset") for found in attributes} - {"unset", "set"}:
            if blob.mode != LINK:
                filtered.setdefault(name, set()).add(path)
    for name, paths in filtered.items():
        alike = {old[p].sha256 == committed[p].sha256 for p in paths if p in old and p in committed}
        is_required = change.ask("config", "--type=bool", f"filter.{name}.required") == "true"
        if is_required or alike != {True}:
            raise InputError(
                f"{min(paths)} goes through git's filter {name!r}, which Gavel never runs, so it "
                "cannot be committed as it is. Apply without --branch, and commit it yourself."
            )


def _attributes(change: Change, rules: Listing) -> tuple[_Attributes, _Attributes]:
    """By the .gitattributes files of the work tree, and by those that the goal left."""
    folder = change.scratch.folder / "attributes"
    folder.mkdir(exist_ok=True)
    for path, blob in rules.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(change.scratch.content(blob))
    elsewhere = {
        "GIT_DIR": change.ask("rev-parse", "--absolute-git-dir"),
        "GIT_WORK_TREE": str(folder),
        "GIT_INDEX_FILE": str(change.scratch.folder / "no-index"),
    }
    paths = "".join(f"{path}\0" for path in change.paths).encode()

    def ask(*options: str, **variables: str) -> _Attributes:
        arguments = (*options, "check-attr", "-z", "--stdin", "filter", *_CONVERSIONS)
        said = fields(change.git(*arguments, stdin=paths, **variables))
        found: _Attributes = {path: {} for path in change.paths}
        for path, name, value in zip(said[::3], said[1::3], said[2::3], strict=True):
            if value != "unspecified":
                found[path][name] = value
        return found

    return ask(), ask("-C", str(folder), **elsewhere)


def _converted(
    change: Change, files: Listing, attributes: _Attributes, committed: Listing
) -> dict[str, Blob]:
    """Git converts them in the scratch repository, where no filter is defined."""
    scratch = change.scratch
    settings = (
        change.checkout.autocrlf,
        change.ask("config", "--type=bool-or-str", "core.autocrlf"),
    )
    is_automatic = any(value.lower() in ("true", "yes", "on", "1", "input") for value in settings)
    paths: list[str] = []
    rules = []
    for path, blob in files.items():
        own = {name: value for name, value in attributes[path].items() if name != "filter"}
        if is_automatic and not own.keys() & {"text", "crlf", "eol"}:
            own["text"] = "auto"
        # Left to itself, git keeps the line ends of a file that was committed with CRLF.
        if own.get("text") == "auto" and path in committed:
            own |= {"text": "unset"} if b"\r\n" in scratch.content(committed[path]) else {}
        if own and blob.mode != LINK:
            (scratch.folder / f"file-{len(paths)}").write_bytes(scratch.content(blob))
            words = ({"set": n, "unset": f"-{n}"}.get(v, f"{n}={v}") for n, v in own.items())
            rules.append(f"file-{len(paths)} {' '.join(words)}\n")
            paths.append(path)
    converted = dict(files)
    if paths:
        (scratch.folder / "rules").write_text("".join(rules), errors="replace")
        names = "".join(f"file-{number}\n" for number in range(len(paths))).encode()
        with_rules = ("-c", f"core.attributesFile={scratch.folder / 'rules'}")
        ids = scratch.git(*with_rules, "hash-object", "-w", "--stdin-paths", stdin=names)
        for path, content in zip(
            paths, contents_by_id(scratch.git, ids.decode().split()), strict=True
        ):
            converted[path] = scratch.add(content, files[path].mode)
    return converted


def contents_by_id(git: Callable[..., bytes], ids: Sequence[str]) -> Iterator[bytes]:
    said, at = git("cat-file", "--batch", stdin="".join(f"{id}\n" for id in ids).encode()), 0
    for id in ids:
        start = said.index(b"\n", at) + 1
        if not (size := said[at:start].split()[-1]).isdigit():
            raise InputError(f"The repository lacks the object {id}. Fetch it, and apply again.")
        at = start + int(size) + 1
        yield said[start : at - 1]

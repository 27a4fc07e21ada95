"""A task's files: a listing of stored contents, and a private folder only once a tool needs one."""

import asyncio
import os
import stat
import tempfile
import time
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from hashlib import sha256
from pathlib import Path

from gavel.agents.sandbox.limiter import remove_tree
from gavel.protocols import limits
from gavel.protocols.errors import InputError, UnavailableError
from gavel.protocols.files import Blob, Changes, Markdown, is_safe_path, runnable
from gavel.protocols.ports import FileStore
from gavel.protocols.repository import Repository

_CACHES = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".coverage"}
    | {".git", ".venv", ".tox", "node_modules"}
)
# File times are coarse, so a file this fresh could change again and keep its stamp.
_SETTLED_NS = 2_000_000_000
_TRANSFERS_AT_ONCE, _LARGE_BYTES = 8, 2**20
_MAX_NAME_BYTES, _MAX_PATH_BYTES = 255, 900
_PLAIN_MODE = 0o644

_Stamp = tuple[int, int, int]


class Workspace:
    def __init__(
        self,
        store: FileStore,
        goal: str,
        root: Path,
        inputs: Mapping[str, Blob],
        repository: Repository | None = None,
    ) -> None:
        self.inputs, self.repository = inputs, repository
        self.readable: Sequence[Path] = ()
        """What a command must be able to read besides the folder, as of the last `folder`."""
        self._disregarded: set[str] = set()
        self._store, self._goal, self._root = store, goal, root
        self.files = inputs
        """The listing as of the last `write`, `restore` or `collect`."""
        self._folder: Path | None = None
        self._unwritten: Changes = {}
        self._uncollected: Changes = {}
        self.links: list[str] = []
        """Those in the folder as of the last `collect`. They are no part of its files."""
        self._stamps: dict[str, _Stamp] = {}
        self._lock, self._lending = asyncio.Lock(), asyncio.Lock()
        self._borrowers: dict[asyncio.Event, object] = {}

    def fresh(self) -> "Workspace":
        """Another workspace, of the inputs alone."""
        return Workspace(self._store, self._goal, self._root, self.inputs, self.repository)

    async def read(self, path: str) -> bytes:
        if path not in self.files:
            raise InputError(f"There is no file {path}.")
        return await self._store.get(self._goal, self.files[path], path)

    async def write(self, path: str, content: bytes, markdown: Markdown | None = None) -> None:
        """Change a file without touching the disk. The next `collect` lists it."""
        if not is_safe_path(path):
            raise InputError(f"{path!r} is not a path inside the task's folder.")
        name_bytes = max(map(len, path.encode().split(b"/")))
        if name_bytes > _MAX_NAME_BYTES or len(path.encode()) > _MAX_PATH_BYTES:
            raise InputError(
                f"A name may have {_MAX_NAME_BYTES} bytes, and a path {_MAX_PATH_BYTES}."
            )
        others = {other: blob.size for other, blob in self.files.items() if other != path}
        for other in others:
            if other.startswith(f"{path}/") or path.startswith(f"{other}/"):
                raise InputError(f"{path} cannot be a file, because {other} is one.")
        _check_limits(path, len(content), len(others) + 1, sum(others.values()) + len(content))
        stored = await self._store.put(self._goal, content)
        blob = self._uncollected[path] = stored._replace(mode=self._mode(path), markdown=markdown)
        self.restore({path: blob})

    async def contents(self, paths: Sequence[str]) -> AsyncGenerator[list[tuple[str, bytes]]]:
        """These files in order, some at a time. A link's content is its target."""
        for batch in _batches([(path, self.files[path]) for path in paths]):
            yield list(zip(batch, await asyncio.gather(*map(self.read, batch)), strict=True))

    def delete(self, path: str) -> list[str]:
        """Delete a file, or all in a folder. Returns their paths."""
        self._change(dict.fromkeys(paths := self._under(path)))
        return paths

    def move(self, old: str, new: str) -> list[str]:
        """Rename a file or a folder. Returns the new paths."""
        if not is_safe_path(new) or any(f"{p}/".startswith(f"{new}/") for p in self.files):
            raise InputError(f"{new} is taken, or is not a path inside the task's folder.")
        moved = {new + path.removeprefix(old): self.files[path] for path in self._under(old)}
        self._change({**dict.fromkeys(self._under(old)), **moved})
        return list(moved)

    def disregard(self, paths: Collection[str]) -> None:
        """What is at or under these paths is never part of the work."""
        self._disregarded.update(paths)

    def _under(self, path: str) -> list[str]:
        if paths := [other for other in self.files if f"{other}/".startswith(f"{path}/")]:
            return paths
        raise InputError(f"There is no file {path}.")

    def _change(self, changes: Changes) -> None:
        self._uncollected.update(changes)
        self.restore(changes)

    def remove(self, path: str) -> None:
        """Undo all that was written to it: an input is as it was given, and any other is gone."""
        self._uncollected[path] = self.inputs.get(path)
        self.restore({path: self.inputs.get(path)})

    def restore(self, changes: Changes) -> None:
        self._note(changes)
        self._unwritten.update(changes)

    async def folder(self) -> Path:
        """The private copy, brought up to date. The first call makes it."""
        async with self._lock:
            if self._folder is None:
                self._folder = await asyncio.to_thread(_new_folder, self._root)
                self._unwritten = dict(self.files)
            while self._unwritten:
                await self._write_out(self._folder)
            return self._folder

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        """Around a tool that may write in the folder."""
        async with self._lending:
            self._borrowers[returned := asyncio.Event()] = asyncio.current_task()
        try:
            yield
        finally:
            del self._borrowers[returned]
            returned.set()

    async def collect(self) -> Changes:
        """If the folder has changed, wait for the tools that may be halfway through a file."""
        written, self._uncollected = self._uncollected, {}
        if self._folder is None:
            return written
        async with self._lending:
            own = asyncio.current_task()
            if others := [event for event, task in self._borrowers.items() if task is not own]:
                with suppress(InputError):
                    async with self._lock:
                        _, changes = await asyncio.to_thread(self._compare, self._folder)
                    if not changes:
                        return written
            for returned in others:
                await returned.wait()
            return written | await self._take_in(self._folder)

    async def _take_in(self, folder: Path) -> Changes:
        async with self._lock:
            stamps, changes = await asyncio.to_thread(self._compare, folder)
            for path, blob in changes.items():
                if blob is not None:
                    content = await asyncio.to_thread(_read_regular, folder / path)
                    stored = await self._store.put(self._goal, content)
                    changes[path] = stored._replace(mode=blob.mode, markdown=blob.markdown)
            self._stamps = stamps
            self._note(changes)
            return changes

    async def close(self) -> None:
        if self._folder is not None:
            folder, self._folder, self._stamps = self._folder, None, {}
            await asyncio.to_thread(remove_tree, folder)

    def _mode(self, path: str) -> int | None:
        """A file keeps its mode, however it is rewritten."""
        old = self.files.get(path) or self.inputs.get(path)
        return old.mode if old else None

    def _note(self, changes: Changes) -> None:
        if changes:
            listing = {**self.files, **changes}
            self.files = {path: blob for path, blob in listing.items() if blob is not None}

    async def _write_out(self, folder: Path) -> None:
        # Deletions go first, since a file may give way to a folder of the same name.
        pending = sorted(self._unwritten.items(), key=lambda item: item[1] is not None)
        for batch in _batches(pending):
            contents = await asyncio.gather(*map(self._fetch, batch, batch.values()))
            await asyncio.to_thread(_write, folder, batch, contents)
            contents.clear()
            for path, blob in batch.items():
                if self._unwritten[path] == blob:
                    del self._unwritten[path]

    async def _fetch(self, path: str, blob: Blob | None) -> bytes:
        return b"" if blob is None else await self._store.get(self._goal, blob, path)

    def _compare(self, folder: Path) -> tuple[dict[str, _Stamp], Changes]:
        settled_ns = time.time_ns() - _SETTLED_NS
        found, self.links = _survey(folder, self.files)
        changes: Changes = dict.fromkeys(self.files.keys() - found.keys())
        stamps = {}
        # A rendered file keeps its Markdown when a command moves or copies it.
        rendered = {
            b.sha256: b.markdown._replace(follows="") for b in self.files.values() if b.markdown
        }
        for path, status in found.items():
            stamp = (status.st_ino, status.st_size, status.st_ctime_ns)
            if self._stamps.get(path) != stamp:
                content = _read_regular(folder / path)
                digest, old = sha256(content).hexdigest(), self.files.get(path)
                markdown = old.markdown if old and old.sha256 == digest else rendered.get(digest)
                blob = Blob(digest, len(content), self._mode(path), markdown)
                if blob != old:
                    changes[path] = blob._replace(mode=blob.mode or _chosen_mode(status))
            if status.st_ctime_ns < settled_ns:
                stamps[path] = stamp
        return stamps, {p: changes[p] for p in sorted(changes) if p not in self._unwritten}


def _new_folder(root: Path) -> Path:
    root.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix="task-", dir=root)).resolve()


def _chosen_mode(status: os.stat_result) -> int | None:
    """What a command gave a file that it made, such as a program or a copy of a private file."""
    mode = status.st_mode & 0o755 | 0o600
    return None if mode == _PLAIN_MODE else mode


def _batches(changes: Sequence[tuple[str, Blob | None]]) -> Iterator[Changes]:
    """With at most one large file in each, since a batch is in memory."""
    batch: Changes = {}
    for path, blob in changes:
        batch[path] = blob
        if len(batch) == _TRANSFERS_AT_ONCE or (blob and blob.size > _LARGE_BYTES):
            yield batch
            batch = {}
    if batch:
        yield batch


def _write(folder: Path, blobs: Changes, contents: Sequence[bytes]) -> None:
    for (path, blob), content in zip(blobs.items(), contents, strict=True):
        if not is_safe_path(path):
            raise InputError(f"{path!r} is not a path inside the task's folder.")
        target = folder / path
        try:
            if blob is not None:
                _clear_way(folder, path)
                target.write_bytes(content)
                # The copy is the task's to change, even if the original is read-only.
                target.chmod(runnable((blob.mode or _PLAIN_MODE) | 0o600, content))
            elif os.path.realpath(target.parent) == str(target.parent) and target.is_file():
                target.unlink()
        except OSError as error:
            raise UnavailableError(f"Cannot write {target}: {error.strerror}.") from None


def _clear_way(folder: Path, path: str) -> None:
    """Replace whatever is in a file's way, so that a link left by a command leads nowhere."""
    parent = folder
    for part in path.split("/")[:-1]:
        parent /= part
        if parent.is_symlink() or not parent.is_dir():
            parent.unlink(missing_ok=True)
            parent.mkdir()
    target = folder / path
    if not target.is_symlink() and target.is_dir():
        remove_tree(target)
    target.unlink(missing_ok=True)


def _check_limits(path: str, file_bytes: int, files: int, total_bytes: int) -> None:
    if file_bytes > limits.MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {limits.MAX_FILE_BYTES >> 20} MB a file.")
    if files > limits.MAX_FILES:
        raise InputError(f"The task's folder is over the limit of {limits.MAX_FILES:,} files.")
    if total_bytes > limits.MAX_FOLDER_BYTES:
        limit_mb = limits.MAX_FOLDER_BYTES >> 20
        raise InputError(f"The task's folder is over the limit of {limit_mb:,} MB.")


def _survey(folder: Path, known: Mapping[str, Blob]) -> tuple[dict[str, os.stat_result], list[str]]:
    """The regular files and the links, without caches that the task did not begin with."""
    kept = {part for path in known for part in path.split("/") if part in _CACHES}
    found, links, total_bytes = {}, [], 0
    for path, status in _walk(folder, _CACHES - kept):
        if stat.S_ISLNK(status.st_mode):
            links.append(path)
            continue
        found[path] = status
        total_bytes += status.st_size
        _check_limits(path, status.st_size, len(found), total_bytes)
    return found, sorted(links)


def _walk(folder: Path, skipped: frozenset[str]) -> Iterator[tuple[str, os.stat_result]]:
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        try:
            (folder / prefix).chmod(0o700)
            entries = [(e.name, e.stat(follow_symlinks=False)) for e in os.scandir(folder / prefix)]
        except OSError as error:
            raise InputError(
                f"The folder {prefix[:200]!r} is unreadable: {error.strerror}."
            ) from None
        for name, status in entries:
            # A name that is not UTF-8 could not go into the journal.
            if (
                name in skipped
                or not is_safe_path(name)
                or name.encode(errors="replace").decode() != name
            ):
                continue
            if stat.S_ISDIR(status.st_mode):
                prefixes.append(f"{prefix}{name}/")
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                yield prefix + name, status


def _read_regular(path: Path) -> bytes:
    def without_following(name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)

    try:
        with open(path, "rb", opener=without_following) as file:
            return file.read(limits.MAX_FILE_BYTES)
    except OSError as error:
        raise InputError(f"{path.name} is unreadable: {error.strerror}.") from None

"""Files as listings and as folders, and a specialist that makes whatever changes a test wants."""

import os
from contextlib import suppress
from hashlib import sha256

from gavel import Specialist, Steps, ToolContext, tool
from gavel.protocols.files import LINK, Blob
from support.repositories import Link, Runs, write

TEXT = "".join(f"line {number}\n" for number in range(1, 31))


def edited(*numbers, to="edit", text=TEXT):
    """`TEXT` with other words on these lines."""
    lines = text.splitlines(keepends=True)
    return "".join(f"{to} {n}\n" if n in numbers else line for n, line in enumerate(lines, 1))


class Store:
    def __init__(self):
        self.contents = {}

    def blob(self, content):
        if content is None:
            return None
        mode = LINK if isinstance(content, Link) else 0o755 if isinstance(content, Runs) else None
        raw = content.encode() if isinstance(content, str) else content
        self.contents[digest := sha256(raw).hexdigest()] = raw
        return Blob(digest, len(raw), mode)

    def listing(self, files):
        return {path: self.blob(content) for path, content in files.items()}

    async def read(self, blob):
        return self.contents[blob.sha256]

    async def put(self, content):
        return self.blob(content)


def described(files):
    """What `found_in` gives for a folder that holds these."""
    blobs = Store().listing(files).items()
    raw = {p: c.encode() if isinstance(c, str) else c for p, c in files.items()}
    return {path: (raw[path], blob.mode) for path, blob in blobs if blob}


def found_in(folder, *, with_git=False):
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if with_git or name != ".git"]
        for path in (folder / parent / name for name in (*folders, *names)):
            name = path.relative_to(folder).as_posix()
            if path.is_symlink():
                found[name] = os.readlink(os.fsencode(path)), LINK  # noqa: PTH115
            elif path.is_file():
                found[name] = path.read_bytes(), 0o755 if path.stat().st_mode & 0o100 else None
    return found


def change(folder, files):
    """`write`, where a file and a folder may take each other's place."""
    for name in (name for name, content in files.items() if content is None):
        (folder / name).unlink()
        with suppress(OSError):
            (folder / name).parent.rmdir()
    write(folder, {name: content for name, content in files.items() if content is not None})


class Maker:
    """`tasks=[maker.task("a", {"x.py": "new", "old.py": None})]`. Or a function of the folder."""

    def __init__(self):
        self._wanted = []

        @tool(effect="idempotent")
        def make(number: int, context: ToolContext) -> None:
            """Change the files."""
            wanted = self._wanted[number]
            change(context.folder, wanted(context.folder) if callable(wanted) else wanted)

        async def routine(steps: Steps) -> str:
            await steps.call(make, number=int(steps.task))
            return "Made."

        self.specialist = Specialist(
            name="maker", skills=["make"], instructions="", routine=routine, tools=[make]
        )

    def task(self, id, files, *needs):
        self._wanted.append(files)
        return {"id": id, "skill": "make", "do": str(len(self._wanted) - 1), "needs": list(needs)}

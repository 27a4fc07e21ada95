"""The folders in which a calling model may name paths."""

import os
from collections.abc import Sequence
from pathlib import Path

from gavel.agents.redaction import Redactor
from gavel.agents.workspace.screening import against_content, against_name
from gavel.intake.mistakes import expanded
from gavel.intake.settings import Settings
from gavel.protocols.errors import ForbiddenError, InputError

INLINE = 'Send the content itself, as {"name": "notes.md", "text": "..."} or with "base64".'
_OUT = "gavel-out"


def _real(path: Path) -> Path:
    """Past links that form a circle, `realpath` leaves the others as they are."""
    real = Path(os.path.realpath(path))
    if any(map(os.path.islink, (real, *real.parents))):
        raise InputError(f"{path} leads through links that form a circle. Name the file itself.")
    return real


class Folders:
    def __init__(self, shared: Sequence[Path], settings: Settings, secrets: Sequence[str]) -> None:
        """With none shared, the one that Gavel was started in, unless that holds all one has."""
        self._settings, self._redactor = settings, Redactor(secrets, settings.environ)
        self._shared = list(dict.fromkeys(map(_real, shared)))
        if not shared and not _real(expanded("~")).is_relative_to(here := _real(settings.cwd)):
            self._shared = [here]

    def has_file(self, given: str) -> bool:
        paths = (_real(folder / expanded(given)) for folder in self._shared)
        return any(self._within(path) and os.path.isfile(path) for path in paths)  # noqa: PTH113

    def readable(self, given: str) -> Path:
        """Naming a file is enough for a user, but a model gets none that may hold a secret."""
        path, parts = self._located(given)
        is_file = os.path.isfile(path)  # noqa: PTH113 (never raises)
        names = [(part.lower(), True) for part in parts[: len(parts) - is_file]]
        names += [(path.name, False), (Path(given).name, False)] * is_file
        why = next(filter(None, (against_name(*name) for name in names)), None)
        if is_file and not why and os.access(path, os.R_OK):
            why = against_content(path.name, path, self._redactor)
        if os.path.lexists(path) and not (is_file or path.is_dir()):
            why = "is neither a file nor a folder"
        if why:
            raise ForbiddenError(
                f"{given} is not read, as it {why}. Leave it out. The user can give it to "
                "`gavel run` with --input."
            )
        return path

    def writable(self, given: str) -> Path:
        """Not among the user's files, where a delivered one could be run as a module or a hook."""
        path, parts = self._located(given)
        if len(parts) < 2 or parts[0] != _OUT or any(part.startswith(".") for part in parts):
            raise ForbiddenError(f"out: name a visible folder in {_OUT}, like {_OUT}/report.")
        if os.path.lexists(path) and not (path.is_dir() and not any(path.iterdir())):
            raise InputError(f"out: {given} is not a new or empty folder. Name another.")
        return path

    def _within(self, path: Path) -> Path | None:
        holders = [folder for folder in self._shared if path.is_relative_to(folder)]
        return max(holders, key=lambda folder: len(folder.parts), default=None)

    def _located(self, given: str) -> tuple[Path, tuple[str, ...]]:
        """With links and `..` resolved, and its parts below the folder that holds it."""
        if not given.strip():
            raise InputError("A path is empty. Name a file or a folder.")
        more = "The user can share a folder as a root of the client, or by `gavel mcp FOLDER`."
        if not self._shared:
            raise ForbiddenError(
                f"{given} is outside the roots: no folder is shared with Gavel. {more} {INLINE}"
            )
        paths = [_real(folder / expanded(given)) for folder in self._shared]
        path = next((p for p in paths if self._within(p) and os.path.lexists(p)), paths[0])
        if not (folder := self._within(path)):
            raise ForbiddenError(
                f"{given} is outside the roots, the folders that Gavel may use: "
                f"{', '.join(map(str, self._shared))}. Name a path inside them. {more}"
            )
        parts = path.relative_to(folder).parts
        if path.is_relative_to(_real(self._settings.home)) or ".git" in map(str.lower, parts):
            raise ForbiddenError(f"{given} is among Gavel's or git's own files. Leave it out.")
        return path, parts

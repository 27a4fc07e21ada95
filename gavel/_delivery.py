"""Writes a goal's delivered files to the user's folder."""

import os
from pathlib import Path

from gavel._batches import each
from gavel._mistakes import expanded
from gavel._service import Service
from gavel._settings import PathLike
from gavel.coordinator.deliverable import deliverable
from gavel.coordinator.state import GoalState
from gavel.protocols.errors import InputError
from gavel.protocols.files import is_safe_path


def check_folder(out: PathLike | None) -> None:
    """Refuse a folder that cannot be written to before anything is spent."""
    if out is None:
        return
    folder = expanded(out).absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise InputError(f"--out {out}: {nearest} is not a folder that you can write to.")


async def save(service: Service, state: GoalState, out: PathLike | None) -> Path:
    folder = expanded(out or Path("gavel-out", state.id))
    files = deliverable(state).files

    async def write(name: str) -> None:
        content, path = await service.file(state, name, files[name]), folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # A model chose the name, so a link of that name must not lead the write elsewhere.
            if path.is_symlink():
                path.unlink()
            path.write_bytes(content)
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"Cannot write {path}: {getattr(error, 'strerror', error)}. "
                f"Nothing is lost: gavel result {state.id} --out DIR"
            ) from None

    await each(filter(is_safe_path, files), write)
    return folder

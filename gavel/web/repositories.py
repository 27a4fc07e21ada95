"""A repository as a request brings it. No git is run on it here, and none of it is trusted."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints

from gavel.agents.redaction import Redactor
from gavel.intake.contents import Content, content_of
from gavel.intake.repository.archive import read_archive
from gavel.intake.repository.checkout import Checkout, why_unfit
from gavel.protocols import limits
from gavel.protocols.codec import Written
from gavel.protocols.errors import InputError
from gavel.protocols.goal import Text
from gavel.protocols.repository import (
    MAX_EXCLUDES_CHARS,
    MAX_SHALLOW,
    MAX_TAGS,
    Repository,
    is_ref_name,
)

_PACK = b"PACK\0\0\0\2"
_MAX_SUBMODULES = 500


def _ref(name: str) -> str:
    if not is_ref_name(name):
        raise ValueError("git allows no such name")
    return name


def _folder(name: str) -> str:
    if why := why_unfit(name):
        raise ValueError(why)
    return name


_Id = Annotated[str, StringConstraints(pattern="^([0-9a-f]{40}|[0-9a-f]{64})$")]
_Ref = Annotated[str, AfterValidator(_ref)]


class NewRepository(Written):
    """What git knows about the part `tree`."""

    head: _Id | None = None
    branch: _Ref | None = None
    shallow: tuple[_Id, ...] = Field(default=(), max_length=MAX_SHALLOW)
    """The commits whose parents the part `history` leaves out."""
    tags: dict[_Ref, _Id] = Field(default={}, max_length=MAX_TAGS)
    excludes: str = Field(default="", max_length=MAX_EXCLUDES_CHARS)
    """Patterns to ignore besides those of the .gitignore files."""
    autocrlf: Literal["true", "input"] | None = None
    submodules: tuple[Annotated[str, AfterValidator(_folder)], ...] = Field(
        default=(), max_length=_MAX_SUBMODULES
    )
    private: tuple[Text, ...] = Field(default=(), max_length=limits.MAX_REPOSITORY_FILES)
    """Files that may hold secrets. Without it, the server searches for them."""


def checkout_of(said: NewRepository, parts: Mapping[str, Path], redactor: Redactor) -> Checkout:
    """Blocks."""
    if "tree" not in parts:
        raise InputError(
            "goal: repo: a submitted goal can name no path on the server. Upload the work tree "
            "as a tar archive, in the part `tree` of a multipart request."
        )
    history = _history(said, parts["history"]) if "history" in parts else None
    if (said.shallow or said.tags) and not history:
        raise InputError("goal: repository: `shallow` and `tags` need the part `history`.")
    files = read_archive(parts["tree"], parts["tree"].parent)
    if unknown := set(said.private) - files.keys():
        raise InputError(f"goal: repository.private: `tree` has no file {min(unknown)[:100]!r}.")
    known = Repository(**said.model_dump(exclude_none=True), history=history and history.blob)
    checkout = Checkout(known, files, history)
    # The search is slow, and it protects only the sender: the server's secrets are always hidden.
    return checkout if "private" in said.model_fields_set else checkout.screened(redactor)


def _history(said: NewRepository, path: Path) -> Content:
    if not said.head:
        raise InputError("goal: repository.head: name the commit that `history` leads to.")
    if any(len(id) != len(said.head) for id in (*said.shallow, *said.tags.values())):
        raise InputError("goal: repository: all ids must be of the same length as `head`.")
    digest = hashlib.new("sha1" if len(said.head) == 40 else "sha256", usedforsecurity=False)
    with path.open("rb") as file:
        is_pack = file.peek(len(_PACK)).startswith(_PACK)
        left = path.stat().st_size - digest.digest_size
        while is_pack and (piece := file.read(max(min(left, 2**20), 0))):
            digest.update(piece)
            left -= len(piece)
        if not is_pack or file.read() != digest.digest():
            raise InputError("history: it is not a whole git pack. Make it with git pack-objects.")
    content = content_of(path)
    return content._replace(blob=content.blob._replace(mode=None))

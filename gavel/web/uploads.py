"""A submission as it arrives: JSON, or a form with files."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field, StringConstraints
from starlette.requests import Request

from gavel.agents.redaction import Redactor
from gavel.intake.checking import without_echoes
from gavel.intake.goal_file import goal_from, parse
from gavel.intake.inputs import Gathered, screened
from gavel.protocols import limits
from gavel.protocols.errors import InputError
from gavel.protocols.goal import GoalSpec, Name, Text
from gavel.web.auth import is_multipart
from gavel.web.errors import RefusedError
from gavel.web.forms import Form, normal

_Mode = Annotated[str, StringConstraints(pattern=r"^0?[0-7]{3}$")]


class NewGoal(GoalSpec):
    """A goal file's fields. Inputs are uploaded, never named."""

    parent: Name | None = Field(default=None, alias="from")
    """A finished goal whose inputs, findings and deliverable this one starts with."""
    skipped: dict[Text, Name] = Field(default_factory=dict, max_length=10 * limits.MAX_FILES)
    """Files that the client left out, with the reason. The result repeats them."""
    modes: dict[Text, _Mode] = Field(default_factory=dict, max_length=limits.MAX_FILES)
    """The permissions of uploaded files, by name, in octal like "600"."""
    given: tuple[Text, ...] = Field(default=(), max_length=limits.MAX_FILES)
    """Uploaded files to take even if they would be skipped as part of a folder."""


class Upload(NamedTuple):
    spec: GoalSpec
    parent: str | None
    gathered: Gathered
    modes: dict[str, int]
    digest: str
    """The same for the same goal and files, however they were encoded."""


@asynccontextmanager
async def received(request: Request, redactor: Redactor) -> AsyncIterator[Upload]:
    """The files last for as long as the block does."""
    content_type = request.headers.get("content-type", "")
    if is_multipart(request.headers):
        form = Form()
        try:
            goal = await form.read(content_type, request.stream())
            if isinstance(goal, str):
                goal = (goal if goal.lstrip()[:1] == "{" else json.dumps({"goal": goal})).encode()
            yield await asyncio.to_thread(_upload, goal, dict(sorted(form.files.items())), redactor)
        finally:
            await form.remove()
    elif content_type.lower().startswith("application/json"):
        yield await asyncio.to_thread(_upload, await request.body(), {}, redactor)
    else:
        raise RefusedError(415, "Send a goal as application/json, or as multipart/form-data.")


def _upload(body: bytes, files: dict[str, Path], redactor: Redactor) -> Upload:
    try:
        text = body.decode(json.detect_encoding(body))
    except UnicodeError:
        raise InputError("goal: some of it is not valid Unicode text. Send UTF-8.") from None
    new = goal_from(NewGoal, parse(text, "goal", is_json=True), "goal")
    if new.inputs:
        raise InputError(
            "goal: inputs: a submitted goal can name no path on the server. "
            "Upload the files as the `files` parts of a multipart request."
        )
    # Without these the digest is as it always was, so that a stored key still knows its repeat.
    later = ("modes", "given", "source_weights", "check_document")
    asked = new.model_dump(exclude={name for name in later if not getattr(new, name)})
    digest = sha256(json.dumps(asked, sort_keys=True, ensure_ascii=False).encode())
    folders = {name[: slash.start()] for name in files for slash in re.finditer("/", name)}
    if both := folders & files.keys():
        raise InputError(f"{min(both)!r} is the name of a file and of a folder. Rename one.")
    for name, path in files.items():
        with path.open("rb") as file:
            digest.update(f"\0{name}\0".encode() + file_digest(file, "sha256").digest())
    modes = {normal(name): int(mode, 8) for name, mode in new.modes.items()}
    given = set(map(normal, new.given))
    for field, names in (("modes", modes.keys()), ("given", given)):
        if unknown := names - files.keys():
            raise InputError(f"goal: {field}: no uploaded file is named {min(unknown)[:100]!r}.")
    new = new.model_copy(update={"check_document": normal(new.check_document or "") or None})
    spec = GoalSpec.model_validate(new.model_dump(include=set(GoalSpec.model_fields)))
    kept, skipped = screened(files, given, redactor)
    gathered = without_echoes(Gathered(kept, new.skipped | skipped), spec.check_document)
    return Upload(spec, new.parent, gathered, modes, digest.hexdigest())

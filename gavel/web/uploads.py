"""A submission as it arrives: JSON, or a form with files."""

import asyncio
import json
import re
import unicodedata
from hashlib import sha256
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field, StringConstraints
from python_multipart.multipart import parse_options_header
from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.types import Message

from gavel.agents.redaction import Redactor
from gavel.intake.checking import without_echoes
from gavel.intake.goal_file import goal_from, parse
from gavel.intake.inputs import Gathered, check_limits, screened
from gavel.intake.mistakes import MAX_FILE_BYTES
from gavel.protocols import limits
from gavel.protocols.errors import InputError
from gavel.protocols.files import is_safe_path
from gavel.protocols.goal import GoalSpec, Name, Text
from gavel.web.auth import is_multipart
from gavel.web.errors import RefusedError

_MAX_NAME_BYTES = 1024
_MAX_PART_BYTES = 255
_MAX_FIELDS = 8
_TAIL_BYTES = 1024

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


async def read_upload(request: Request, folder: Path, redactor: Redactor) -> Upload:
    """The files are kept in `folder`, under names of our own."""
    if is_multipart(request.headers):
        async with _whole_form(request).form(
            max_files=limits.MAX_FILES + 1, max_fields=_MAX_FIELDS, max_part_size=MAX_FILE_BYTES
        ) as form:
            return await asyncio.to_thread(_from_form, form, folder, redactor)
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        raise RefusedError(415, "Send a goal as application/json, or as multipart/form-data.")
    return await asyncio.to_thread(_upload, await request.body(), [], folder, redactor)


def _whole_form(request: Request) -> Request:
    """The parser would drop a last part that is cut short, and say nothing."""
    boundary = parse_options_header(request.headers["content-type"])[1].get(b"boundary", b"")
    tail = b""

    async def receive() -> Message:
        nonlocal tail
        message = await request.receive()
        tail = (tail + message.get("body", b""))[-_TAIL_BYTES:]
        is_last = message["type"] == "http.request" and not message.get("more_body")
        if is_last and b"--" + boundary + b"--" not in tail:
            raise InputError("The form does not end with its closing boundary. Send it whole.")
        return message

    return Request(request.scope, receive)


def _from_form(form: FormData, folder: Path, redactor: Redactor) -> Upload:
    files = form.getlist("files")
    uploads = [file for file in files if isinstance(file, UploadFile)]
    if set(form) - {"goal", "files"} or len(form.getlist("goal")) != 1 or uploads != files:
        raise InputError(
            "A form has one part `goal`, which is a sentence or a JSON object, and a part "
            "`files` with a file name for each input."
        )
    goal = form["goal"]
    if isinstance(goal, UploadFile):
        return _upload(goal.file.read(MAX_FILE_BYTES), uploads, folder, redactor)
    body = goal if goal.lstrip()[:1] == "{" else json.dumps({"goal": goal})
    return _upload(body.encode(), uploads, folder, redactor)


def _upload(body: bytes, uploads: list[UploadFile], folder: Path, redactor: Redactor) -> Upload:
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
    files: dict[str, Path] = {}
    for name, upload in sorted(_named(uploads).items()):
        content = upload.file.read()
        files[name] = folder / str(len(files))
        files[name].write_bytes(content)
        digest.update(f"\0{name}\0".encode() + sha256(content).digest())
    modes = {_normal(name): int(mode, 8) for name, mode in new.modes.items()}
    given = set(map(_normal, new.given))
    for field, names in (("modes", modes.keys()), ("given", given)):
        if unknown := names - files.keys():
            raise InputError(f"goal: {field}: no uploaded file is named {min(unknown)[:100]!r}.")
    new = new.model_copy(update={"check_document": _normal(new.check_document or "") or None})
    spec = GoalSpec.model_validate(new.model_dump(include=set(GoalSpec.model_fields)))
    kept, skipped = screened(files, given, redactor)
    gathered = without_echoes(Gathered(kept, new.skipped | skipped), spec.check_document)
    return Upload(spec, new.parent, gathered, modes, digest.hexdigest())


def _named(uploads: list[UploadFile]) -> dict[str, UploadFile]:
    total_bytes = sum(upload.size or 0 for upload in uploads)
    named: dict[str, UploadFile] = {}
    for upload in uploads:
        name = _name(upload)
        try:
            check_limits(name, upload.size or 0, len(uploads), total_bytes)
        except InputError as error:
            raise RefusedError(413, str(error)) from None
        if named.setdefault(name, upload) is not upload:
            raise InputError(f"Two files are named {name!r}. Rename one, or put it in a folder.")
    folders = {name[: slash.start()] for name in named for slash in re.finditer("/", name)}
    if both := folders & named.keys():
        raise InputError(f"{min(both)!r} is the name of a file and of a folder. Rename one.")
    return named


def _normal(name: str) -> str:
    # Browsers and HTTP clients write a quotation mark in a file's name as %22.
    return unicodedata.normalize("NFC", name).replace("%22", '"')


def _name(upload: UploadFile) -> str:
    name = _normal(upload.filename or "")
    raw = name.encode(errors="replace")
    too_long = len(raw) > _MAX_NAME_BYTES or max(map(len, raw.split(b"/"))) > _MAX_PART_BYTES
    if too_long or not is_safe_path(name) or re.search(r"[\x00-\x1f\x7f]", name):
        raise InputError(
            f"The file name {name[:100]!r} is refused. A name is a relative path like "
            f"offers/a.pdf, with no '..', backslash or control character, of at most "
            f"{_MAX_NAME_BYTES:,} bytes and {_MAX_PART_BYTES} between slashes."
        )
    return name

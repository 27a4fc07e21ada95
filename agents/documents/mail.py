"""Saved e-mail with its attachments, mailboxes, and pages that a browser saved as one file."""

import mimetypes
import re
from collections.abc import Callable, Iterable, Iterator
from email import message_from_bytes
from email.errors import CloseBoundaryNotFoundDefect, InvalidBase64LengthDefect
from email.headerregistry import HeaderRegistry
from email.message import EmailMessage
from email.policy import EmailPolicy
from functools import cache
from itertools import count
from typing import Any

from gavel.agents.documents.budget import Budget
from gavel.agents.documents.charsets import as_unicode
from gavel.agents.documents.cutting import Line, Passage, by_sections, plain
from gavel.agents.documents.html.pages import Pages
from gavel.agents.documents.marks import Warn
from gavel.agents.documents.text import UnreadableError, decode, encoding_of

Read = Callable[[str, bytes, Warn], Iterable[Passage]]

MAX_PARTS = 50_000
MAX_DEPTH = 20
MAX_ATTACHMENTS = 200
_MAX_HEADER_CHARS = 10_000
_NAME_CHARS = 100
_LOGO_PIXELS = 60_000

_HEADERS = ("From", "To", "Cc", "Bcc", "Date", "Subject")
_MAIL = (".eml", ".mbox", ".mht", ".mhtml")
_SIGNATURES = ("pkcs7-signature", "pgp-signature", "applefile")
_NEXT_MESSAGE = re.compile(rb"(?m)^From \S+ [^\n]{0,60}\d\d:\d\d[^\n]{0,60}\n(?=[\w-]+:)")
_ENCRYPTED = "it is encrypted ({}); open it in your mail program and save it as PDF"
# Addresses are shown as they are written: parsing would drop those that are not well formed.
_AS_TEXT: Any = HeaderRegistry(use_default_map=False)


class _Policy(EmailPolicy):
    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        """The time to parse a header grows with the square of its length."""
        name, value = super().header_source_parse(sourcelines)
        return name, value if len(value) <= _MAX_HEADER_CHARS else f"{value[:_MAX_HEADER_CHARS]}…"


def read_mail(content: bytes, warn: Warn, read: Read) -> Iterator[Passage]:
    return _Reader(read).file(content, warn, 0)


class _Reader:
    """One for a file, so that the bounds hold for all the messages in it together."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self._parts = Budget(MAX_PARTS, "parts")
        self._attachments = count(1)
        self._policy = _Policy(message_factory=self._new_part)
        self._warn: Warn = lambda warning: None
        self._pages = Pages(lambda warning: self._warn(warning))

    def _new_part(self, policy: Any) -> EmailMessage:
        self._parts.spend()
        return EmailMessage(policy)

    def file(self, content: bytes, warn: Warn, depth: int) -> Iterator[Passage]:
        content = content.removeprefix(b"\xef\xbb\xbf").lstrip()
        pieces = _NEXT_MESSAGE.split(content)[1:] if _NEXT_MESSAGE.match(content) else [content]
        for number, piece in enumerate(pieces, 1):
            message = message_from_bytes(piece, policy=self._policy)
            if len(pieces) == 1:
                yield from self._message(message, warn, depth)
            else:
                yield from _within(f"message {number}", warn, self._message, message, depth)

    def _message(self, message: Any, warn: Warn, depth: int) -> Iterator[Passage]:
        self._warn = warn
        attached: list[Any] = []
        body = self._body(message, attached, warn, depth)
        names = [_name(part) for part in attached]
        written = {name.title(): value for name, value in message.raw_items()}
        head = [Line(f"{name}: {_header(written[name])}") for name in _HEADERS if name in written]
        head += [Line(f"Attachments: {', '.join(names)}")] if names else []
        yield from by_sections(head + body)
        for name, part in zip(names, attached, strict=True):
            yield from _within(f"attachment {name}", warn, self._attachment, part, depth + 1)

    def _body(self, part: Any, attached: list[Any], warn: Warn, depth: int) -> list[Line]:
        """What is shown in place. The rest is added to `attached`."""
        if depth > MAX_DEPTH:
            raise UnreadableError(f"its parts are nested over {MAX_DEPTH} deep, the limit")
        kind, subkind = part.get_content_type().split("/")
        _refuse_sealed(part, subkind)
        if any(isinstance(each, CloseBoundaryNotFoundDefect) for each in part.defects):
            warn("it is cut short, so its end may be missing")
        if subkind.endswith(_SIGNATURES):
            return []
        if kind == "multipart":
            if not part.is_multipart():
                warn("it is damaged, and some of its parts cannot be found; save it again")
                return []
            inner, start = part.get_payload(), part.get_param("start")
            inner = sorted(inner, key=lambda each: bool(start) and each["Content-ID"] != start)
            if subkind == "alternative":
                return self._best_form(inner, attached, warn, depth + 1)
            if subkind == "related" and inner:
                inner, resources = inner[:1], inner[1:]
                attached += filter(_is_worth_reading, resources)
                if inner[0].get_content_type() == "text/html":
                    return self._page(inner[0], resources, warn)
            return [line for each in inner for line in self._body(each, attached, warn, depth + 1)]
        if subkind.endswith(("delivery-status", "disposition-notification")):
            return [Line(f"{k}: {v}") for block in part.get_payload() for k, v in block.items()]
        if subkind not in ("plain", "html") or part.is_attachment() or part.get_filename():
            if part.is_attachment() or "Content-ID" not in part or _is_worth_reading(part):
                attached.append(part)
            return []
        return self._page(part, [], warn) if subkind == "html" else _plain(part, warn)

    def _best_form(
        self, parts: list[Any], attached: list[Any], warn: Warn, depth: int
    ) -> list[Line]:
        """HTML if it has any words, since struck text and tables show only there."""
        forms = []
        for part in parts:
            if part.is_multipart() or part.get_content_type() in ("text/plain", "text/html"):
                forms.append(part)
            elif part.get_content_maintype() != "text" or part.get_content_subtype() == "calendar":
                attached.append(part)
        forms.sort(key=lambda form: form.get_content_type() != "text/plain")
        for form in reversed(forms):
            if lines := self._body(form, attached, warn, depth):
                return lines
        return []

    def _page(self, part: Any, resources: list[Any], warn: Warn) -> list[Line]:
        sheets = {
            str(each.get("Content-Location", "")).rpartition("/")[2]: each
            for each in resources
            if each.get_content_type() == "text/css"
        }

        @cache
        def sheet_at(address: str) -> str | None:
            sheet = sheets.get(address.rpartition("/")[2])
            # A mail program fetches no sheet, so none is missing from what its user sees.
            missing = None if "Content-Location" in part else ""
            return missing if sheet is None else _text(sheet, lambda warning: None)

        return self._pages.lines(_text(part, warn), sheet_at)

    def _attachment(self, part: Any, warn: Warn, depth: int) -> Iterable[Passage]:
        if part.is_multipart() and "base64" not in part.get("Content-Transfer-Encoding", ""):
            return self._message(part.get_payload(0), warn, depth)
        if next(self._attachments) > MAX_ATTACHMENTS:
            raise UnreadableError(f"the file has over {MAX_ATTACHMENTS} attachments, the limit")
        if part.is_multipart():  # a message in base64, which the standard forbids
            part = part.get_payload(0)
            part["Content-Transfer-Encoding"] = "base64"
            return self.file(_content(part), warn, depth)
        name = _name(part)
        if name.lower().endswith(_MAIL):
            return self.file(_content(part), warn, depth)
        return self._read(name, _content(part), warn)


def _within(
    place: str,
    warn: Warn,
    read: Callable[[Any, Warn, int], Iterable[Passage]],
    part: Any,
    depth: int,
) -> Iterator[Passage]:
    """One that cannot be read is named, and spoils no other."""
    try:
        for inner, text in read(part, lambda warning: warn(f"{place}: {warning}"), depth):
            yield Passage(f"{place}, {inner}" if inner else place, text)
    except UnreadableError as error:
        warn(f"{place} is not read: {error}")


def _refuse_sealed(part: Any, subkind: str) -> None:
    if subkind == "encrypted":
        raise UnreadableError(_ENCRYPTED.format("PGP"))
    if subkind.endswith("pkcs7-mime") and "Subject" in part:
        is_signed = part.get_param("smime-type") == "signed-data"
        reason = _ENCRYPTED.format("S/MIME")
        raise UnreadableError(
            reason.replace("encrypted", "sealed in a signature") if is_signed else reason
        )


def _is_worth_reading(part: Any) -> bool:
    """Of what a body embeds, a pasted screenshot is. A logo or a saved page's resource is not."""
    if "Content-Location" in part and not part.is_attachment():
        return False
    if part.get_content_maintype() != "image":
        return True
    from gavel.agents.documents.pictures import opened

    try:
        width, height = opened(_content(part)).size
    except UnreadableError:
        return False
    return width * height > _LOGO_PIXELS


def _name(part: Any) -> str:
    name = " ".join((part.get_filename() or "").split())[-_NAME_CHARS:]
    kind = part.get_content_type()
    return name if "." in name else (name or "unnamed") + (mimetypes.guess_extension(kind) or "")


def _header(written: str) -> str:
    text = decode(written.encode("ascii", "surrogateescape")) if not written.isascii() else written
    return " ".join(str(_AS_TEXT("", " ".join(text.split()))).split())


def _content(part: Any) -> bytes:
    content = part.get_payload(decode=True) or b""
    if any(isinstance(defect, InvalidBase64LengthDefect) for defect in part.defects):
        raise UnreadableError("it is damaged (its base64 is cut short); save it again")
    return as_unicode(
        content, part.get_content_charset() if part.get_content_maintype() == "text" else None
    )


def _text(part: Any, warn: Warn) -> str:
    content, is_page = _content(part), part.get_content_subtype() == "html"
    if not content:
        return ""
    for warning in encoding_of(content, is_page=is_page).warnings:
        warn(warning)
    return decode(content, is_page=is_page)


def _plain(part: Any, warn: Warn) -> list[Line]:
    text = _text(part, warn)
    if text.lstrip().startswith("-----BEGIN PGP MESSAGE-----"):
        raise UnreadableError(_ENCRYPTED.format("PGP"))
    if str(part.get_param("format")).lower() == "flowed":
        text = _unflowed(text, drops_space=str(part.get_param("delsp")).lower() == "yes")
    return [line for line in plain(text) if line.text.strip()]


def _unflowed(text: str, *, drops_space: bool) -> str:
    """RFC 3676: a line that ends in a space goes on in the next, if that is quoted as deeply."""
    pieces, open_depth = [], None
    for line in text.split("\n"):
        depth = len(line) - len(line.lstrip(">"))
        words = line[depth:].removeprefix(" ")
        if depth != open_depth or words == "-- ":
            pieces.append("\n" + ">" * depth + " " * bool(depth))
        open_depth = depth if words.endswith(" ") and words != "-- " else None
        pieces.append(words[:-1] if drops_space and open_depth is not None else words)
    return "".join(pieces)

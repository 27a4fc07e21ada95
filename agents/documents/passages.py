"""The one reader: which format's code a file gets, and what holds for all of them."""

import io
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gavel.agents.credentials import without_keys
from gavel.agents.documents import large_tables
from gavel.agents.documents.cutting import Passage, by_lines, plain
from gavel.agents.documents.delimited import read_csv
from gavel.agents.documents.markdown import read_markdown
from gavel.agents.documents.marks import Warn
from gavel.agents.documents.records import read_json
from gavel.agents.documents.text import UnreadableError, decode, encoding_of
from gavel.protocols.product import Source

READER_VERSION = 5
"""Raise it when a file would give other passages, so that stored ones are read again."""

MAX_DOCUMENT_CHARS = 20_000_000
MAX_UNPACKED_BYTES = 200 * 1024 * 1024
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".tif", ".tiff", ".bmp")
DOCUMENT_SUFFIXES = (
    *(".pdf", ".rtf", ".epub", ".eml", ".msg", ".pages", ".numbers", ".odt", ".ods", ".odp"),
    *(".doc", ".docx", ".docm", ".xls", ".xlsx", ".xlsm", ".xlsb", ".ppt", ".pptx", ".pptm"),
)

_SAMPLE_CHARS = 100_000
_SAMPLE_MARGIN = 1.25
_TABLES = (".csv", ".tsv")
_HTML = (".html", ".htm", ".xhtml")
_MAIL = (".eml", ".mbox", ".mht", ".mhtml")
_TEXT_READERS: dict[str, Callable[[str], Iterable[Passage]]] = {
    ".md": read_markdown,
    ".markdown": read_markdown,
    ".json": read_json,
    **dict.fromkeys(_TABLES, read_csv),
}
OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_PICTURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF.{4}WEBP|BM.{4}\0{4}", re.DOTALL
)
_CELLS = re.compile(r"xl/(?:worksheets/[^/]+|sharedStrings)\.xml")
_COLOUR = re.compile(rb"\x1b\[[\d;]*[mK]")
_UNSEEN = re.compile("[\x00-\x08\x0e-\x1f\xad\u200b\ufeff\ud800-\udfff]")
_TOO_LONG = f"it has over {MAX_DOCUMENT_CHARS:,} characters, the limit; split it, or use code on it"


class Reading(NamedTuple):
    passages: list[Passage]
    problem: str = ""
    """Why there are no passages."""
    warnings: tuple[str, ...] = ()
    """What was not read, or may have been misread."""

    @property
    def notes(self) -> str:
        return "\n".join(f"[Warning: {warning}.]" for warning in self.warnings)

    @property
    def text(self) -> str:
        return "\n\n".join(f"({place})\n{text}" for place, text in self.passages)


def suffix_of(path: str) -> str:
    """All that the reading of a file takes from its name."""
    return PurePosixPath(path).suffix.lower()


def is_picture(content: bytes) -> bool:
    return _PICTURE.match(content) is not None


def is_read_as_written(path: str, content: bytes) -> bool:
    """Whether a person sees this file as its own text, and not through a program."""
    suffix = suffix_of(path)
    is_shown = suffix in (*_TABLES, *_MAIL, ".pdf", ".rtf") or _is_page(suffix, content)
    return not is_shown


def read(path: str, content: bytes) -> Reading:
    """It blocks, and is safe to call from several threads."""
    if _is_for_code(path, content):
        return Reading([], large_tables.NOT_SEARCHED)
    return _reading(path, content)


def read_rows(path: str, content: bytes) -> Reading:
    """For a search of what `read` leaves to code, if that is no longer than a document may be."""
    reading = _reading(path, content)
    return Reading([], large_tables.NOT_SEARCHED) if reading.problem else reading


def may_have_rows(reading: Reading, size_bytes: int) -> bool:
    return reading.problem == large_tables.NOT_SEARCHED and size_bytes <= MAX_DOCUMENT_CHARS


def _reading(path: str, content: bytes) -> Reading:
    warnings: list[str] = []
    try:
        passages = _passages(path, content, warnings.append)
    except UnreadableError as error:
        return Reading([], "; ".join(dict.fromkeys((str(error), *warnings))))
    return Reading(passages, "", tuple(dict.fromkeys(warnings)))


def read_from_disk(path: str, file: Path) -> Reading:
    if large_tables.is_large(path, file.stat().st_size):
        return Reading([], large_tables.NOT_SEARCHED)
    return read(path, file.read_bytes())


def _is_for_code(path: str, content: bytes) -> bool:
    """A table in a mail or on the web is out of the reach of code, so this is not asked of it."""
    if content.startswith(b"PK\x03\x04"):
        # Whatever is wrong with it, reading it will tell.
        with suppress(Exception), zipfile.ZipFile(io.BytesIO(content)) as archive:
            cells = (m for m in archive.infolist() if _CELLS.fullmatch(m.filename))
            return sum(m.file_size for m in cells) > large_tables.MAX_SEARCHED_SHEET_BYTES
    if content.startswith(OLD_OFFICE) and suffix_of(path) == ".xls":
        return len(content) > 2 * large_tables.MAX_SEARCHED_BYTES
    is_database = content.startswith((large_tables.SQLITE, large_tables.PARQUET))
    return is_database or large_tables.is_large(path, len(content))


def read_passages(path: str, content: bytes, warn: Warn = lambda warning: None) -> list[Source]:
    """At least one, or else `UnreadableError`."""
    return [Source(origin=path, place=p, text=text) for p, text in _passages(path, content, warn)]


def _passages(path: str, content: bytes, warn: Warn) -> list[Passage]:
    passages, chars = [], 0
    try:
        for place, text in _read(suffix_of(path), content, lambda said: warn(_clean(said))):
            chars += len(text)
            if chars > MAX_DOCUMENT_CHARS:
                raise UnreadableError(_TOO_LONG)
            passages.append(Passage(_clean(place), _clean(text)))
    except (UnreadableError, ImportError, MemoryError):
        raise
    except Exception as error:
        # Given a damaged file, the parsers raise nearly every kind of exception there is.
        raise UnreadableError(f"it is damaged ({type(error).__name__}); save it again") from error
    if not passages:
        raise UnreadableError("it holds no text")
    return passages


def _clean(text: str) -> str:
    return unicodedata.normalize("NFC", _UNSEEN.sub("", text).replace("\xa0", " "))


def _read(suffix: str, content: bytes, warn: Warn) -> Iterable[Passage]:
    if (passages := _read_packed(suffix, content, warn)) is not None:
        # A text file that holds a key is left out of a folder. In these formats it shows only now.
        return (Passage(place, without_keys(text)) for place, text in passages)
    # A log's colour codes would make it look binary.
    content, is_page = _COLOUR.sub(b"", content), _is_page(suffix, content)
    for warning in encoding_of(content, is_page=is_page).warnings:
        warn(warning)
    if len(content) > 2 * MAX_DOCUMENT_CHARS:
        raise UnreadableError(_TOO_LONG)
    if is_page:
        from gavel.agents.documents.html import read_html

        return read_html(content, warn)
    text = decode(content)
    if _is_too_long(suffix, text):
        raise UnreadableError(_TOO_LONG)
    return _TEXT_READERS[suffix](text) if suffix in _TEXT_READERS else by_lines(plain(text))


def _is_page(suffix: str, content: bytes) -> bool:
    """Many programs export a page under the name of a workbook or of a Word file."""
    start = content[:200].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    looks_so = start.startswith((b"<!doctype html", b"<html", b"<table"))
    return suffix in _HTML or (looks_so and suffix in ("", ".xls", ".doc"))


def _is_too_long(suffix: str, text: str) -> bool:
    """Known before the slow reading. A table grows by its column names, as its start shows."""
    if len(text) > MAX_DOCUMENT_CHARS:
        return True
    if suffix not in _TABLES or len(text) < 10 * _SAMPLE_CHARS:
        return False
    sample = text[:_SAMPLE_CHARS].rpartition("\n")[0]
    growth = sum(len(passage.text) for passage in read_csv(sample)) / _SAMPLE_CHARS
    return growth * len(text) > _SAMPLE_MARGIN * MAX_DOCUMENT_CHARS


def _read_packed(suffix: str, content: bytes, warn: Warn) -> Iterable[Passage] | None:
    """None for text. The content decides before the name does, since files are often misnamed."""
    if content.startswith(b"PK\x03\x04"):
        return _read_zip(content, warn)
    if content.startswith(OLD_OFFICE):
        return _read_old_office(content, warn)
    if is_picture(content):
        from gavel.agents.documents.ocr import read_picture

        return read_picture(content, warn)
    if content.startswith(b"%PDF-") or (suffix == ".pdf" and content):
        from gavel.agents.documents.pdf import read_pdf

        return read_pdf(content, warn)
    if suffix in _MAIL:
        from gavel.agents.documents.mail import read_mail

        return read_mail(content, warn, _passages)
    if content.startswith(b"{\\rtf"):
        raise UnreadableError("it is RTF; save it as .docx or PDF")
    if content[4:12] in (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypavif"):
        raise UnreadableError("it is a HEIF picture; save it as JPEG")
    return None


def _read_old_office(content: bytes, warn: Warn) -> Iterable[Passage]:
    """Such a file is a folder of streams, whose names say which program wrote it."""

    def has(*streams: str) -> bool:
        return any(stream.encode("utf-16-le") in content for stream in streams)

    if has("EncryptedPackage"):
        raise UnreadableError("it is encrypted; save a copy with no password")
    if has("__substg1.0_"):
        raise UnreadableError("it is in Outlook's own format; save it as .eml or PDF")
    if has("WordDocument", "PowerPoint Document"):
        raise UnreadableError("it is in an old Office format; save it as .docx, .pptx or PDF")
    if not has("Workbook\0", "Book\0"):
        raise UnreadableError("it is damaged or of an unknown kind; save it as .docx, .xlsx or PDF")
    from gavel.agents.documents.excel import read_other_workbook

    return read_other_workbook(content, warn)


def _read_zip(content: bytes, warn: Warn) -> Iterable[Passage]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
    # zipfile never yields more than a member's stated size, so the sum is a true bound.
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise UnreadableError(f"it unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB, the limit")
    names = {member.filename for member in members}
    folders = {name.partition("/")[0] for name in names} if "[Content_Types].xml" in names else ()
    if "word" in folders:
        from gavel.agents.documents.word import read_word

        return read_word(content, warn)
    if "xl" in folders and "xl/workbook.bin" not in names:
        from gavel.agents.documents.excel import read_excel

        return read_excel(content, warn)
    if "ppt" in folders:
        from gavel.agents.documents.slides import read_slides

        return read_slides(content, warn)
    if "META-INF/container.xml" in names:
        from gavel.agents.documents.epub import read_epub

        return read_epub(content, warn)
    raise UnreadableError(
        "it is an archive or an unsupported format; unpack it, or save it as .docx, .xlsx or PDF"
    )

"""Which reader a file gets, and what holds for all of them."""

import io
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

from gavel.agents.credentials import without_keys
from gavel.agents.documents.cutting import Passage, by_lines, plain
from gavel.agents.documents.markdown import read_markdown
from gavel.agents.documents.records import read_json
from gavel.agents.documents.tables import read_csv
from gavel.agents.documents.text import UnreadableError, decode
from gavel.protocols.product import Source

READER_VERSION = 3
"""Raise it when a file would give other passages, so that stored ones are read again."""

MAX_DOCUMENT_CHARS = 20_000_000
MAX_UNPACKED_BYTES = 200 * 1024 * 1024

_SAMPLE_CHARS = 100_000
_SAMPLE_MARGIN = 1.25
_HTML = (".html", ".htm", ".xhtml")
_TEXT_READERS: dict[str, Callable[[str], Iterable[Passage]]] = {
    ".md": read_markdown,
    ".markdown": read_markdown,
    ".csv": read_csv,
    ".tsv": read_csv,
    ".json": read_json,
}
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_IMAGES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_UNSEEN = re.compile("[\x00-\x08\x0e-\x1f\xad\u200b\ufeff\ud800-\udfff]")
_TOO_LONG = f"it has over {MAX_DOCUMENT_CHARS:,} characters, the limit; split it, or use code on it"


def suffix_of(path: str) -> str:
    """All that the reading of a file takes from its name."""
    return PurePosixPath(path).suffix.lower()


def read_passages(
    path: str, content: bytes, warn: Callable[[str], None] = lambda gap: None
) -> list[Source]:
    """A file's passages, at least one. It blocks, and is safe to call from several threads.

    `warn` hears of parts that could not be read, such as the scanned pages among the others.
    """
    sources, chars = [], 0
    try:
        for place, text in _read(suffix_of(path), content, warn):
            chars += len(text)
            if chars > MAX_DOCUMENT_CHARS:
                raise UnreadableError(_TOO_LONG)
            sources.append(Source(origin=path, place=_clean(place), text=_clean(text)))
    except (UnreadableError, ImportError, MemoryError):
        raise
    except Exception as error:
        # Given a damaged file, the parsers raise nearly every kind of exception there is.
        raise UnreadableError(f"it is damaged ({type(error).__name__}); save it again") from error
    if not sources:
        raise UnreadableError("it holds no text")
    return sources


def _clean(text: str) -> str:
    return unicodedata.normalize("NFC", _UNSEEN.sub("", _COLOUR.sub("", text)).replace("\xa0", " "))


def _read(suffix: str, content: bytes, warn: Callable[[str], None]) -> Iterable[Passage]:
    """The content decides before the name does, since files are often misnamed."""
    if content.startswith(b"%PDF-") or (suffix == ".pdf" and content):
        from gavel.agents.documents.pdf import read_pdf

        return _without_keys(read_pdf(content, warn))
    if content.startswith(b"PK\x03\x04"):
        return _without_keys(_read_zip(content, warn))
    _refuse_known(content)
    if len(content) > 2 * MAX_DOCUMENT_CHARS:
        decode(content[:4096])  # that a file is binary is the better reason
        raise UnreadableError(_TOO_LONG)
    is_page = content[:200].lstrip().lower().startswith((b"<!doctype html", b"<html", b"<table"))
    if suffix in _HTML or (is_page and suffix in ("", ".xls", ".doc")):
        from gavel.agents.documents.html import read_html

        return read_html(content, warn)
    text = decode(_without_stray_nuls(content))
    if _is_too_long(suffix, text):
        raise UnreadableError(_TOO_LONG)
    return _TEXT_READERS[suffix](text) if suffix in _TEXT_READERS else by_lines(plain(text))


def _without_keys(passages: Iterable[Passage]) -> Iterable[Passage]:
    """A text file that holds a key is left out of a folder. In these formats it shows only now."""
    return (Passage(place, without_keys(text)) for place, text in passages)


def _is_too_long(suffix: str, text: str) -> bool:
    """Known before the slow reading. A table grows by its column names, as its start shows."""
    if len(text) > MAX_DOCUMENT_CHARS:
        return True
    if _TEXT_READERS.get(suffix) is not read_csv or len(text) < 10 * _SAMPLE_CHARS:
        return False
    sample = text[:_SAMPLE_CHARS].rpartition("\n")[0]
    growth = sum(len(passage.text) for passage in read_csv(sample)) / _SAMPLE_CHARS
    return growth * len(text) > _SAMPLE_MARGIN * MAX_DOCUMENT_CHARS


def _without_stray_nuls(content: bytes) -> bytes:
    """Logs and database exports hold one now and then, amid sound UTF-8."""
    if 0 < content.count(0) <= len(content) / 50 and "\ufffd" not in content.decode(
        errors="replace"
    ):
        return content.replace(b"\0", b"")
    return content


def _refuse_known(content: bytes) -> None:
    if content.startswith(_OLD_OFFICE) and "EncryptedPackage".encode("utf-16-le") in content:
        raise UnreadableError("it is encrypted; save a copy with no password")
    if content.startswith((_OLD_OFFICE, b"{\\rtf")):
        raise UnreadableError("it is in an old Office format; save it as .docx, .xlsx or PDF")
    if content.startswith(_IMAGES):
        raise UnreadableError("it is an image; if it shows text, run OCR on it")


def _read_zip(content: bytes, warn: Callable[[str], None]) -> Iterable[Passage]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
    # zipfile never yields more than a member's stated size, so the sum is a true bound.
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise UnreadableError(f"it unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB, the limit")
    folders = {member.filename.partition("/")[0] for member in members}
    if {"word", "[Content_Types].xml"} <= folders:
        from gavel.agents.documents.word import read_word

        return read_word(content, warn)
    if {"xl", "[Content_Types].xml"} <= folders:
        from gavel.agents.documents.excel import read_excel

        return read_excel(content, warn)
    raise UnreadableError("it is an archive or an unsupported format; unpack it, or save it as PDF")

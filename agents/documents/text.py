"""Bytes to text. Goal files and gavel.toml come through here too, so it imports little."""

import codecs
import re

from gavel.protocols.errors import InputError

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
WIDE_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_SAMPLE = 64 * 1024
_CONTROL = re.compile("[\x01-\x06\x0e-\x1a\x1c-\x1f]")
_STRAY = re.compile("[\udc80-\udcff]")
_WIDE = re.compile("[^\x00-\x7f\udc80-\udcff]")
_FOREIGN_WORD = re.compile(rb"[\x80-\xff]{4,}")
_CHARSET = re.compile(rb"""<meta[^>]{0,200}charset=["']?([\w-]+)""", re.IGNORECASE)
_HIGH = re.compile(rb"[\x80-\xff]")
# Windows reads the five bytes that code page 1252 leaves undefined as Latin-1 does.
_WESTERN = {0xDC00 + b: bytes([b]).decode("cp1252", "ignore") or chr(b) for b in range(128, 256)}
_BINARY = "it is a binary file, not text"


class UnreadableError(InputError):
    """A file gives no text. The reason reads on from the file's name: "a.bin: it is ..."."""


def declared_in_html(content: bytes) -> str | None:
    found = _CHARSET.search(content[:4096])
    return found[1].decode() if found else None


def decode(content: bytes, declared: str | None = None) -> str:
    """The text, with `\\n` line ends and no byte-order mark.

    `declared` is the encoding that the file names for itself, used if it is not Unicode.
    """
    text = _characters(content, declared).lstrip("\ufeff").rstrip("\0\x1a")
    sample = text[:_SAMPLE]
    if "\0" in text or len(_CONTROL.findall(sample)) > len(sample) / 50:
        raise UnreadableError(_BINARY)
    return re.sub("\r\r\n|\r\n?", "\n", text) if "\r" in text else text


def _characters(content: bytes, declared: str | None) -> str:
    if encoding := _wide_encoding(content):
        try:
            return content.decode(encoding)
        except UnicodeDecodeError:
            raise UnreadableError(f"it is binary, or damaged {encoding.upper()} text") from None
    if b"\0" in content.rstrip(b"\0"):
        raise UnreadableError(_BINARY)
    text = content.decode("utf-8", "surrogateescape")
    strays = _STRAY.subn("", text)[1]
    if not strays:
        return text
    if _WIDE.subn("", text)[1] >= strays:
        return text.translate(_WESTERN)  # UTF-8 into which an older program wrote
    if declared and not declared.lower().startswith(("utf", "iso-8859-1", "latin", "us-ascii")):
        try:
            return content.decode(declared)
        except (LookupError, ValueError):
            pass  # pages often misname their encoding
    return _legacy(content)


def _wide_encoding(content: bytes) -> str | None:
    for mark, encoding in WIDE_MARKS:
        if content.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows by the zero half of its spaces, digits and Latin letters.
    even, odd = content[:_SAMPLE:2].count(0), content[1:_SAMPLE:2].count(0)
    if len(content) % 2 or max(even, odd) <= max(len(content[:_SAMPLE]) / 16, 10 * min(even, odd)):
        return None
    if b"\0" not in content.rstrip(b"\0"):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _legacy(content: bytes) -> str:
    """Windows-1252, unless whole words lie outside ASCII, as they do in no Western language."""
    sample = content[:_SAMPLE]
    in_words = sum(map(len, _FOREIGN_WORD.findall(sample)))
    if in_words < 16 or in_words < len(_HIGH.findall(sample)) / 2:
        return content.decode("ascii", "surrogateescape").translate(_WESTERN)
    from charset_normalizer import from_bytes

    guess = from_bytes(content).best()
    if guess is None:
        raise UnreadableError("it is binary, or in an unknown encoding; if text, save it as UTF-8")
    return str(guess)

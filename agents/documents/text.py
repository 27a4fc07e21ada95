"""Bytes to text. Goal files and gavel.toml come through here too, so it imports little."""

import re
from typing import NamedTuple

import chardet

from gavel.protocols.errors import InputError

_ERA = chardet.EncodingEra


class UnreadableError(InputError):
    """A file gives no text. The reason reads on from the file's name: "a.bin: it is ..."."""


class Encoding(NamedTuple):
    name: str
    is_guess: bool = False

    @property
    def warnings(self) -> tuple[str, ...]:
        said = f"it is not UTF-8, so {self.name} was guessed; if a letter or sign looks wrong"
        return (f"{said}, save it as UTF-8",) if self.is_guess else ()


def encoding_of(content: bytes, *, is_page: bool = False) -> Encoding:
    """A page may declare one of the ISO encodings, which are a poor guess for any other file."""
    found = chardet.detect(
        content,
        encoding_era=_ERA.MODERN_WEB | _ERA.LEGACY_ISO if is_page else _ERA.MODERN_WEB,
        max_bytes=len(content) + 1,
        prefer_superset=is_page,
        compat_names=False,
    )
    if (name := found["encoding"]) is None:
        raise UnreadableError("it is a binary file, which only code can use")
    return Encoding("utf-8" if name == "ascii" else name, found["confidence"] < 0.75)


def decode(content: bytes, *, is_page: bool = False) -> str:
    """The text, with `\\n` line ends and no byte-order mark."""
    return with_newlines(content.decode(encoding_of(content, is_page=is_page).name, "replace"))


def with_newlines(text: str) -> str:
    return re.sub("\r\r\n|\r\n?", "\n", text) if "\r" in text else text

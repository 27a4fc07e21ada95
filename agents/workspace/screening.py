"""Which of a folder's files must not leave it. One rule serves inputs, uploads and plugins."""

import codecs
import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, BinaryIO

from gavel.agents.documents.text import UnreadableError, encoding_of, with_newlines
from gavel.agents.redaction import Redactor
from gavel.protocols.errors import InputError

if TYPE_CHECKING:
    from dulwich.ignore import Pattern

_MAX_WILDCARDS = 4
IGNORE_FILE = ".gitignore"

_BY_NAME = "may hold secrets"
_SECRET_FOLDERS = (".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".secrets", "secrets")
_SECRET_FILES = re.compile(
    r"""\.env(rc)? | \.env[._-](?!(example|sample|template|dist)$).* | .+\.env
    | [._]netrc | \.(npmrc|pypirc|pgpass|htpasswd|git-credentials|dockercfg|s3cfg|boto|vault-token)
    | id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).* | kubeconfig | token\.json
    | .+\.(p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate|tfstate\.backup)
    | (.*[._-])?(credentials?|secrets?|api[_-]?keys?)(\.(json|ya?ml|toml|ini|cfg|conf|xml))?
    | (credentials|secrets?|passwords?|api[_-]?keys?)\.(txt|csv)
    | (client_secret|service[_-]?account).*\.json""",
    re.VERBOSE | re.IGNORECASE,
)
_KEY_SUFFIXES = (".pem", ".key")
_PUBLIC = re.compile(r"-----BEGIN [A-Z0-9 ]*(CERTIFICATE|PUBLIC KEY|PARAMETERS|CRL)")
# The start of a private key or a PKCS #12 store in DER, and of a Java key store.
_BINARY_KEY = re.compile(
    rb"\x30(?:\x82..|\x81.|[\x20-\x7f])\x02\x01(?:\x00[\x02\x30]|\x01\x04|\x03\x30)|\xfe\xed\xfe\xed",
    re.DOTALL,
)
_PRINTABLE = bytes(range(0x20, 0x7F)) + b"\t\n\r"
_BLOCK_BYTES = 2**20
_SIGNATURE_BYTES = 512
# Other threads wait for as long as a pattern runs, so text is searched in short pieces.
_PIECE_BYTES = 2**18
_MARGIN_CHARS = 2**13


class Rules:
    """What the names in one folder decide. Nothing outside it counts, and git is never run."""

    def __init__(self, find: Callable[[PurePath], Path | None]) -> None:
        """`find` gives the file that has this name in the folder, if there is one."""
        self._find = find
        self._patterns: dict[PurePath, list[Pattern]] = {}
        self._folders: dict[PurePath, str | None] = {PurePath(): None}

    @classmethod
    def on_disk(cls, folder: Path) -> "Rules":
        root = folder.resolve()

        def find(name: PurePath) -> Path | None:
            path = Path(os.path.realpath(root / name))
            # Past a circle of links, `path` may still be a link. The name itself then has no file.
            return path if path.is_relative_to(root) and (root / name).is_file() else None

        return cls(find)

    def against(self, name: PurePath, is_folder: bool) -> str | None:
        """Why this entry is left out. As in git, nothing brings back part of such a folder."""
        for folder in reversed(name.parents):
            if folder not in self._folders:
                self._folders[folder] = self._reason(folder, is_folder=True)
            if reason := self._folders[folder]:
                return reason
        return self._reason(name, is_folder)

    def _reason(self, name: PurePath, is_folder: bool) -> str | None:
        if reason := against_name(name.name, is_folder):
            return reason
        # The nearest file that has a say decides, by its last line that does.
        for folder in name.parents:
            if patterns := self._read(folder):
                relative = os.fsencode(name.relative_to(folder))
                for pattern in reversed(patterns):
                    if pattern.matches(relative, is_folder):
                        return f"listed in {IGNORE_FILE}" if pattern.is_exclude else None
        return None

    def _read(self, folder: PurePath) -> "list[Pattern]":
        if folder not in self._patterns:
            path = self._find(folder / IGNORE_FILE)
            self._patterns[folder] = _patterns(path) if path else []
        return self._patterns[folder]


def _patterns(path: Path) -> "list[Pattern]":
    from dulwich.ignore import Pattern, read_ignore_patterns
    from dulwich.wildmatch import MalformedPattern

    with path.open("rb") as file:
        text = "".join(_text(file))
    patterns = []
    for line in read_ignore_patterns(io.BytesIO(text.encode())):
        if len(re.findall(rb"\*+", line)) > _MAX_WILDCARDS:
            raise InputError(
                f"A line of a {IGNORE_FILE} has more than {_MAX_WILDCARDS} wildcards, and could "
                f"take hours to match. Make it simpler: {line.decode()[:100]!r}"
            )
        with suppress(MalformedPattern):  # to git, such a line matches nothing
            patterns.append(Pattern(line))
    return patterns


def against_name(name: str, is_folder: bool) -> str | None:
    is_secret = name in _SECRET_FOLDERS if is_folder else _SECRET_FILES.fullmatch(name)
    return _BY_NAME if is_secret else None


def against_content(name: str, path: Path, redactor: Redactor) -> str | None:
    """Why the file is left out, whatever its name allows."""
    with path.open("rb") as file:
        is_key = _BINARY_KEY.match(file.read(_SIGNATURE_BYTES))
        if is_key or any(redactor.finds_key(*window) for window in _windows(file)):
            return "holds a key"
        is_suspect = name.lower().endswith(_KEY_SUFFIXES)
        if is_suspect and not any(_PUBLIC.search(text) for text, _, _ in _windows(file)):
            return _BY_NAME
    return None


def _windows(file: BinaryIO) -> Iterator[tuple[str, int, int]]:
    """The text in parts that overlap, each with the range that no cut is near."""
    pieces = _text(file)
    text, start = next(pieces, ""), 0
    for piece in pieces:
        yield text + piece[:_MARGIN_CHARS], start, len(text)
        text, start = text[-_MARGIN_CHARS:] + piece, min(len(text), _MARGIN_CHARS)
    yield text, start, len(text)


def _text(file: BinaryIO) -> Iterator[str]:
    """As a model would be shown it. A database or a program is searched only at its start."""
    encoding = _encoding(file)
    file.seek(0)
    if encoding is None:
        yield file.read(_BLOCK_BYTES).decode("latin-1")
        return
    held = ""
    for piece in codecs.iterdecode(_blocks(file, _PIECE_BYTES), encoding, "replace"):
        text = held + piece
        # The rest of a line end may be in the next piece.
        end = max(len(text.rstrip("\r")), len(text) - 2)
        yield with_newlines(text[:end])
        held = text[end:]
    if held:
        yield with_newlines(held)


def _blocks(file: BinaryIO, size: int) -> Iterator[bytes]:
    """Half a letter at the end, with no whole one before it, would mislead about the encoding."""
    while block := file.read(size):
        yield block if block[-1:].isascii() else block + file.read(4)


def _encoding(file: BinaryIO) -> str | None:
    """None if the file's signature is that of a binary format, or if no block of it is text."""
    file.seek(0)
    signature = b""
    for block in _blocks(file, _BLOCK_BYTES):
        with suppress(UnreadableError):
            name = "utf-8" if _is_plain(signature + block) else encoding_of(signature + block).name
            return "utf-8" if signature else _with_later_letters(name, block, file)
        signature = signature or block[:_SIGNATURE_BYTES]
    return None


def _is_plain(block: bytes) -> bool:
    """ASCII without the escapes of UTF-7 and HZ. To detect that takes longer than to search it."""
    return not (block.translate(None, _PRINTABLE) or b"+A" in block or b"~{" in block)


def _with_later_letters(name: str, first: bytes, rest: BinaryIO) -> str:
    """A start that is all ASCII does not tell how a file writes its other letters."""
    blocks = _blocks(rest, _BLOCK_BYTES)
    if first.isascii() and (later := next((b for b in blocks if not b.isascii()), None)):
        with suppress(UnreadableError):
            other = encoding_of(later).name
            return other if first.decode(other, "replace") == first.decode() else name
    return name

"""Which of a folder's files must not leave it. One rule serves inputs, uploads and plugins."""

import io
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from gavel.agents.documents.text import UnreadableError, decode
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
_BINARY_BYTES = 2**20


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
            return path if path.is_relative_to(root) and path.is_file() else None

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

    patterns = []
    for line in read_ignore_patterns(io.BytesIO(_text(path.read_bytes()).encode())):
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
    text = _text(content := path.read_bytes())
    if _BINARY_KEY.match(content) or redactor.finds_key(text):
        return "holds a key"
    return _BY_NAME if name.lower().endswith(_KEY_SUFFIXES) and not _PUBLIC.search(text) else None


def _text(content: bytes) -> str:
    """As a model would be shown it. A database or a program is searched only at its start."""
    try:
        return decode(content)
    except UnreadableError:
        return content[:_BINARY_BYTES].decode("latin-1")

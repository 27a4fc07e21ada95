"""How this machine reaches its package indexes, for a build that sees none of its settings."""

import configparser
import os
import re
import shlex
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from gavel.agents.sandbox.virtual_env import read_small

_SYSTEM = (
    *("resolv.conf", "hosts", "nsswitch.conf", "gai.conf", "services", "protocols"),
    *("ssl/certs", "ssl/cert.pem", "ca-certificates"),
    *("pki/tls/certs", "pki/tls/cert.pem", "pki/ca-trust"),
)
_PIP = (
    *("INDEX_URL", "EXTRA_INDEX_URL", "NO_INDEX", "FIND_LINKS", "TRUSTED_HOST", "CERT", "PROXY"),
    *("CONSTRAINT", "TIMEOUT", "DEFAULT_TIMEOUT", "RETRIES"),
)
_UV = (
    *("INDEX", "DEFAULT_INDEX", "INDEX_URL", "EXTRA_INDEX_URL", "FIND_LINKS", "INSECURE_HOST"),
    *("INDEX_STRATEGY", "NATIVE_TLS", "SYSTEM_CERTS", "HTTP_TIMEOUT", "OFFLINE"),
)
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_VARIABLES = (
    *(f"PIP_{name}" for name in _PIP),
    *(f"UV_{name}" for name in _UV),
    *_PROXIES,
    *map(str.upper, _PROXIES),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("NODE_EXTRA_CA_CERTS", "COREPACK_NPM_REGISTRY", "YARN_NPM_REGISTRY_SERVER"),
)
_NPM = re.compile(r"(@[\w.-]+:)?registry|(https-|no)?proxy|cafile|strict-ssl|offline")
_CREDENTIALS = re.compile(r"(^|(?<=://))[^/\s]*@")
_SAMPLED_PAGES = 20


class Network(NamedTuple):
    script: str
    """Shell commands that make the settings."""
    readable: list[Path]
    lost_credentials: bool


def machine_network(*, with_credentials: bool) -> Network:
    """Only a build that runs none of what it downloads may have the passwords in addresses."""
    environ = os.environ
    variables = _pip_files(environ) | _uv_files(environ)
    variables |= {name: environ[name] for name in _VARIABLES if environ.get(name)}
    npm = _npm(environ)
    settings = {**variables, **npm}
    places = [place for value in settings.values() for place in _places(value)]
    kept = {
        name: " ".join(w if with_credentials else _without_credentials(w) for w in value.split())
        for name, value in settings.items()
    }
    npmrc = "".join(f"{name}={kept[name]}\n" for name in npm)
    lines = [f"export {name}={shlex.quote(kept[name])}" for name in variables]
    lines += [f'printf %s {shlex.quote(npmrc)} >"$HOME/.npmrc"', ""]
    return Network(
        "\n".join(lines),
        [*(Path("/etc", name) for name in _SYSTEM), *places],
        any(kept[name].split() != value.split() for name, value in settings.items()),
    )


def _without_credentials(word: str) -> str:
    return word if word.startswith(("/", "file:")) else _CREDENTIALS.sub("", word)


def _config_folders(environ: Mapping[str, str]) -> list[Path]:
    """Later ones win."""
    shared = (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    own = environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return [*map(Path, reversed(shared)), Path(own)]


def _pip_files(environ: Mapping[str, str]) -> dict[str, str]:
    """In pip's own order."""
    if (chosen := environ.get("PIP_CONFIG_FILE", "")) == os.devnull:
        return {}
    *shared, own = (folder / "pip/pip.conf" for folder in _config_folders(environ))
    home = Path.home()
    users = [home / ".pip/pip.conf", home / "Library/Application Support/pip/pip.conf", own]
    files = [*shared, Path("/etc/pip.conf"), *([] if Path(chosen).is_file() else users)]
    parser = configparser.RawConfigParser(strict=False)
    for file in (*files, Path(sys.prefix, "pip.conf"), Path(chosen)):
        with suppress(configparser.Error, UnicodeError):
            parser.read(file)
    found = {
        name.upper().lstrip("-").replace("-", "_"): value
        for section in ("global", "install")
        if section in parser
        for name, value in parser[section].items()
    }
    return {f"PIP_{name}": found[name] for name in _PIP if found.get(name)}


def _uv_files(environ: Mapping[str, str]) -> dict[str, str]:
    found = {}
    for folder in (Path("/etc"), *_config_folders(environ)):
        with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
            settings = tomllib.loads((folder / "uv/uv.toml").read_text())
            for name, value in settings.items():
                if name != "index" and (name := name.upper().replace("-", "_")) in _UV:
                    found[f"UV_{name}"] = " ".join(value) if isinstance(value, list) else str(value)
            indexes = [index for index in settings.get("index", ()) if not index.get("explicit")]
            if more := [index["url"] for index in indexes if not index.get("default")]:
                found["UV_INDEX"] = " ".join(more)
            for index in indexes:
                found |= {"UV_DEFAULT_INDEX": index["url"]} if index.get("default") else {}
    return found


def _npm(environ: Mapping[str, str]) -> dict[str, str]:
    prefix = "npm_config_"
    given = {
        name[len(prefix) :].lower().replace("_", "-"): value
        for name, value in environ.items()
        if name.lower().startswith(prefix)
    }
    text = ""
    with suppress(OSError, UnicodeError):
        text = Path(given.get("userconfig") or Path.home() / ".npmrc").read_text()
    written = {k.strip(): v.strip() for k, _, v in (s.partition("=") for s in text.splitlines())}
    return {name: value for name, value in (written | given).items() if _NPM.fullmatch(name)}


def _places(value: str) -> Iterator[Path]:
    """The certificates, folders of wheels and indexes on disk that a setting names."""
    for word in value.split():
        path = Path(unquote(urlsplit(word).path) if word.startswith("file:") else word)
        if path.is_absolute():
            yield path
            yield from _folders_beside(path)


def _folders_beside(index: Path) -> set[Path]:
    """An index on disk mostly keeps its files in a folder next to its pages."""
    pages = islice(index.glob("*/index.html"), _SAMPLED_PAGES)
    links = (re.findall(rb'href="\.\./\.\./(\w[\w.-]*)/', read_small(page)) for page in pages)
    return {index.parent / name.decode() for names in links for name in names}

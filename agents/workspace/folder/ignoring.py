"""Which new files are ignored, by the rules of gitignore(5). It needs no git."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from dulwich.wildmatch import MalformedPattern, translate

from gavel.agents.workspace.listing import Listing

CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".coverage")
_ENVIRONMENTS = (".venv", ".tox", "node_modules")
# With more, a regular expression could take hours to match one name.
_MAX_WILDCARDS = 4
_TRAILING_SPACES = re.compile(rb"((?:[^\\ ]|\\.?| ++(?!\Z))*+) *", re.DOTALL)


def outer_patterns(listing: Listing) -> str:
    """Those that any .gitignore overrules. A name that the inputs use is not taken for a cache."""
    everything = "/{}/".format("/".join(listing.inputs))
    caches = (name for name in (*CACHES, *_ENVIRONMENTS) if f"/{name}/" not in everything)
    return "\n".join((*caches, listing.repository.excludes if listing.repository else ""))


class _Pattern(NamedTuple):
    regex: bytes
    ignores: bool
    is_for_folders: bool
    is_for_names: bool


class Rules:
    """Those that hold in one folder: its .gitignore's, and then those of the folders above."""

    def __init__(self, text: bytes, prefix: str = "", outer: "Rules | None" = None) -> None:
        self._text, self._prefix, self._outer = text, prefix, outer
        self._patterns = list(_parse(text))[::-1]
        self._matchers = {
            (is_folder, for_names): _any_of(
                each.regex
                if each.is_for_names == for_names and each.is_for_folders <= is_folder
                else b"(?!)"
                for each in self._patterns
            )
            for is_folder in (False, True)
            for for_names in (False, True)
        }
        self._inner: dict[str, Rules] = {}
        self._known: tuple[dict[str, bool], dict[str, bool]] = ({}, {})

    def within(self, prefix: str, text: bytes) -> "Rules":
        """The same object while the text is the same, so that no path is matched twice."""
        if prefix not in self._inner or self._inner[prefix]._text != text:
            self._inner[prefix] = Rules(text, prefix, self)
        return self._inner[prefix]

    def ignore(self, path: str, is_folder: bool) -> bool:
        """Given that none of its folders is ignored."""
        known = self._known[is_folder]
        if path not in known:
            known[path] = self._decide(path, is_folder)
        return known[path]

    def _decide(self, path: str, is_folder: bool) -> bool:
        relative = os.fsencode(path.removeprefix(self._prefix))
        matches = (
            self._matchers[is_folder, False].fullmatch(relative),
            self._matchers[is_folder, True].fullmatch(relative.rpartition(b"/")[2]),
        )
        if places := [match.lastindex for match in matches if match and match.lastindex]:
            return self._patterns[min(places) - 1].ignores
        return bool(self._outer and self._outer._decide(path, is_folder))


def _any_of(regexes: Iterable[bytes]) -> re.Pattern[bytes]:
    """A match's `lastindex` says which was the first to fit."""
    return re.compile(b"|".join(regex + rb"\Z()" for regex in regexes), re.DOTALL)


def _parse(text: bytes) -> Iterator[_Pattern]:
    for raw in text.removeprefix(b"\xef\xbb\xbf").split(b"\n"):
        trimmed = _TRAILING_SPACES.fullmatch(raw.removesuffix(b"\r"))
        line = trimmed[1] if trimmed else b""
        pattern = line.removeprefix(b"!").removesuffix(b"/")
        wildcards = len(re.findall(rb"\*+", pattern.removeprefix(b"**/").removesuffix(b"/**")))
        is_cut = (len(pattern) - len(pattern.rstrip(b"\\"))) % 2
        if pattern and not (line.startswith(b"#") or is_cut or wildcards > _MAX_WILDCARDS):
            with suppress(MalformedPattern):  # to git, such a line matches nothing
                regex = translate(pattern.removeprefix(b"/"))
                yield _Pattern(regex, line[:1] != b"!", line.endswith(b"/"), b"/" not in pattern)

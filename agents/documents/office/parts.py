"""An Office file as parts that refer to one another, and the XML in them.

python-docx and python-pptx refuse templates and Strict files, and their objects leave out
insertions, content controls, text boxes and equations. So the readers walk the XML itself.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, TypeAlias
from urllib.parse import unquote

from lxml import etree

from gavel.agents.documents.budget import Budget, for_repeats
from gavel.agents.documents.marks import Warn

Element: TypeAlias = Any

MAX_TAGS = 4_000_000
MAX_READ_BYTES = 400_000_000
"""Both count a part each time that it is used."""

_OPEN = "http://schemas.openxmlformats.org"
_MICROSOFT = "http://schemas.microsoft.com/office"
_NAMESPACES = {
    "a": f"{_OPEN}/drawingml/2006/main",
    "c": f"{_OPEN}/drawingml/2006/chart",
    "dgm": f"{_OPEN}/drawingml/2006/diagram",
    "m": f"{_OPEN}/officeDocument/2006/math",
    "mc": f"{_OPEN}/markup-compatibility/2006",
    "p": f"{_OPEN}/presentationml/2006/main",
    "pic": f"{_OPEN}/drawingml/2006/picture",
    "r": f"{_OPEN}/officeDocument/2006/relationships",
    "w": f"{_OPEN}/wordprocessingml/2006/main",
    "wp": f"{_OPEN}/drawingml/2006/wordprocessingDrawing",
    "w14": f"{_MICROSOFT}/word/2010/wordml",
    "w16se": f"{_MICROSOFT}/word/2015/wordml/symex",
    "o": "urn:schemas-microsoft-com:office:office",
    "v": "urn:schemas-microsoft-com:vml",
}
_PREFIXES = {f"{{{address}": prefix for prefix, address in _NAMESPACES.items()}
DELETED = ("w:del", "w:moveFrom")
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")


class Package:
    """The file, with what its reading has cost and missed so far."""

    def __init__(self, archive: zipfile.ZipFile, warn: Warn) -> None:
        self.archive = archive
        self.warn = cache(warn)  # each gap is told once
        self._members = {name.lower(): name for name in archive.namelist()}
        self._tags = Budget(MAX_TAGS, "XML tags")
        self._bytes = Budget(MAX_READ_BYTES, "bytes of XML")
        self.chars = for_repeats()

    def main(self, usual: str) -> "Part":
        return Part(self, "").first("officeDocument") or Part(self, usual)

    def member(self, name: str) -> str | None:
        return self._members.get(name.lower()) or self._members.get(unquote(name).lower())

    def xml(self, member: str) -> Element:
        content = self.archive.read(member)
        self._tags.spend(content.count(b"<"))
        self._bytes.spend(len(content))
        # Strict files differ from the usual ones in little but the names of their namespaces.
        content = _STRICT.sub(rf"{_OPEN}/\1/2006/".encode(), content)
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        root = etree.fromstring(content, parser)
        for choice in list(root.iter(qualified("mc:Choice"))):
            for alternative in list(choice.itersiblings()):
                choice.getparent().remove(alternative)
        return root

    def repeated(self, text: str) -> str:
        self.chars.spend(len(text))
        return text

    def warn_of_hidden(self) -> None:
        self.warn("its hidden text was left out")


class Part:
    def __init__(self, package: Package, name: str) -> None:
        self.package = package
        self.name = name

    @cached_property
    def root(self) -> Element:
        return self.package.xml(self.name)

    @cached_property
    def _relations(self) -> dict[str | None, Element]:
        folder, name = posixpath.split(self.name)
        member = self.package.member(posixpath.join(folder, "_rels", f"{name}.rels"))
        return {each.get("Id"): each for each in self.package.xml(member)} if member else {}

    def address(self, key: str | None) -> str:
        """Where a link leads, if that is outside the file."""
        relation = self._relations.get(key)
        if relation is None or relation.get("TargetMode") != "External":
            return ""
        return self.package.repeated(relation.get("Target", ""))

    def related(self, key: str | None) -> "Part | None":
        relation = self._relations.get(key)
        if relation is None or relation.get("TargetMode") == "External":
            return None
        path = posixpath.join("/", posixpath.dirname(self.name), relation.get("Target", ""))
        member = self.package.member(posixpath.normpath(path).lstrip("/"))
        return Part(self.package, member) if member else None

    def all(self, kind: str) -> Iterator["Part"]:
        for key, relation in self._relations.items():
            if relation.get("Type", "").endswith(f"/{kind}") and (part := self.related(key)):
                yield part

    def first(self, kind: str) -> "Part | None":
        return next(self.all(kind), None)

    def root_of(self, kind: str) -> Element:
        part = self.first(kind)
        return part.root if part else None


@cache
def qualified(path: str) -> str:
    return re.sub(r"(\w+):", lambda prefix: f"{{{_NAMESPACES[prefix[1]]}}}", path)


def tag(element: Element) -> str:
    """With its usual prefix, as in "w:p", or with none if its namespace is another."""
    address, _, name = str(element.tag).rpartition("}")
    return f"{_PREFIXES[address]}:{name}" if address in _PREFIXES else name


def find(element: Element, path: str) -> Element:
    return None if element is None else element.find(qualified(path))


def find_all(element: Element, path: str) -> list[Element]:
    return [] if element is None else list(element.iterfind(qualified(path)))


def attribute(element: Element, name: str) -> str:
    return "" if element is None else str(element.get(qualified(name), ""))


def setting(element: Element, path: str) -> str | None:
    """The `val` of the element at the path: empty if it has none, and None if it is not there."""
    found = find(element, path)
    return None if found is None else value_of(found)


def value_of(element: Element) -> str:
    return next((str(value) for key, value in element.items() if key.endswith("val")), "")


def is_on(value: str | None) -> bool:
    return value is not None and value.lower() not in ("0", "false", "off")


def flag(element: Element, name: str) -> bool:
    """Whether the attribute is there, and on."""
    return is_on(attribute(element, name) or None)


def integer(value: str | None, default: int = 0) -> int:
    return int(value) if value and re.fullmatch(r"-?\d{1,18}", value) else default


def nearest(parent: Element, *tags: str) -> Iterator[Element]:
    """The outermost such elements, through whatever wraps them, without those deleted."""
    for child in parent:
        if (name := tag(child)) in tags:
            yield child
        elif name not in DELETED:
            yield from nearest(child, *tags)

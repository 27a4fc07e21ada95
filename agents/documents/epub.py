"""EPUB 2 and 3: the chapters in the order of the spine, each read as a page."""

import io
import posixpath
import zipfile
from collections.abc import Iterator
from functools import cache, partial
from typing import Any
from urllib.parse import unquote

from lxml import etree

from gavel.agents.documents.cutting import Line, Passage, cut, span
from gavel.agents.documents.html.pages import Pages
from gavel.agents.documents.marks import Warn
from gavel.agents.documents.text import UnreadableError, decode

MAX_CHAPTERS = 10_000
_COVERS = 2
_TITLE_CHARS = 100
_PAGE_TYPES = ("html", "xml", "x-oeb1-document")


def read_epub(content: bytes, warn: Warn) -> Iterator[Passage]:
    book = _Book(zipfile.ZipFile(io.BytesIO(content)))
    pages = Pages(warn, is_book=True)
    about = [
        Line(f"{name.title()}: {each.text.strip()}")
        for name in ("title", "creator")
        for each in book.package.iterfind(f"{{*}}metadata//{{*}}{name}")
        if each.text
    ]
    titles, missing, has_text = book.titles(), [], False
    wordless = 0
    for number, (path, kind) in enumerate(book.chapters().items(), 1):
        if path not in book.names or not kind.endswith(_PAGE_TYPES):
            missing.append(path)
            continue
        lines = pages.lines(book.text(path), partial(book.sheet_at, path))
        wordless += not lines
        if lines and not has_text:
            has_text = True
            yield from (Passage("title page", piece.text) for piece in cut(about))
        headings = (line.text.strip("# ") for line in lines if line.is_heading)
        title = (titles.get(path) or next(headings, ""))[:_TITLE_CHARS]
        # Titles repeat, and a long chapter is often split into files that have none.
        chapter = f'part {number}, chapter "{title}"' if title else f"part {number}"
        for piece in cut(lines):
            section = "" if piece.heading in ("", title) else f', from section "{piece.heading}"'
            place = f"{chapter}{section}, {span('paragraph', piece.first, piece.last)}"
            yield Passage(place, piece.text)
    if wordless > _COVERS:
        warn(f"{wordless} of its parts have no text, and their pictures are not read")
    if missing:
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        warn(f"missing or drawn chapters are not read: {', '.join(missing[:5])}{more}")


class _Book:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.names = set(archive.namelist())
        self._sheet = cache(self.text)
        roots = self._xml("META-INF/container.xml").iterfind(".//{*}rootfile")
        self._path = next((_target("", root.get("full-path", "")) for root in roots), "")
        if self._path not in self.names:
            raise UnreadableError("it is a damaged EPUB, with no list of chapters; save it again")
        self.package = self._xml(self._path)
        self._items = {item.get("id"): item for item in self.package.iterfind(".//{*}item")}

    def chapters(self) -> dict[str, str]:
        """Media types by path, in reading order."""
        chapters = {}
        for entry in self.package.iterfind(".//{*}itemref"):
            item = self._items.get(name := entry.get("idref", ""), {})
            path = _target(self._path, item.get("href", name))
            chapters[path] = item.get("media-type", "html")
        if len(chapters) > MAX_CHAPTERS:
            raise UnreadableError(f"it has over {MAX_CHAPTERS:,} chapters, the limit; split it")
        # Fonts are listed there too, scrambled for their licences' sake in books with no DRM.
        locked = self._xml("META-INF/encryption.xml").iterfind(".//{*}CipherReference")
        if "META-INF/sinf.xml" in self.names or any(
            _target("", each.get("URI", "")) in chapters for each in locked
        ):
            raise UnreadableError("it is encrypted by DRM; use a copy without DRM")
        return chapters

    def titles(self) -> dict[str, str]:
        """By path, from the table of contents: EPUB 3's page, or EPUB 2's NCX."""
        titles: dict[str, str] = {}
        for item in self._items.values():
            if "nav" in item.get("properties", "").split() or "ncx" in item.get("media-type", ""):
                path = _target(self._path, item.get("href", ""))
                for entry in self._xml(path).iter("{*}a", "{*}navPoint"):
                    href = entry.xpath("string(@href | *[local-name()='content']/@src)")
                    label = entry.xpath(
                        "normalize-space(self::*[@href] | *[local-name()='navLabel'])"
                    )
                    titles.setdefault(_target(path, href), label)
                break
        return titles

    def text(self, path: str) -> str:
        return decode(self._archive.read(path) or b" ", is_page=True)

    def sheet_at(self, chapter: str, href: str) -> str | None:
        path = _target(chapter, href)
        return self._sheet(path) if path in self.names else None

    def _xml(self, path: str) -> Any:
        parser = etree.XMLParser(recover=True, resolve_entities=False)
        content = self._archive.read(path).strip() if path in self.names else b""
        root = etree.fromstring(content, parser) if content else None
        return etree.Element("missing") if root is None else root


def _target(source: str, href: str) -> str:
    path = posixpath.join(posixpath.dirname(source), unquote(href.partition("#")[0]))
    return posixpath.normpath(path).lstrip("/")

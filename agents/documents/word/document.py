"""The body, then its pictures' text, headers, footers, notes and comments."""

import io
import zipfile
from collections.abc import Iterable, Iterator

from gavel.agents.documents.cutting import Line, Passage, by_sections, cut
from gavel.agents.documents.marks import Warn
from gavel.agents.documents.office.graphics import Pictures
from gavel.agents.documents.office.parts import (
    Element,
    Package,
    Part,
    attribute,
    find,
    find_all,
    flag,
    is_on,
    setting,
)
from gavel.agents.documents.word.fields import write_entries
from gavel.agents.documents.word.notes import CommentedWords, NoteMarks
from gavel.agents.documents.word.numbering import Numbering
from gavel.agents.documents.word.story import Shared, Story
from gavel.agents.documents.word.styles import Context, Styles


def read_word(content: bytes, warn: Warn) -> Iterator[Passage]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        package = Package(archive, warn)
        main = package.main("word/document.xml")
        body = find(main.root, "w:body")
        styles = Styles(main.root_of("styles"))
        numbering = Numbering(styles, main.root_of("numbering"))
        shared = Shared(styles, numbering, NoteMarks(body), CommentedWords(), Pictures(package))
        write_entries(body)
        page = Context(paper="" if _has_backdrop(main) else "FFFFFF")
        yield from by_sections(list(Story(shared, main, is_body=True).lines(body, page)))
        yield from shared.pictures.passages()
        shared.pictures.report()
        for kind in ("header", "footer"):
            yield from _passages(kind, dict.fromkeys(_margin_lines(shared, main, kind)))
        for kind in ("footnote", "endnote"):
            yield from _passages(f"{kind}s", _note_lines(shared, main, kind))
        yield from _passages("comments", _comment_lines(shared, main))


def _has_backdrop(main: Part) -> bool:
    """Whether a page's colour or a drawing may lie behind the text."""
    roots = [main.root, *(part.root for part in main.all("header"))]
    paths = ("w:background", ".//wp:anchor", ".//w:pict")
    return any(find(root, path) is not None for root in roots for path in paths)


def _passages(place: str, lines: Iterable[Line]) -> Iterator[Passage]:
    for piece in cut([Line(line.text) for line in lines]):
        yield Passage(place, piece.text)


def _lines(shared: Shared, part: Part, story: Element) -> list[Line]:
    write_entries(story)
    return list(Story(shared, part).lines(story))


def _margin_lines(shared: Shared, main: Part, kind: str) -> Iterator[Line]:
    """A file keeps the headers of first and even pages after they have been switched off."""
    sections = find_all(main.root, ".//w:sectPr")
    is_used = {
        "first": any(is_on(setting(section, "w:titlePg")) for section in sections),
        "even": is_on(setting(main.root_of("settings"), "w:evenAndOddHeaders")),
    }
    references = (each for section in sections for each in find_all(section, f"w:{kind}Reference"))
    for key, pages in {
        attribute(each, "r:id"): attribute(each, "w:type") for each in references
    }.items():
        if (part := main.related(key)) and is_used.get(pages, True):
            yield from _lines(shared, part, part.root)
        elif part and any(text.text for text in find_all(part.root, ".//w:t")):
            main.package.warn_of_hidden()


def _note_lines(shared: Shared, main: Part, kind: str) -> Iterator[Line]:
    if not (part := main.first(f"{kind}s")):
        return
    references = find_all(main.root, f".//w:{kind}Reference")
    numbered = {
        attribute(each, "w:id") for each in references if not flag(each, "w:customMarkFollows")
    }
    for note in find_all(part.root, f"w:{kind}"):
        key = attribute(note, "w:id")
        mark = shared.notes.get(kind, key)
        if attribute(note, "w:type") not in ("", "normal"):
            continue  # the rule above the notes
        if mark or key not in numbered:  # or else its mark is deleted or hidden
            yield from _introduced(f"{mark}: " if mark else "", _lines(shared, part, note))


def _comment_lines(shared: Shared, main: Part) -> Iterator[Line]:
    if not (part := main.first("comments")):
        return
    for comment in find_all(part.root, "w:comment"):
        author = attribute(comment, "w:author")
        words = shared.commented.quotes.get(attribute(comment, "w:id"))
        lead = "Comment" + (f" by {author}" if author else "") + (f' on "{words}"' if words else "")
        yield from _introduced(f"{lead}: ", _lines(shared, part, comment))


def _introduced(lead: str, lines: list[Line]) -> list[Line]:
    return [Line(lead + line.text) for line in lines[:1]] + lines[1:]

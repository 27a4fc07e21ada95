"""Each slide is a place of its own, numbered as PowerPoint's list of slides numbers it."""

import io
import zipfile
from collections.abc import Iterator

from gavel.agents.documents.cutting import Line, Passage, cut
from gavel.agents.documents.marks import Warn
from gavel.agents.documents.office.graphics import Pictures, unread
from gavel.agents.documents.office.parts import (
    Element,
    Package,
    Part,
    attribute,
    find,
    find_all,
    integer,
    is_on,
)
from gavel.agents.documents.office.shape_text import paragraphs
from gavel.agents.documents.slides.order import Box
from gavel.agents.documents.slides.shapes import Shapes, Template, placeholder_kind
from gavel.agents.documents.text import UnreadableError

MAX_SLIDES = 5_000


def read_slides(content: bytes, warn: Warn) -> Iterator[Passage]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        yield from _Deck(Package(archive, warn)).passages()


class _Deck:
    def __init__(self, package: Package) -> None:
        self._main = package.main("ppt/presentation.xml")
        size = find(self._main.root, "p:sldSz")
        self._page = Box(0, 0, integer(attribute(size, "cx")), integer(attribute(size, "cy")))
        self._pictures = Pictures(package)
        self._templates: dict[str, Template] = {}
        self._authors = {
            author.get("id"): author.get("name")
            for kind in ("commentAuthors", "authors")
            for author in find_all(self._main.root_of(kind), "*")
        }

    def passages(self) -> Iterator[Passage]:
        entries = find_all(self._main.root, "p:sldIdLst/p:sldId")
        if len(entries) > MAX_SLIDES:
            raise UnreadableError(f"it has over {MAX_SLIDES:,} slides, the limit; split it")
        behind: dict[Template, None] = {}
        for number, entry in enumerate(entries, 1):
            if not (slide := self._main.related(attribute(entry, "r:id"))):
                self._main.package.warn(f"slide {number} is missing from the file")
                continue
            layout = self._template(slide.first("slideLayout"))
            if layout and _shows_template(slide):
                behind[layout] = None
                if layout.master and _shows_template(layout.part):
                    behind[layout.master] = None
            yield from self._slide(slide, layout, f"slide {number}")
        self._pictures.report()
        fixed = (Shapes(each.part, None, self._page, self._pictures) for each in behind)
        for piece in cut(list(dict.fromkeys(line for each in fixed for line in each.fixed_text()))):
            yield Passage("slide master", piece.text)

    def _slide(self, slide: Part, layout: Template | None, place: str) -> Iterator[Passage]:
        lines = list(Shapes(slide, layout, self._page, self._pictures).lines())
        if find(slide.root, "p:cSld/p:controls/*") is not None:
            lines.append(Line(unread(slide.package, "ActiveX control")))
        lines += _notes(slide)
        lines += self._comments(slide)
        passages = [Passage(place, piece.text) for piece in cut(lines)]
        for where, text in (*passages, *self._pictures.passages(f"{place}, ")):
            if is_on(slide.root.get("show", "1")):
                yield Passage(where, text)
            else:
                yield Passage(where, "\n".join(f"(hidden) {line}" for line in text.split("\n")))

    def _template(self, part: Part | None, *, is_master: bool = False) -> Template | None:
        if part and part.name not in self._templates:
            master = (
                None if is_master else self._template(part.first("slideMaster"), is_master=True)
            )
            self._templates[part.name] = Template(part, master)
        return self._templates[part.name] if part else None

    def _comments(self, slide: Part) -> Iterator[Line]:
        """The older kind holds plain text, and the newer kind paragraphs and replies."""
        for part in slide.all("comments"):
            for comment in part.root.iter("{*}cm", "{*}reply"):
                body: Element = comment.find("{*}txBody")
                text = comment.findtext("{*}text") or " ".join(paragraphs(part, body))
                author = slide.package.repeated(self._authors.get(comment.get("authorId")) or "")
                if text:
                    yield Line(f"Comment by {author}: {text}" if author else f"Comment: {text}")


def _shows_template(part: Part) -> bool:
    return is_on(part.root.get("showMasterSp", "1"))


def _notes(slide: Part) -> list[Line]:
    if not (page := slide.first("notesSlide")):
        return []
    texts = [
        text
        for shape in find_all(page.root, "p:cSld/p:spTree//p:sp")
        if placeholder_kind(shape) in ("body", None)
        for text in paragraphs(page, find(shape, "p:txBody"))
    ]
    return [Line(f"Speaker notes: {text}") for text in texts]

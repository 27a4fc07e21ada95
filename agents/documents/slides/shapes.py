"""The shapes of one slide as lines of text."""

from collections.abc import Iterator, Sequence

from gavel.agents.documents.cutting import Line
from gavel.agents.documents.office.graphics import Pictures, graphic_lines, unread
from gavel.agents.documents.office.parts import (
    Element,
    Part,
    attribute,
    find,
    find_all,
    flag,
    integer,
    nearest,
    tag,
)
from gavel.agents.documents.office.shape_text import paragraphs
from gavel.agents.documents.office.spans import Span, marked
from gavel.agents.documents.slides.order import Box, reading_order

_SHAPES = ("p:sp", "p:pic", "p:graphicFrame", "p:grpSp", "p:contentPart")
_TITLES = ("title", "ctrTitle")
_MARGINS = ("dt", "ftr", "hdr", "sldNum")


def placeholder_kind(shape: Element) -> str | None:
    placeholder = find(shape, "*/p:nvPr/p:ph")
    return None if placeholder is None else str(placeholder.get("type", "obj"))


class Template:
    """A layout or a master, from which placeholders take their place and their look."""

    def __init__(self, part: Part, master: "Template | None") -> None:
        self.part = part
        self.master = master
        shapes = [s for s in find_all(part.root, "p:cSld/p:spTree/p:sp") if placeholder_kind(s)]
        self._by_index = {_index(shape): shape for shape in reversed(shapes)}
        self._by_family = {_family(shape): shape for shape in reversed(shapes)}

    def models(self, shape: Element) -> list[Element]:
        """The layout's shape that this one fills in, and then the master's."""
        model = self._by_index.get(_index(shape)) if self.master else None
        model = self._by_family.get(_family(shape)) if model is None else model
        found = [] if model is None else [model]
        return found + (self.master.models(found[0] if found else shape) if self.master else [])

    def text_style(self, shape: Element) -> Element:
        name = {"title": "title", "body": "body"}.get(_family(shape), "other")
        return find((self.master or self).part.root, f"p:txStyles/p:{name}Style")


class Shapes:
    def __init__(self, part: Part, layout: Template | None, page: Box, pictures: Pictures) -> None:
        self._part = part
        self._layout = layout
        self._page = page
        self._pictures = pictures

    def lines(self) -> Iterator[Line]:
        shapes = self._in_order(find(self._part.root, "p:cSld/p:spTree"))
        fill = find(self._part.root, "p:cSld/p:bg/p:bgPr/a:blipFill")
        if fill is not None and not shapes:  # a scan, set as the background
            yield Line(self._picture(fill, None, self._page.width))
        for shape in sorted(shapes, key=lambda shape: placeholder_kind(shape) not in _TITLES):
            lines = self._shape_lines(shape)
            if self._is_off_page(shape):
                yield from (Line(f"(hidden, off the slide) {line.text}") for line in lines)
            else:
                yield from lines

    def fixed_text(self) -> Iterator[Line]:
        """What a layout shows on its slides. Its placeholders hold only prompts."""
        for shape in self._in_order(find(self._part.root, "p:cSld/p:spTree")):
            is_text = tag(shape) == "p:sp" and not placeholder_kind(shape)
            if is_text and not self._is_off_page(shape):
                yield from self._shape_lines(shape)

    def _in_order(self, group: Element) -> list[Element]:
        found = [] if group is None else nearest(group, *_SHAPES)
        # Backgrounds and ornaments would bridge the gaps between the shapes that say something.
        shapes = [each for each in found if tag(each) != "p:sp" or _has_text(each)]
        return [shapes[n] for n in reading_order([self._box(shape) for shape in shapes])]

    def _shape_lines(self, shape: Element) -> Iterator[Line]:
        properties = find(shape, "*/p:cNvPr")
        if flag(properties, "hidden"):
            self._part.package.warn_of_hidden()
            return
        address = self._part.address(attribute(find(properties, "a:hlinkClick"), "r:id"))
        match tag(shape):
            case "p:grpSp":
                for member in self._in_order(shape):
                    yield from self._shape_lines(member)
            case "p:graphicFrame":
                yield from graphic_lines(self._part, find(shape, "a:graphic/a:graphicData"))
            case "p:contentPart":
                yield Line(unread(self._part.package, "ink"))
            case "p:pic":
                yield Line(
                    self._picture(find(shape, "p:blipFill"), properties, self._box(shape).width)
                )
            case _ if (kind := placeholder_kind(shape)) != "sldNum":
                texts = list(paragraphs(self._part, find(shape, "p:txBody"), self._styles(shape)))
                texts[-1:] = [marked([Span(text, address=address)]) for text in texts[-1:]]
                if kind in _TITLES and texts:
                    yield Line(f"# {' '.join(' '.join(texts).split())}", True)
                else:
                    yield from map(Line, texts)

    def _picture(self, fill: Element, properties: Element, width_emu: int) -> str:
        key, crop = attribute(find(fill, "a:blip"), "r:embed"), find(fill, "a:srcRect")
        return self._pictures.label(self._part, key, properties, width_emu, crop)

    def _models(self, shape: Element) -> Sequence[Element]:
        return self._layout.models(shape) if self._layout and placeholder_kind(shape) else ()

    def _styles(self, shape: Element) -> list[Element]:
        if not (self._layout and placeholder_kind(shape)):
            return []
        styles = [find(model, "p:txBody/a:lstStyle") for model in self._models(shape)]
        return [*styles, self._layout.text_style(shape)]

    def _box(self, shape: Element) -> Box:
        for holder in (shape, *self._models(shape)):
            for frame in find_all(holder, "*/a:xfrm") + find_all(holder, "p:xfrm"):
                corner, size = find(frame, "a:off"), find(frame, "a:ext")
                sides = ((corner, "x"), (corner, "y"), (size, "cx"), (size, "cy"))
                return Box(*(integer(attribute(*side)) for side in sides))
        return Box(0, 0, 0, 0)

    def _is_off_page(self, shape: Element) -> bool:
        box, page = self._box(shape), self._page
        is_before = box.left + box.width < 0 or box.top + box.height < 0
        return is_before or 0 < page.width <= box.left or 0 < page.height <= box.top


def _has_text(shape: Element) -> bool:
    return any((text.text or "").strip() for text in shape.iter("{*}t"))


def _index(shape: Element) -> str:
    return attribute(find(shape, "*/p:nvPr/p:ph"), "idx") or "0"


def _family(shape: Element) -> str:
    """A master has one placeholder for titles, one for each margin, and one for all the rest."""
    kind = placeholder_kind(shape) or ""
    return "title" if kind in _TITLES else kind if kind in _MARGINS else "body"

"""One page: the text that it shows, and whether it has more that only OCR can read."""

from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import pypdfium2

from gavel.agents.documents.layout.phrases import Phrase, Rules
from gavel.agents.documents.pdf.annotations import annotations_of
from gavel.agents.documents.pdf.characters import (
    SLANTED,
    Characters,
    characters_of,
    count_unmapped,
    is_garbled,
    unseen,
)
from gavel.agents.documents.pdf.drawing import Box, Drawing, drawing_of, within
from gavel.agents.documents.pdf.phrasing import phrases_of

_MAX_PAGE_CHARS = 200_000
_STAMP_CHARS = 120
"""A scan often has a little real text on it, such as the scanner's stamp."""
_TITLE_POINTS = 18
_FRAME_CHARS = 1000
"""With less text than this, a page is taken to be there for its large picture."""
_LARGE_SHARE = 0.15
_OUTLINED_OBJECTS = 10
_MAX_PICTURES = 1000


@dataclass
class Page:
    texts: list[tuple[list[Phrase], Rules]] = field(default_factory=list)
    """One for each direction in which its text runs."""
    remarks: list[str] = field(default_factory=list)
    is_scan: bool = False
    """Whether most of what it shows is not in its text."""
    pictures: list[Box] = field(default_factory=list)
    """Where that lies, if not all over."""
    is_text_layer: bool = False
    warnings: list[str] = field(default_factory=list)
    marks: int = 0
    """How many characters, objects and strokes it draws."""


def page_of(document: pypdfium2.PdfDocument, page: pypdfium2.PdfPage) -> Page:
    drawing, notes = drawing_of(page), annotations_of(document, page)
    found = Page(remarks=list(dict.fromkeys(notes.entries)))
    with closing(page.get_textpage()) as layer:
        found.marks = layer.count_chars() + drawing.objects + drawing.segments
        every = characters_of(layer, drawing) if layer.count_chars() <= _MAX_PAGE_CHARS else None
        if every is None or is_garbled(every, layer):
            found.is_scan = True
            return found
    characters = _shown(found, every, drawing, page)
    if count_unmapped(characters):
        found.warnings.append("characters that their font does not name are shown as �")
    counts = np.bincount(characters.turns[~characters.is_space], minlength=SLANTED + 1)
    for turns in sorted(range(SLANTED), key=lambda turns: -counts[turns]):
        if counts[turns]:
            own = characters[(characters.turns == turns) | characters.is_space]
            found.texts.append(phrases_of(own, turns, drawing, notes))
    if counts[SLANTED]:
        slanted = characters[(characters.turns == SLANTED) | characters.is_space]
        found.remarks.insert(0, " ".join(slanted.text.split()))
    return found


def _shown(
    found: Page, characters: Characters, drawing: Drawing, page: pypdfium2.PdfPage
) -> Characters:
    """Also notes in `found` what the page's pictures are to its text."""
    x, y = characters.centres
    pictures = drawing.pictures[:_MAX_PICTURES]
    is_on_picture = np.zeros(len(characters), bool)
    for box in pictures:
        is_on_picture |= within(x, y, box)
    is_letter, is_unseen = ~characters.is_space, unseen(characters, drawing, page)
    is_shown = is_letter & characters.is_painted & ~is_unseen
    is_layer = is_letter & ~characters.is_painted & ~is_unseen & is_on_picture
    width, height = page.get_size()
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in pictures)
    is_large = area > _LARGE_SHARE * width * height or (area > 0 and not is_shown.any())
    stamp = characters.em[is_shown & is_on_picture]
    is_scan = is_large and len(stamp) < _STAMP_CHARS
    # Large type on a picture makes it a slide's or a cover's background.
    is_scan &= bool(is_layer.any() or not len(stamp) or np.median(stamp) < _TITLE_POINTS)
    if is_scan and is_layer.any():
        found.is_text_layer = True
        is_shown |= is_layer
    elif is_scan and is_shown.sum() >= _FRAME_CHARS:
        found.warnings.append("pictures among the text were not read")
    elif is_shown.any():
        found.is_scan, found.pictures = is_scan, pictures
    else:
        found.is_scan = is_scan or drawing.segments + len(drawing.areas) > _OUTLINED_OBJECTS
    if (is_letter & ~is_shown).any():
        found.warnings.append("hidden text was left out")
    return characters[is_shown | ~is_letter]

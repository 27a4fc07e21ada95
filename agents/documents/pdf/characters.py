"""A page's characters as arrays, and which of them a person can see."""

import ctypes
import re
from dataclasses import dataclass, fields
from itertools import repeat
from typing import Self

import numpy as np
import pypdfium2
from pypdfium2 import raw

from gavel.agents.documents.pdf.calls import Flags, Floats, Integers, address, outputs, results
from gavel.agents.documents.pdf.drawing import Drawing, within

SLANTED = 4
"""In place of a number of quarter turns."""

_UNMAPPED = re.compile("[\x00\x01\x03-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_SPACES = [ord(space) for space in " \t\r\n\xa0\u2002\u2003\u2009\u202f\u3000"]
_UNPAINTED = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)
_SMALLEST_EM_POINTS = 1.0
_LEAST_CONTRAST = 16
"""Of 255."""
_MAX_AREAS = 3000
_PROOF_PIXELS = 1200


@dataclass
class Characters:
    """In pdfium's order."""

    code: Integers
    owner: Integers
    """The text object that draws it, numbered in the order of drawing."""
    box: Floats
    origin: Floats
    em: Floats
    turns: Integers
    """How many quarter turns to the left its line runs."""
    font: Integers
    colour: Floats
    is_painted: Flags
    is_space: Flags
    is_added: Flags
    """pdfium adds spaces and line ends where it sees gaps."""
    small: Integers
    """1 or -1 for a digit that the font itself draws raised or lowered."""

    def __len__(self) -> int:
        return len(self.code)

    def __getitem__(self, chosen: Flags | Integers) -> Self:
        return type(self)(*(getattr(self, each.name)[chosen] for each in fields(self)))

    @property
    def centres(self) -> tuple[Floats, Floats]:
        return (self.box[:, 0] + self.box[:, 2]) / 2, (self.box[:, 1] + self.box[:, 3]) / 2

    @property
    def text(self) -> str:
        return self.code.astype("<u4").tobytes().decode("utf-32-le")


def characters_of(layer: pypdfium2.PdfTextPage, drawing: Drawing) -> Characters:
    count, page = layer.count_chars(), repeat(address(layer.raw))
    code = results("FPDFText_GetUnicode", page, range(count))
    code[code > 0x10FFFF] = 0xFFFD
    owner = results("FPDFText_GetTextObject", page, range(count))
    is_space = np.isin(code, _SPACES)
    is_added = is_space.copy()
    is_added[is_space] = results("FPDFText_IsGenerated", page, is_space.nonzero()[0].tolist()) == 1
    # What holds for a whole text object is asked once, of its first letter.
    letters = np.flatnonzero(~is_space)
    firsts = letters[np.diff(owner[letters], prepend=-1) != 0] if len(letters) else np.array([0])
    of = np.maximum(np.searchsorted(firsts, np.arange(count), side="right") - 1, 0)
    indices, objects = firsts.tolist(), owner[firsts].tolist() if count else [0]
    a, b, c, d = outputs("FPDFText_GetMatrix", len(firsts), page, indices, fields=6).T[:4]
    size = outputs("FPDFTextObj_GetFontSize", len(firsts), objects)[:, 0]
    quarters = np.arctan2(b * size, a * size) / (np.pi / 2)
    turns = np.where(abs(quarters - quarters.round()) < 0.06, quarters.round() % 4, SLANTED)
    colour = outputs("FPDFText_GetFillColor", len(firsts), page, indices)
    mode = results("FPDFTextObj_GetTextRenderMode", objects)
    is_clear = (mode == raw.FPDF_TEXTRENDERMODE_FILL) & (colour[:, 3] == 0)
    ranks = {each: n for n, each in enumerate(drawing.texts)}
    boxes = outputs("FPDFText_GetLooseCharBox", count, page, range(count), fields=4)
    characters = Characters(
        code=code,
        owner=np.array([ranks.get(each, len(ranks)) for each in objects])[of],
        box=boxes[:, [0, 3, 2, 1]],
        origin=outputs("FPDFText_GetCharOrigin", count, page, range(count)),
        em=(abs(size * (a * d - b * c)) / np.maximum(np.hypot(a, b), 1e-9))[of],
        turns=turns.astype(np.int64)[of],
        font=results("FPDFTextObj_GetFont", objects)[of],
        colour=colour[of, :3],
        is_painted=~(np.isin(mode, _UNPAINTED) | is_clear)[of],
        is_space=is_space,
        is_added=is_added,
        small=np.zeros(count, np.int64),
    )
    _find_small_digits(characters, layer)
    _map_symbols(characters)
    _find_stencils(characters, drawing)
    _find_kashidas(characters, layer)
    return _with_surrogates_joined(characters)


def _find_kashidas(characters: Characters, layer: pypdfium2.PdfTextPage) -> None:
    """Justified Arabic is stretched by strokes on the line, which a file may call any character."""
    if not ((characters.code >= 0x620) & (characters.code <= 0x64A)).any():
        return
    count, em = len(characters), characters.em
    ink = outputs("FPDFText_GetCharBox", count, repeat(address(layer.raw)), range(count))
    left, right, bottom, top = (ink - characters.origin[:, [0, 0, 1, 1]]).T
    is_stroke = (left <= 0) & (right > 0.1 * em) & (abs(bottom) < 0.03 * em) & (top < 0.15 * em)
    characters.code[is_stroke & ~characters.is_space] = ord("\N{ARABIC TATWEEL}")


def _with_surrogates_joined(characters: Characters) -> Characters:
    """pdfium gives a character beyond U+FFFF as two halves, in either order."""
    code = characters.code
    is_half = (code >= 0xD800) & (code <= 0xDFFF)
    for run in re.finditer(b"\1{1,2}", is_half.tobytes()):
        pair = np.sort(code[run.start() : run.end()]).astype("<u2").tobytes()
        code[run.start()] = ord(pair.decode("utf-16-le", "replace")[0])
        is_half[run.start()] = False
    return characters[~is_half]


def _find_small_digits(characters: Characters, layer: pypdfium2.PdfTextPage) -> None:
    """Good fonts have such forms, at the size and on the line of the text around them."""
    is_digit = (characters.code >= ord("0")) & (characters.code <= ord("9"))
    is_sign = np.isin(characters.code, [ord("-"), ord("−")]) & np.roll(is_digit, -1)
    chosen = np.flatnonzero((is_digit | is_sign) & (characters.turns == 0) & (characters.em > 0))
    ink = outputs("FPDFText_GetCharBox", len(chosen), repeat(address(layer.raw)), chosen.tolist())
    bottom, top = (ink[:, 2:].T - characters.origin[chosen, 1]) / characters.em[chosen]
    is_raised = bottom > np.where(is_sign[chosen], 0.42, 0.22)
    characters.small[chosen] = is_raised.astype(int) - ((bottom < -0.04) & (top < 0.38))


def _map_symbols(characters: Characters) -> None:
    """Symbol and Wingdings often give private characters, which stand for places in the font."""
    private = np.flatnonzero((characters.code >= 0xF020) & (characters.code <= 0xF0FF))
    if not len(private):
        return
    from gavel.agents.documents.office.symbols import shown

    for font in np.unique(characters.font[private]).tolist():
        name = ctypes.create_string_buffer(256)
        raw.FPDFFont_GetBaseFontName(ctypes.cast(font, raw.FPDF_FONT), name, len(name))
        if family := re.search(rb"Symbol|Webdings|Wingdings(?=-?([23])|)", name.value):
            family_name = b" ".join(filter(None, (family[0], family[1]))).decode()
            for n in private[characters.font[private] == font]:
                sign = shown(chr(characters.code[n]), "", family_name, lambda unknown: None)
                characters.code[n] = ord(sign) if len(sign) == 1 else characters.code[n]


def _find_stencils(characters: Characters, drawing: Drawing) -> None:
    """A browser paints a heading's gradient through a mask, and lays unpainted letters over it."""
    if characters.is_painted.all():
        return
    x, y = characters.centres
    for box, colour in drawing.areas[-_MAX_AREAS:]:
        own = within(x, y, box) & ~characters.is_space
        is_snug = own.any() and box[3] - box[1] < 3 * characters.em[own].min()
        if is_snug and box not in drawing.pictures and not characters.is_painted[own].any():
            # In the area's colour, they count as shown only if drawing the page shows them.
            characters.is_painted[own], characters.colour[own] = True, colour


def count_unmapped(characters: Characters) -> int:
    return len(_UNMAPPED.findall(characters.text))


def is_garbled(characters: Characters, layer: pypdfium2.PdfTextPage) -> bool:
    """Where a font does not say what its glyphs mean, pdfium gives their numbers as letters."""
    share = count_unmapped(characters) / max(len(characters), 1)
    if not 0.04 < share <= 1 / 3:
        return share > 1 / 3
    page = repeat(address(layer.raw))
    errors = results("FPDFText_HasUnicodeMapError", page, range(len(characters)))
    return bool((errors == 1).mean() > 0.5)


def unseen(characters: Characters, drawing: Drawing, page: pypdfium2.PdfPage) -> Flags:
    """Those off the page, too small to read, painted over, or in the colour of their background."""
    x, y = characters.centres
    is_unseen = ~within(x, y, page.get_bbox()) | (characters.em < _SMALLEST_EM_POINTS)
    behind = np.full((len(characters), 3), 255.0)
    for box, colour in drawing.areas[-_MAX_AREAS:]:
        behind[within(x, y, box)] = colour
    is_doubtful = abs(behind - characters.colour).max(axis=1) < _LEAST_CONTRAST
    is_letter = characters.is_painted & ~is_unseen & ~characters.is_space
    is_correction = np.zeros(len(characters), bool)
    for box, texts_before in drawing.patches[-_MAX_AREAS:]:
        is_inside = within(x, y, box) & is_letter
        if (is_under := is_inside & (characters.owner < texts_before)).any():
            is_doubtful |= is_under
            is_correction |= is_inside & ~is_under
    is_doubtful &= is_letter
    if is_doubtful.any():
        # What is printed over a patch would be taken for the text beneath it.
        over = np.setdiff1d(characters.owner[is_correction], characters.owner[is_doubtful])
        corrections = [drawing.texts[n] for n in over if n < len(drawing.texts)]
        results("FPDFPageObj_SetIsActive", corrections, repeat(False))
        is_unseen[is_doubtful] = _are_blank(characters[is_doubtful], page)
        results("FPDFPageObj_SetIsActive", corrections, repeat(True))
    return is_unseen & ~characters.is_space


def _are_blank(characters: Characters, page: pypdfium2.PdfPage) -> Flags:
    """Outlines, patterns and blending can make such text show, so the page is drawn to be sure."""
    scale = _PROOF_PIXELS / max(page.get_size())
    with_turn = (360 - page.get_rotation()) % 360
    bitmap = page.render(scale=scale, rotation=with_turn, grayscale=True, draw_annots=False)
    pixels = np.array(bitmap.to_pil())
    bitmap.close()
    boxes, (left, _, _, top) = characters.box, page.get_bbox()
    margins = (boxes[:, 2:] - boxes[:, :2]) / 4
    inner = boxes + np.hstack([margins, -margins]) - [left, top, left, top]
    places = np.maximum(inner * [scale, -scale, scale, -scale], 0).astype(int).tolist()
    patches = (pixels[y0 : y1 + 1, x0 : x1 + 1] for x0, y1, x1, y0 in places)
    is_blank = np.array([not patch.size or np.ptp(patch) < _LEAST_CONTRAST for patch in patches])
    # A full stop has no ink in the middle of its box, so it also goes by the letter before it.
    is_word = np.array([each.isalnum() for each in characters.text])
    blank: Flags = is_blank & is_blank[np.maximum.accumulate(np.arange(len(boxes)) * is_word)]
    return blank

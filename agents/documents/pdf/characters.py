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
_SAMPLE_STEP = 7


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
    spaces = np.flatnonzero(is_space).tolist()
    is_added[spaces] = results("FPDFText_IsGenerated", page, spaces) == 1
    # What holds for a whole text object is asked once, of its first letter.
    letters = np.flatnonzero(~is_space)
    firsts = letters[np.diff(owner[letters], prepend=-1) != 0] if len(letters) else np.array([0])
    of = np.maximum(np.searchsorted(firsts, np.arange(count), side="right") - 1, 0)
    indices = firsts.tolist()
    objects = results("FPDFText_GetTextObject", page, indices).tolist()
    a, b, c, d = outputs("FPDFText_GetMatrix", len(firsts), page, indices, fields=6).T[:4]
    size = outputs("FPDFTextObj_GetFontSize", len(firsts), objects)[:, 0]
    quarters = np.arctan2(b * size, a * size) / (np.pi / 2)
    turns = np.where(abs(quarters - quarters.round()) < 0.06, quarters.round() % 4, SLANTED)
    colour = outputs("FPDFText_GetFillColor", len(firsts), page, indices)
    mode = results("FPDFTextObj_GetTextRenderMode", objects)
    is_clear = (mode == raw.FPDF_TEXTRENDERMODE_FILL) & (colour[:, 3] == 0)
    ranks = {each: n for n, each in enumerate(drawing.texts)}
    characters = Characters(
        code=code,
        owner=np.array([ranks.get(each, len(ranks)) for each in objects])[of],
        box=outputs("FPDFText_GetLooseCharBox", count, page, range(count), fields=4)[
            :, [0, 3, 2, 1]
        ],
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
    return _with_surrogates_joined(characters)


def _with_surrogates_joined(characters: Characters) -> Characters:
    """pdfium gives a character beyond U+FFFF as two halves, in either order."""
    halves = np.flatnonzero((characters.code >= 0xD800) & (characters.code <= 0xDFFF))
    if not len(halves):
        return characters
    pairs = halves[: len(halves) // 2 * 2].reshape(-1, 2)
    high, low = np.sort(characters.code[pairs]).T
    characters.code[halves] = 0xFFFD
    is_whole = (high < 0xDC00) & (low >= 0xDC00) & (pairs[:, 1] == pairs[:, 0] + 1)
    characters.code[pairs[is_whole, 0]] = (0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF))[
        is_whole
    ]
    return characters[np.delete(np.arange(len(characters)), pairs[is_whole, 1])]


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


def count_unmapped(characters: Characters) -> int:
    return len(_UNMAPPED.findall(characters.text))


def is_garbled(characters: Characters, layer: pypdfium2.PdfTextPage) -> bool:
    """Where a font does not say what its glyphs mean, pdfium gives their numbers as letters."""
    share = count_unmapped(characters) / max(len(characters), 1)
    sample = range(0, len(characters), _SAMPLE_STEP)
    if not 0.04 < share <= 1 / 3:
        return share > 1 / 3
    errors = results("FPDFText_HasUnicodeMapError", repeat(address(layer.raw)), sample)
    return bool((errors == 1).mean() > 0.5)


def unseen(characters: Characters, drawing: Drawing, page: pypdfium2.PdfPage) -> Flags:
    """Those off the page, too small to read, or in the colour of what is behind them."""
    x, y = characters.centres
    is_unseen = ~within(x, y, page.get_bbox()) | (characters.em < _SMALLEST_EM_POINTS)
    behind = np.full((len(characters), 3), 255.0)
    for box, colour in drawing.areas[-_MAX_AREAS:]:
        behind[within(x, y, box)] = colour
    is_faint = abs(behind - characters.colour).max(axis=1) < _LEAST_CONTRAST
    is_faint &= characters.is_painted & ~is_unseen & ~characters.is_space
    if is_faint.any():
        is_unseen[is_faint] = _are_blank(characters.box[is_faint], page)
    return is_unseen & ~characters.is_space


def _are_blank(boxes: Floats, page: pypdfium2.PdfPage) -> list[bool]:
    """Outlines, patterns and blending can make such text show, so the page is drawn to be sure."""
    scale = _PROOF_PIXELS / max(page.get_size())
    with_turn = (360 - page.get_rotation()) % 360
    bitmap = page.render(scale=scale, rotation=with_turn, grayscale=True, draw_annots=False)
    pixels = np.array(bitmap.to_pil())
    bitmap.close()
    left, _, _, top = page.get_bbox()
    margins = (boxes[:, 2:] - boxes[:, :2]) / 4
    inner = boxes + np.hstack([margins, -margins]) - [left, top, left, top]
    places = np.maximum(inner * [scale, -scale, scale, -scale], 0).astype(int).tolist()
    patches = (pixels[y0 : y1 + 1, x0 : x1 + 1] for x0, y1, x1, y0 in places)
    return [not patch.size or np.ptp(patch) < _LEAST_CONTRAST for patch in patches]

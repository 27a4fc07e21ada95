"""A page's letters as they are seen: upright, each line from the left, with the spaces between.

pdfium's own order and spaces go wrong in lines that mix directions, in files that ask to be
shown from the right, and on pages that it takes for vertical writing. So they are only hints.
"""

import unicodedata
from typing import NamedTuple

import numpy as np

from gavel.agents.documents.layout.phrases import RIGHT_TO_LEFT
from gavel.agents.documents.pdf.calls import Flags, Floats, Integers
from gavel.agents.documents.pdf.characters import Characters

LINE_STEP_EMS = 0.62

# The gap in ems that makes a space, if pdfium saw one there, may have, or saw none.
_SEEN_GAP, _UNKNOWN_GAP, _UNSEEN_GAP = 0.07, 0.14, 0.22


class Letters(NamedTuple):
    characters: Characters
    left: Floats
    right: Floats
    base: Floats
    starts_line: Flags
    is_spaced: Flags
    """Whether a space comes before it."""
    is_written: Flags
    """Whether the file has that space as a character, and not only as a gap."""


def turned(boxes: Floats, turns: int) -> Floats:
    """Left, top, right and bottom once text that runs this way is upright, with y downwards."""
    x0, y0, x1, y1 = boxes.T
    sides = ((x0, -y1, x1, -y0), (y0, x0, y1, x1), (-x1, y0, -x0, y1), (-y1, -x1, -y0, -x0))
    return np.column_stack(sides[turns])


def letters_of(every: Characters, turns: int) -> Letters:
    kept = np.flatnonzero(~every.is_space)
    kept = kept[np.argsort(every.owner[kept], kind="stable")]
    own = every[kept]
    left, _, right, _ = turned(own.box, turns).T
    pen, base = turned(np.tile(own.origin, 2), turns).T[:2]
    is_accent, is_reversed = _classes(own.code)
    host = _hosts(own, is_accent, (left + right) / 2, base)
    np.minimum.at(left, host, np.where(own.owner == own.owner[host], left, np.inf))
    np.maximum.at(right, host, np.where(own.owner == own.owner[host], right, -np.inf))
    left, right, pen, base = left[host], right[host], pen[host], base[host]
    em = np.maximum(own.em[1:], own.em[:-1])
    starts_line = np.append(True, abs(np.diff(base)) > LINE_STEP_EMS * em)
    line = np.cumsum(starts_line) - 1
    is_mixed = np.isin(line, line[is_reversed])
    # Text objects stay whole, so that one printed over another is not shuffled into it.
    is_first = starts_line | np.append(True, np.diff(own.owner) != 0)
    start = np.minimum.reduceat(pen, np.flatnonzero(is_first))[np.cumsum(is_first) - 1]
    place = np.where(is_mixed, (left + right) / 2, start)
    order = np.lexsort((is_accent & is_mixed, np.where(is_mixed, 0, pen), place, line))
    written = np.cumsum(every.is_space & ~every.is_added)[kept]
    own, left, right, pen, base = own[order], left[order], right[order], pen[order], base[order]
    is_mixed = is_mixed[order][1:]
    is_next = np.diff(np.cumsum(~every.is_space)[kept[order]]) == 1
    is_seen = abs(np.diff(kept[order])) > 1
    is_written = is_next & (np.diff(written[order]) > 0)
    gap = (np.where(is_mixed, left[1:], np.maximum(left, pen)[1:]) - right[:-1]) / em
    least = np.where(is_seen, np.where(is_next & ~is_mixed, _SEEN_GAP, _UNKNOWN_GAP), _UNSEEN_GAP)
    is_trusted = is_next & ~is_mixed & (is_written | (np.diff(own.owner) == 0))
    is_spaced = np.where(is_trusted, is_seen, gap > least) & ~is_accent[order][1:]
    flags = (np.append(False, each) for each in (is_spaced, is_written))
    return Letters(own, left, right, base, starts_line, *flags)


def _classes(codes: Integers) -> tuple[Flags, Flags]:
    """Which are accents, and which are written from the right."""
    others = [chr(code) for code in np.unique(codes[codes >= 0x300]).tolist()]
    accents = [ord(each) for each in others if unicodedata.category(each) == "Mn"]
    return np.isin(codes, accents), np.isin(
        codes, [ord(c) for c in others if RIGHT_TO_LEFT.match(c)]
    )


def _hosts(letters: Characters, is_accent: Flags, centre: Floats, base: Floats) -> Integers:
    """For an accent the letter that bears it, and for any other letter itself."""
    host, bearers = np.arange(len(letters)), np.flatnonzero(~is_accent)
    accents = np.flatnonzero(is_accent)
    if len(accents) and len(bearers):
        after = np.searchsorted(bearers, accents)[:, None]
        near = bearers[np.clip(after + np.arange(-1, 1), 0, len(bearers) - 1)]
        away = np.hypot(centre[near] - centre[accents, None], base[near] - base[accents, None])
        away += letters.em[near] * (letters.owner[near] != letters.owner[accents, None])
        # Only right-to-left text may have an accent before its letter.
        away[letters.code[accents] > 0x8FF, 0] = 0
        host[accents] = near[np.arange(len(accents)), away.argmin(axis=1)]
    return host

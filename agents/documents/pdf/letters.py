"""A page's letters as they are seen: upright, each line from the left, with the spaces between.

pdfium's own order and spaces go wrong in lines that mix directions, in files that ask to be
shown from the right, and on pages that it takes for vertical writing. So they are only hints.
"""

import re
import unicodedata
from typing import NamedTuple

import numpy as np

from gavel.agents.documents.layout.phrases import RIGHT_TO_LEFT
from gavel.agents.documents.pdf.calls import Flags, Floats, Integers
from gavel.agents.documents.pdf.characters import Characters

MAX_SHIFT_EMS = 0.8
"""Of a raised or lowered character that touches its word."""

_LINE_STEP_EMS = 0.62
_TOUCHING_EMS = 0.2
_MAX_TRACKING_EMS = 0.45
_MAX_MARK_CHARS = 3
_MAX_MARKS = 200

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
    line, is_marked = _lines(left, right, base, own.em)
    is_mixed = np.isin(line, line[is_reversed | is_marked])
    # Text objects stay whole, so that one printed over another is not shuffled into it.
    is_first = np.append(True, (np.diff(line) != 0) | (np.diff(own.owner) != 0))
    start = np.minimum.reduceat(pen, np.flatnonzero(is_first))[np.cumsum(is_first) - 1]
    place = np.where(is_mixed, (left + right) / 2, start)
    order = np.lexsort((is_accent & is_mixed, np.where(is_mixed, 0, pen), place, line))
    written = np.cumsum(every.is_space & ~every.is_added)[kept[order]]
    own, left, right, pen, base = own[order], left[order], right[order], pen[order], base[order]
    is_mixed, starts_line = is_mixed[order][1:], np.diff(line[order], prepend=-1) != 0
    em = np.maximum(own.em[1:], own.em[:-1])
    # Whether two neighbours are that in pdfium's order too, and whether it has anything between.
    is_next = np.diff(np.cumsum(~every.is_space)[kept[order]]) == 1
    is_seen = abs(np.diff(kept[order])) > 1
    is_written = is_next & (np.diff(written) > 0)
    gap = (np.where(is_mixed, left[1:], np.maximum(left, pen)[1:]) - right[:-1]) / em
    least = np.where(is_seen, np.where(is_next & ~is_mixed, _SEEN_GAP, _UNKNOWN_GAP), _UNSEEN_GAP)
    is_trusted = is_next & ~is_mixed & (is_written | (np.diff(own.owner) == 0))
    is_spaced = np.where(is_trusted, is_seen, gap > least) & ~is_accent[order][1:]
    if is_written.any():
        is_narrow = is_spaced & ~is_written & ~is_mixed & (gap > 0) & (gap < _MAX_TRACKING_EMS)
        is_spaced &= ~_tracked(is_narrow, own.text)
    flags = (np.append(False, each) for each in (is_spaced, is_written))
    return Letters(own, left, right, base, starts_line, *flags)


def _lines(left: Floats, right: Floats, base: Floats, em: Floats) -> tuple[Integers, Flags]:
    """Each letter's line, and which are marks drawn apart from the word that they follow."""
    larger, smaller = np.maximum(em[1:], em[:-1]), np.minimum(em[1:], em[:-1])
    gap = abs(left[1:] - right[:-1]) / larger
    # A caption beneath a huge figure is no nearer to it than a lowered digit would be.
    size = np.where(gap < _TOUCHING_EMS, larger, np.minimum(larger, 2 * smaller))
    is_step = abs(np.diff(base)) > _LINE_STEP_EMS * size
    line, is_mark = np.append(0, np.cumsum(is_step)), np.zeros(len(em), bool)
    starts = np.flatnonzero(np.append(True, is_step | (gap > 1)))
    pieces = np.column_stack([starts, np.append(starts[1:], len(em))])
    is_small = (pieces[:, 1] - starts <= _MAX_MARK_CHARS) & (em[starts] < 0.95 * np.median(em))
    for start, end in pieces[is_small][:_MAX_MARKS]:
        rise = (base - base[start]) / em
        is_host = (abs(left[start] - right) < _TOUCHING_EMS * em) & (em > em[start])
        is_host &= (rise > 0) & (rise < MAX_SHIFT_EMS)
        if is_host.any():
            line[start:end], is_mark[start:end] = line[is_host.argmax()], True
    return line, is_mark


def _tracked(is_narrow: Flags, text: str) -> Flags:
    """Narrow gaps in a row space out a word. Among digits alone, they may part a table's cells."""
    is_tracked = np.zeros_like(is_narrow)
    for run in re.finditer(b"\1{3,}", is_narrow.tobytes()):
        start, end = run.span()
        word = text[start : end + 1]
        is_tracked[start:end] = is_tracked[start - 2] if word.isdigit() else word[1:3].isalnum()
    return is_tracked


def _classes(codes: Integers) -> tuple[Flags, Flags]:
    """Which are accents, and which are written from the right."""
    others = [chr(code) for code in np.unique(codes[codes >= 0x300]).tolist()]
    accents = [ord(each) for each in others if unicodedata.category(each) == "Mn"]
    from_the_right = [ord(each) for each in others if RIGHT_TO_LEFT.match(each)]
    return np.isin(codes, accents), np.isin(codes, from_the_right)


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

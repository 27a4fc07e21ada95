"""Characters into phrases, with what is raised, lowered, struck or linked marked as such."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from gavel.agents.documents import marks
from gavel.agents.documents.layout.phrases import (
    LEADER,
    RIGHT_TO_LEFT,
    Phrase,
    Rule,
    Rules,
    is_right_to_left,
    share_line,
)
from gavel.agents.documents.pdf.annotations import Annotations
from gavel.agents.documents.pdf.calls import Flags, Integers
from gavel.agents.documents.pdf.characters import Characters
from gavel.agents.documents.pdf.directions import ligature, reading_order, with_brackets_paired
from gavel.agents.documents.pdf.drawing import Box, Drawing, within
from gavel.agents.documents.pdf.letters import MAX_SHIFT_EMS, Letters, letters_of, turned

# These are in ems.
_PHRASE_GAP = 0.8
_BARE_GAP = 0.45
"""Enough between two text objects with no space written between them."""
_CELL_GAP = 0.15
_MAX_JUSTIFIED_GAP = 2.0
_TYPEWRITER_WIDTH = 0.6
_STRIKE_HEIGHTS = (0.14, 0.55)

_LATIN = re.compile("[A-Za-zÀ-ɏ]+")
_STOPS = [ord("、"), ord("。")]
_MAX_SHIFTED_CHARS = 24
_MAX_LINES = 5000
_MAX_BOXES = 300


class _Run(NamedTuple):
    """Neighbouring characters that look alike."""

    text: str
    is_spaced: bool
    left: float
    right: float
    base: float
    em: float
    small: int
    is_struck: bool
    link: int
    font: int


def phrases_of(
    characters: Characters, turns: int, drawing: Drawing, notes: Annotations
) -> tuple[list[Phrase], Rules]:
    """For characters that all run one way."""
    letters = letters_of(characters, turns)
    own = letters.characters
    level, upright = _rules(drawing.lines, turns)
    is_struck, level = _struck(letters, level)
    is_struck |= _struck(letters, _rules(drawing.slashes, turns).level)[0]
    x, y = own.centres
    for box in notes.struck:
        is_struck |= within(x, y, box)
    addresses = ["", *dict.fromkeys(address for _, address in notes.links)]
    link = np.zeros(len(own), np.int64)
    for box, address in notes.links:
        link[within(x, y, box)] = addresses.index(address)
    groups = _runs(letters, _phrase_starts(letters, upright), is_struck, link)
    is_page_reversed, is_layer = is_right_to_left(own.text), not own.is_painted.any()
    phrases = [
        _phrase(order, group, addresses, is_page_reversed=is_page_reversed, is_layer=is_layer)
        for order, group in enumerate(groups)
    ]
    if RIGHT_TO_LEFT.search(own.text):
        phrases = [phrase._replace(text=with_brackets_paired(phrase.text)) for phrase in phrases]
    return _with_boxes(phrases, notes.boxes, turns), Rules(level, upright)


def _rules(lines: list[Box], turns: int) -> Rules:
    boxes = turned(np.array(lines[:_MAX_LINES]).reshape(-1, 4), turns).tolist()
    return Rules(
        [Rule((y0 + y1) / 2, x0, x1) for x0, y0, x1, y1 in boxes if x1 - x0 > y1 - y0],
        [Rule((x0 + x1) / 2, y0, y1) for x0, y0, x1, y1 in boxes if x1 - x0 <= y1 - y0],
    )


def _struck(letters: Letters, level: list[Rule]) -> tuple[Flags, list[Rule]]:
    """Which letters have a line through them, and the lines that remain as rules."""
    em = letters.characters.em
    is_struck, rules = np.zeros(len(em), bool), []
    low, high = _STRIKE_HEIGHTS
    order = np.argsort(letters.base)
    bases, centre = letters.base[order], (letters.left + letters.right) / 2
    heights = np.array([rule.at for rule in level])
    firsts = np.searchsorted(bases, heights + low * em.min()).tolist()
    lasts = np.searchsorted(bases, heights + high * em.max()).tolist()
    for rule, first, last in zip(level, firsts, lasts, strict=True):
        if first < last:
            near = order[first:last]
            ems = (letters.base[near] - rule.at) / em[near]
            is_along = (rule.start < centre[near]) & (centre[near] < rule.end)
            hit = near[is_along & (low < ems) & (ems < high)]
            # A chart's line may cross a label, but it runs far beyond it.
            width = letters.right[hit].max() - letters.left[hit].min() if len(hit) else 0
            if width > 0.45 * (rule.end - rule.start):
                is_struck[hit] = True
                continue
        rules.append(rule)
    return is_struck, rules


def _phrase_starts(letters: Letters, upright: list[Rule]) -> Flags:
    own, left, right, base, starts_line, is_spaced, is_written = letters
    em = np.maximum(own.em[1:], own.em[:-1])
    gap = (left[1:] - right[:-1]) / em
    is_typewritten = abs((right - left) / own.em - _TYPEWRITER_WIDTH) < 0.01
    is_bare = (np.diff(own.owner) != 0) & ~is_written[1:]
    is_bare &= ~(is_typewritten[1:] & is_typewritten[:-1])
    starts = gap > np.where(is_bare, _BARE_GAP, _PHRASE_GAP)
    starts &= ~(_are_among_latin_words(letters) & (gap < _MAX_JUSTIFIED_GAP))
    starts |= starts_line[1:]
    starts |= (right[1:] < left[:-1] - em) | (abs(np.diff(base)) > MAX_SHIFT_EMS * em)
    # A sheet's cells may be no further apart than its words, but only words have spaces written.
    is_narrow = is_bare & is_spaced[1:] & ~starts & (gap > _CELL_GAP)
    if is_written.sum() > is_narrow.sum() / 2 and not RIGHT_TO_LEFT.search(own.text):
        starts |= is_narrow
    # Chinese and Japanese may run downwards, each character upright.
    is_stop = np.isin(own.code, _STOPS)
    slack = np.where(is_stop[1:] | is_stop[:-1], 0.8, 0.15) * em
    is_stacked = (abs(np.diff(left)) < slack) & (abs(np.diff(base) - em) < slack)
    starts &= ~(is_stacked & ~is_spaced[1:] & (own.code[1:] >= 0x3000))
    gaps = np.flatnonzero(~starts & (gap > 0.1))
    before, after, middle = right[gaps], left[gaps + 1], (base[1:] - em / 3)[gaps]
    for rule in upright:
        is_beside = (rule.start < middle) & (middle < rule.end)
        starts[gaps[is_beside & (before - 1 < rule.at) & (rule.at < after + 1)]] = True
    starts = np.append(True, starts)
    for leader in LEADER.finditer(own.text):
        starts[[n for n in leader.span() if n < len(starts) and is_spaced[n]]] = True
    return starts


def _are_among_latin_words(letters: Letters) -> Flags:
    """In a line that is read from the right, they keep their order only within one phrase."""
    text, found = letters.characters.text, np.zeros(len(letters.left) - 1, bool)
    for start, end in _spans(letters.starts_line):
        if is_right_to_left(text[start:end]):
            for words in _LATIN.finditer(text, start, end):
                found[words.start() : words.end() - 1] = True
    return found


def _runs(letters: Letters, starts: Flags, is_struck: Flags, link: Integers) -> list[list[_Run]]:
    """Those of each phrase."""
    own, left, right, base, starts_line, is_spaced, _ = letters
    text, is_new = own.text, starts.copy()
    is_moved = (abs(np.diff(base)) > 0.04 * own.em[1:]) & ~starts_line[1:]
    is_new[1:] |= is_moved | (abs(np.diff(own.em)) > 0.04 * own.em[1:])
    is_new[1:] |= np.diff(is_struck) | (np.diff(link) != 0) | (np.diff(own.small) != 0)
    for start, end in _spans(starts):
        if RIGHT_TO_LEFT.search(text, start, end):  # each glyph by itself, to be put in order
            is_new[start + 1 : end] = abs(np.diff(left[start:end])) > 0.01
    firsts = np.flatnonzero(is_new)
    places = np.flatnonzero(is_spaced & ~is_new)
    spaced = np.insert(own.code, places, ord(" ")).astype("<u4").tobytes().decode("utf-32-le")
    texts = [spaced[start:end] for start, end in _spans(np.insert(is_new, places, False))]
    columns = (
        is_spaced[firsts],
        np.minimum.reduceat(left, firsts),
        np.maximum.reduceat(right, firsts),
        *(each[firsts] for each in (base, own.em, own.small, is_struck, link, own.font)),
    )
    runs = list(map(_Run, texts, *(column.tolist() for column in columns)))
    return [runs[start:end] for start, end in _spans(starts[firsts])]


def _spans(starts: Flags) -> Iterator[tuple[int, int]]:
    return pairwise([*np.flatnonzero(starts).tolist(), len(starts)])


def _phrase(
    order: int, runs: list[_Run], addresses: list[str], *, is_page_reversed: bool, is_layer: bool
) -> Phrase:
    main = runs[0]
    if len(runs) == 1 and not (main.is_struck or main.link or main.small):
        return Phrase(order, main.left, main.right, main.base, main.em, main.text, main.font)
    is_initial = len(main.text) <= 2 and main.text[-1].isalpha()
    if is_initial and len(runs) > 1 and main.em > 1.9 * runs[1].em:  # a drop cap
        runs[0] = main._replace(base=runs[1].base, em=runs[1].em)
    main = max(runs, key=lambda run: (round(run.em), len(run.text)))
    left, right = min(run.left for run in runs), max(run.right for run in runs)
    if any(RIGHT_TO_LEFT.search(run.text) for run in runs):
        runs = _as_read(runs, is_page_reversed)
    # OCR sets each word of a scan's text layer at its own height.
    shifts = [0 if is_layer else _shift(run, main) for run in runs]
    text = "".join(_marked(list(zip(runs, shifts, strict=True)), addresses)).strip()
    return Phrase(order, left, right, main.base, main.em, text, main.font)


def _as_read(runs: list[_Run], is_page_reversed: bool) -> list[_Run]:
    seen: list[_Run] = []
    for run in runs:
        if run.is_spaced and seen:
            is_struck = run.is_struck and seen[-1].is_struck
            link = run.link if run.link == seen[-1].link else 0
            seen.append(run._replace(text=" ", is_struck=is_struck, link=link))
        seen.append(run)
    glyphs = [run.text if len(run.text) == 1 else _glyph(run.text) for run in seen]
    order = reading_order(glyphs, is_page_reversed=is_page_reversed)
    return [seen[n]._replace(text=glyphs[n], is_spaced=False) for n in order]


def _glyph(text: str) -> str:
    accents = "".join(each for each in text if unicodedata.combining(each))
    letters = "".join(each for each in text if each not in accents)
    return (ligature(letters) if RIGHT_TO_LEFT.match(letters) else letters) + accents


def _shift(run: _Run, main: _Run) -> int:
    """1 if raised, -1 if lowered."""
    rise = (main.base - run.base) / main.em
    if run.small or len(run.text) > _MAX_SHIFTED_CHARS:
        return run.small
    if run.em < 0.9 * main.em:
        return (rise > 0.15) - (rise < -0.06)
    return (rise > 0.18) - (rise < -0.18)


def _marked(runs: list[tuple[_Run, int]], addresses: list[str]) -> Iterator[str]:
    for link, linked in groupby(runs, lambda each: each[0].link):
        words = ""
        for is_struck, alike in groupby(linked, lambda each: each[0].is_struck):
            part = ""
            for shift, level in groupby(alike, lambda each: each[1]):
                text = "".join(" " * run.is_spaced + run.text for run, _ in level)
                part += (marks.raised if shift > 0 else marks.lowered)(text) if shift else text
            words += marks.struck(part) if is_struck else part
        yield marks.linked(words, addresses[link]) if link else words


def _with_boxes(phrases: list[Phrase], boxes: list[tuple[Box, str]], turns: int) -> list[Phrase]:
    """Each check box joins the line of the words beside it."""
    for box, sign in boxes[:_MAX_BOXES]:
        left, top, right, bottom = turned(np.array([box]), turns)[0].tolist()
        own = Phrase(0, left, right, bottom - (bottom - top) / 4, 2 * (bottom - top), sign)
        if beside := [n for n, phrase in enumerate(phrases) if share_line(phrase, own)]:
            n = min(beside, key=lambda n: max(phrases[n].left - right, left - phrases[n].right))
            own = phrases[n]._replace(left=left, right=right, text=sign)
            phrases.insert(n + (left > phrases[n].left), own)
    return [phrase._replace(order=n) for n, phrase in enumerate(phrases)] if boxes else phrases

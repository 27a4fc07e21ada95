"""The phrases and rules in a picture, by the PP-OCR models that come with rapidocr."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rapidocr import RapidOCR

from gavel.agents.cores import usable_cores
from gavel.agents.documents.layout.phrases import Phrase, Rule, Rules, lines_of, text_of

_SURE = 0.85
"""The models' own score. Clear print gets over 0.95."""
_LEAST_LEGIBLE_SHARE = 0.6
_SAMPLE_LINES = 4
_SAMPLE_PIXELS = 50_000
_LEAST_SKEW_DEGREES = 0.15
_LEAST_PIXELS = 640
_MARGIN_PIXELS = 16
_MAX_PHRASES = 1500
_MAX_LINE_SHAPE = 150
"""Width to height."""
_MAX_CUT_DEPTH = 40
_MAX_OVERLOOKED = 200
_ILLEGIBLE = "[illegible]"
_FIGURE = re.compile(r"[\d.,]*\d")
# The model has Greek letters for formulas, but not the accented ones that words need.
_GREEK_WORD = re.compile("[α-ω]{3}")
_POINTS_HIGH = 842
"""The layout's tolerances are in points, so a picture is measured as a page of A4."""
# One page at a time bounds the memory, and the models use every core.
_MODELS = threading.Lock()

Pixels = NDArray[Any]


class Recognised(NamedTuple):
    phrases: list[Phrase]
    rules: Rules
    has_illegible_text: bool


class _Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    def of(self, pixels: Pixels) -> Pixels:
        return pixels[self.top : self.bottom, self.left : self.right]


def recognised(picture: Image.Image, longest_side: int) -> Recognised:
    scale = min(longest_side / max(picture.size), max(_LEAST_PIXELS / max(picture.size), 1))
    width, height = (max(round(side * scale), 1) for side in picture.size)
    resized = np.array(picture.resize((width, height), Image.Resampling.LANCZOS))[:, :, ::-1]
    pixels = np.pad(resized, ((_MARGIN_PIXELS,) * 2, (_MARGIN_PIXELS,) * 2, (0, 0)), "edge")
    with _MODELS:
        pixels, quads = _upright(pixels)
        if not len(quads):
            return Recognised([], Rules([], []), False)
        ink = _ink(pixels)
        size = float(np.median(quads[:, 3, 1] - quads[:, 0, 1]))
        level, upright = (_strokes(ink, shape) for shape in ((4 * size, 1), (1, 1.3 * size)))
        boxes = [box for quad in quads for box in _parts(quad, ink & ~level, upright)]
        letters, detected = ink & ~level & ~upright, len(boxes)
        boxes += _overlooked(letters, boxes, size)
        readings = _read([box.of(pixels) for box in boxes[:_MAX_PHRASES]])
    points = _POINTS_HIGH / longest_side
    phrases, legible, illegible = [], 0.0, 0.0
    for n, (box, (text, score)) in enumerate(zip(boxes, readings, strict=False)):
        shape = (box.right - box.left) / (box.bottom - box.top)
        if _is_legible(text, score, shape) and (n < detected or _FIGURE.fullmatch(text)):
            legible += shape
        elif n < detected and (shape > 1.5 or _FIGURE.fullmatch(text)):
            illegible += shape
            text = _ILLEGIBLE
        else:
            continue
        phrases.append(_phrase(box, text, letters, size, points))
    if legible < _LEAST_LEGIBLE_SHARE * (legible + illegible):
        phrases = []
    rules = Rules(_rules(level, points), _rules(upright.T, points))
    ordered = [p._replace(order=n) for n, p in enumerate(_in_reading_order(phrases))]
    return Recognised(ordered, rules, illegible > 0 or len(boxes) > _MAX_PHRASES)


@cache
def _engine() -> Any:
    """Given the models' paths, rapidocr neither downloads nor writes anything."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it as it starts
    models = files("rapidocr") / "models"
    return RapidOCR(
        params={
            "Global.log_level": "critical",
            "Global.use_vertical_padding": False,
            "EngineConfig.onnxruntime.intra_op_num_threads": usable_cores(),
            "Det.model_path": str(models / "PP-OCRv6_det_small.onnx"),
            "Det.limit_type": "max",
            "Det.max_candidates": _MAX_PHRASES + 1,
            "Rec.model_path": str(models / "PP-OCRv6_rec_small.onnx"),
            "Rec.rec_batch_num": 1,
        }
    )


def _detect(pixels: Pixels) -> Pixels:
    """The corners of each line of text, clockwise from the top left."""
    found = _engine()(pixels, use_det=True, use_cls=False, use_rec=False)
    return np.zeros((0, 4, 2)) if found.boxes is None else np.array(found.boxes, np.float32)


def _read(crops: Sequence[Pixels]) -> list[tuple[str, float]]:
    if not crops:
        return []
    found = _engine().recognize_txt(list(crops))
    return [(text.strip(), score) for text, score in zip(found.txts, found.scores, strict=True)]


def _upright(pixels: Pixels) -> tuple[Pixels, Pixels]:
    """The picture turned until its lines are level and read best, and those lines."""
    quads = _detect(pixels)
    if not len(quads):
        return pixels, quads
    along, down = quads[:, 1] - quads[:, 0], quads[:, 3] - quads[:, 0]
    widths, heights = np.hypot(*along.T), np.hypot(*down.T)
    is_sideways = heights[heights > 2 * widths].sum() > widths[widths > 2 * heights].sum()
    lines, lengths = (down, heights) if is_sideways else (along, widths)
    longest = np.argsort(-lengths)[: 3 * _SAMPLE_LINES]
    degrees = float(np.degrees(np.median(np.arctan2(lines[longest, 1], lines[longest, 0]))))
    # rapidocr turns a tall crop a quarter to the left, as `degrees` does.
    crops = _engine().crop_text_regions(pixels, quads[longest[:_SAMPLE_LINES]])
    crops = [crop[:, : 12 * len(crop)] for crop in crops]
    as_is, flipped = (
        sum(len(text) * score**4 for text, score in _read([np.rot90(c, turns) for c in crops]))
        for turns in (0, 2)
    )
    degrees = _levelled(_ink(pixels), degrees) + 180 * (flipped > 1.2 * as_is)
    if abs(degrees) < _LEAST_SKEW_DEGREES:
        return pixels, quads
    paper = tuple(int(level) for level in np.median(pixels[::16, ::16], axis=(0, 1)))
    turned = Image.fromarray(pixels).rotate(
        degrees, Image.Resampling.BICUBIC, True, fillcolor=paper
    )
    return np.array(turned), _detect(np.array(turned))


def _levelled(ink: Pixels, degrees: float) -> float:
    """Short words hardly show their slope. Near it, the true one gathers the ink in fewest rows."""
    ys, xs = (each[:: 1 + len(each) // _SAMPLE_PIXELS] for each in np.nonzero(ink))
    angles = sorted(np.arange(-30, 31) / 10, key=abs) + np.round(degrees, 1)

    def sharpness(angle: float) -> float:
        rows = ys * np.cos(np.radians(angle)) - xs * np.sin(np.radians(angle))
        return float(np.square(np.bincount((rows + sum(ink.shape) + 0.5).astype(int))).sum())

    return float(max(angles, key=sharpness))


def _ink(pixels: Pixels) -> Pixels:
    """Whatever differs from its surroundings, so that light print on dark counts too."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    return cv2.absdiff(grey, cv2.medianBlur(grey, 51)) > 40


def _strokes(ink: Pixels, shape: tuple[float, float]) -> Pixels:
    """The ink in straight strokes of at least this width and height."""
    kernel = np.ones([max(round(side), 1) | 1 for side in shape[::-1]], np.uint8)
    opened = cv2.morphologyEx(ink.astype(np.uint8), cv2.MORPH_OPEN, kernel)
    return cv2.dilate(opened, np.ones((3, 3), np.uint8)) > 0


def _rules(strokes: Pixels, points: float) -> list[Rule]:
    """For level strokes."""
    stats = cv2.connectedComponentsWithStats(strokes.astype(np.uint8))[2][1:, :4] * points
    return [Rule(y + h / 2, x, x + w) for x, y, w, h in stats.tolist() if w > 4 * h]


def _parts(quad: Pixels, ink: Pixels, walls: Pixels) -> Iterator[_Box]:
    """The detector joins cells that are near each other, so its lines are cut at gaps and rules."""
    line = _Box(*np.maximum(quad.min(axis=0), 0).astype(int), *quad.max(axis=0).astype(int) + 1)
    height = line.bottom - line.top
    is_wall = line.of(walls).mean(axis=0) > 0.95
    inked = np.flatnonzero(line.of(ink)[height // 5 : -height // 5].any(axis=0) & ~is_wall)
    if not len(inked):
        yield line
        return
    is_cut = (np.diff(inked) > 0.65 * height) | (np.diff(np.cumsum(is_wall)[inked]) > 0)
    for start, end in pairwise([0, *np.flatnonzero(is_cut) + 1, len(inked)]):
        left, right = inked[start], inked[end - 1] + 1
        if right - left < height / 12:
            continue  # what is left of a rule, or a speck
        for _ in range(height // 4):
            left -= left > 0 and not is_wall[left - 1]
            right += right < len(is_wall) and not is_wall[right]
        right = min(right, left + _MAX_LINE_SHAPE * height)
        yield line._replace(left=line.left + int(left), right=line.left + int(right))


def _overlooked(ink: Pixels, found: Sequence[_Box], size: float) -> list[_Box]:
    """The detector often misses a digit that stands alone in its cell."""
    rest, margin = ink.astype(np.uint8), round(size / 5)
    for box in found:
        box.of(rest)[:] = 0
    joined = cv2.morphologyEx(rest, cv2.MORPH_CLOSE, np.ones((1, 2 * margin + 1), np.uint8))
    stats = cv2.connectedComponentsWithStats(joined)[2][1:, :4].tolist()
    return [
        _Box(max(x - 2 * margin, 0), max(y - margin, 0), x + w + 2 * margin, y + h + margin)
        for x, y, w, h in stats
        if 0.35 * size < h < size and 0.08 * size < w < 3 * size
    ][:_MAX_OVERLOOKED]


def _is_legible(text: str, score: float, shape: float) -> bool:
    """Of a script that it does not know, the model gives only the signs that it does know."""
    ems = sum(1 if character >= "\u2e80" else 0.5 for character in text)
    return score >= _SURE and ems > max(0.45 * (shape - 1), 0) and not _GREEK_WORD.search(text)


def _phrase(box: _Box, text: str, ink: Pixels, size: float, points: float) -> Phrase:
    height = box.bottom - box.top
    em = 0.75 * (height if height > 1.5 * size else size)
    xs = np.flatnonzero(box.of(ink).any(axis=0)) if box.of(ink).any() else [0, box.right - box.left]
    sides = (box.left + xs[0], box.left + xs[-1], (box.top + box.bottom) / 2 + 0.3 * em, em)
    left, right, base, em = (float(each * points) for each in sides)
    return Phrase(0, left, right, base, em, text)


def _in_reading_order(phrases: list[Phrase], depth: int = 0) -> list[Phrase]:
    """Line by line, but for columns of prose, each of which is read to its end."""
    lines = lines_of(phrases)
    for n, line in enumerate(lines if depth < _MAX_CUT_DEPTH else ()):
        for one, other in pairwise(line):
            if not (_is_prose(one) and _is_prose(other)):
                continue
            x = other.left - other.em / 2
            crossed = [m for m, each in enumerate(lines) if any(p.left < x < p.right for p in each)]
            start = max((m + 1 for m in crossed if m < n), default=0)
            end = min((m for m in crossed if m >= n), default=len(lines))
            above, block, below = (
                [phrase for each in part for phrase in each]
                for part in (lines[:start], lines[start:end], lines[end:])
            )
            sides = [p for p in block if p.left < x], [p for p in block if p.left >= x]
            if all(map(_is_column, sides)):
                return above + [
                    phrase
                    for part in (*sides, below)
                    for phrase in _in_reading_order(part, depth + 1)
                ]
    return [phrase for line in lines for phrase in line]


def _is_prose(phrase: Phrase) -> bool:
    return phrase.right - phrase.left > 9 * phrase.em


def _is_column(phrases: list[Phrase]) -> bool:
    prose = [phrase.text for phrase in phrases if _is_prose(phrase)]
    return len(prose) > 2 and len(" ".join(prose)) > 0.75 * len(text_of(phrases))

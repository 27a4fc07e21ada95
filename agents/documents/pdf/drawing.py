"""What a page draws besides text. A box is its left, bottom, right and top on the unturned page."""

from dataclasses import dataclass, field
from itertools import repeat

import numpy as np
import pypdfium2
from pypdfium2 import raw

from gavel.agents.documents.pdf.calls import Flags, Floats, Integers, address, outputs, results

_MAX_OBJECTS = 200_000
_MAX_SEGMENTS = 20_000
_MAX_FORM_DEPTH = 12
_THIN_POINTS = 3.2
_ASKEW_POINTS = 1.0
_MAX_SLASH_POINTS = 30
_UNKNOWN_COLOUR = (-999.0, -999.0, -999.0)

Box = tuple[float, float, float, float]


@dataclass
class Drawing:
    lines: list[Box] = field(default_factory=list)
    """Level or upright, whether stroked or filled as thin rectangles."""
    slashes: list[Box] = field(default_factory=list)
    """Low, slanting strokes, such as those that cross out a price."""
    pictures: list[Box] = field(default_factory=list)
    areas: list[tuple[Box, tuple[float, ...]]] = field(default_factory=list)
    """What may lie behind text, with its colour, in the order drawn."""
    patches: list[tuple[Box, int]] = field(default_factory=list)
    """Opaque rectangles, each with the number of texts drawn before it."""
    texts: list[int] = field(default_factory=list)
    """The text objects, in the order drawn."""
    objects: int = 0
    segments: int = 0


def drawing_of(page: pypdfium2.PdfPage) -> Drawing:
    drawing = Drawing()
    count = min(raw.FPDFPage_CountObjects(page), _MAX_OBJECTS)
    objects = results("FPDFPage_GetObject", repeat(address(page.raw)), range(count))
    _add(drawing, objects, np.eye(3), 0)
    return drawing


def within(x: Floats, y: Floats, box: Box) -> Flags:
    return (box[0] <= x) & (x <= box[2]) & (box[1] <= y) & (y <= box[3])


def _add(drawing: Drawing, objects: Integers, matrix: Floats, depth: int) -> None:
    drawing.objects += len(objects)
    kinds = results("FPDFPageObj_GetType", objects.tolist())
    handles = objects[kinds != raw.FPDF_PAGEOBJ_TEXT].tolist()
    count = len(handles)
    bounds = outputs("FPDFPageObj_GetBounds", count, handles)
    corners = _moved(bounds[:, [0, 1, 2, 3, 0, 3, 2, 1]].reshape(-1, 2), matrix).reshape(-1, 4, 2)
    boxes = np.hstack([corners.min(axis=1), corners.max(axis=1)]).tolist()
    modes = outputs("FPDFPath_GetDrawMode", count, handles).tolist()
    colours = outputs("FPDFPageObj_GetFillColor", count, handles).tolist()
    looks = zip(boxes, modes, colours, strict=True)
    for handle, kind in zip(objects.tolist(), kinds.tolist(), strict=True):
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            drawing.texts.append(handle)
            continue
        box, (is_filled, is_stroked), colour = next(looks)
        if kind == raw.FPDF_PAGEOBJ_FORM:
            if depth < _MAX_FORM_DEPTH and drawing.objects < _MAX_OBJECTS:
                size = min(results("FPDFFormObj_CountObjects", [handle])[0], _MAX_OBJECTS)
                inner = results("FPDFFormObj_GetObject", repeat(handle), range(size))
                _add(drawing, inner, _matrix(handle) @ matrix, depth + 1)
        elif kind != raw.FPDF_PAGEOBJ_PATH:
            drawing.areas.append((box, _UNKNOWN_COLOUR))
            if kind == raw.FPDF_PAGEOBJ_IMAGE:
                drawing.pictures.append(box)
        elif min(box[2] - box[0], box[3] - box[1]) < _THIN_POINTS:
            if is_stroked or (is_filled and colour[3]):
                drawing.lines.append(box)
        else:
            if is_filled and colour[3]:
                drawing.areas.append((box, colour[:3]))
                if colour[3] == 255 and results("FPDFPath_CountSegments", [handle])[0] <= 5:
                    drawing.patches.append((box, len(drawing.texts)))
            if drawing.segments < _MAX_SEGMENTS:
                _add_edges(drawing, handle, matrix, is_stroked=bool(is_stroked))


def _add_edges(drawing: Drawing, path: int, matrix: Floats, *, is_stroked: bool) -> None:
    """One path may draw a whole grid, by strokes or as many thin rectangles."""
    count = min(int(results("FPDFPath_CountSegments", [path])[0]), _MAX_SEGMENTS)
    if count < (2 if is_stroked else 8):
        return
    drawing.segments += count
    segments = results("FPDFPath_GetPathSegment", repeat(path), range(count)).tolist()
    kinds = results("FPDFPathSegment_GetType", segments)
    points = _moved(outputs("FPDFPathSegment_GetPoint", count, segments), _matrix(path) @ matrix)
    if is_stroked:
        low, high = np.minimum(points[:-1], points[1:]), np.maximum(points[:-1], points[1:])
        is_straight, rise = kinds[1:] == raw.FPDF_SEGMENT_LINETO, (high - low).min(1)
        is_line = is_straight & (rise < _ASKEW_POINTS)
        if (kinds[::2] == raw.FPDF_SEGMENT_MOVETO).all():  # a chart's curve has joined strokes
            is_slash = is_straight & ~is_line & (rise < _MAX_SLASH_POINTS)
            drawing.slashes += np.hstack([low, high])[is_slash].tolist()
    else:
        starts = np.flatnonzero(kinds == raw.FPDF_SEGMENT_MOVETO)
        low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
        is_line = ((high - low).min(1) < _THIN_POINTS) & ((high - low).max(1) > 4 * _THIN_POINTS)
    drawing.lines += np.hstack([low, high])[is_line].tolist()


def _matrix(handle: int) -> Floats:
    rows = outputs("FPDFPageObj_GetMatrix", 1, [handle], fields=6).reshape(3, 2)
    return np.column_stack([rows, [0, 0, 1]])


def _moved(points: Floats, matrix: Floats) -> Floats:
    moved: Floats = points @ matrix[:2, :2] + matrix[2, :2]
    return moved

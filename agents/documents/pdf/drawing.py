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
_UNKNOWN_COLOUR = (-999.0, -999.0, -999.0)

Box = tuple[float, float, float, float]


@dataclass
class Drawing:
    lines: list[Box] = field(default_factory=list)
    """Level or upright, whether stroked or filled as thin rectangles."""
    pictures: list[Box] = field(default_factory=list)
    areas: list[tuple[Box, tuple[float, ...]]] = field(default_factory=list)
    """What may lie behind text, with its colour, in the order drawn."""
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
    is_drawn = kinds != raw.FPDF_PAGEOBJ_TEXT
    handles, count = objects[is_drawn].tolist(), int(is_drawn.sum())
    bounds = outputs("FPDFPageObj_GetBounds", count, handles)
    corners = _moved(bounds[:, [0, 1, 2, 3, 0, 3, 2, 1]].reshape(-1, 2), matrix).reshape(-1, 4, 2)
    boxes = np.hstack([corners.min(axis=1), corners.max(axis=1)]).tolist()
    modes = outputs("FPDFPath_GetDrawMode", count, handles).tolist()
    colours = outputs("FPDFPageObj_GetFillColor", count, handles).tolist()
    done = 0
    for n, handle, box, (is_filled, is_stroked), colour in zip(
        np.flatnonzero(is_drawn).tolist(), handles, boxes, modes, colours, strict=True
    ):
        if (kind := int(kinds[n])) == raw.FPDF_PAGEOBJ_FORM:
            drawing.texts += objects[done:n][~is_drawn[done:n]].tolist()
            done = n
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
            if drawing.segments < _MAX_SEGMENTS:
                _add_edges(drawing, handle, matrix, is_stroked=bool(is_stroked))
    drawing.texts += objects[done:][~is_drawn[done:]].tolist()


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
        is_line = (kinds[1:] == raw.FPDF_SEGMENT_LINETO) & ((high - low).min(1) < _ASKEW_POINTS)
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

"""Calling pdfium for thousands of characters or objects at a time.

A page needs tens of thousands of calls. With plain addresses for handles, and results written
straight into an array, each takes a fraction of the time that the typed bindings do.
"""

import ctypes
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pypdfium2 import raw

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


def address(handle: Any) -> int:
    return ctypes.cast(handle, ctypes.c_void_p).value or 0


@cache
def _bare(name: str) -> Callable[..., Any]:
    typed = getattr(raw, name)
    result, *arguments = (
        ctypes.c_void_p if hasattr(kind, "contents") else kind
        for kind in (typed.restype, *typed.argtypes)
    )
    return ctypes.PYFUNCTYPE(result, *arguments)(address(typed))


def results(name: str, *arguments: Iterable[int]) -> Integers:
    """What the function returns for each set of arguments, and 0 for a null handle."""
    return np.array([each or 0 for each in map(_bare(name), *arguments)], dtype=np.int64)


def outputs(name: str, count: int, *arguments: Iterable[int], fields: int = 1) -> Floats:
    """A row for each call, of what the function writes through its remaining arguments.

    `fields` is the size of a structure of floats that takes their place.
    """
    pointers = getattr(raw, name).argtypes[len(arguments) :]
    kind = np.float32 if fields > 1 else np.dtype(pointers[0]._type_)
    rows = np.zeros((count, len(pointers) * fields), kind)
    start, step = rows.ctypes.data, rows.shape[1] * rows.itemsize
    places = (
        range(start + n * rows.itemsize, start + rows.nbytes, step) for n in range(len(pointers))
    )
    list(map(_bare(name), *arguments, *places))
    return rows.astype(np.float64)

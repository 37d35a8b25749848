"""PDFium's functions, each called for many letters or objects, whose handles are addresses."""

import ctypes
import functools
import itertools
from typing import Any

import numpy as np


def each(name: str, *arguments: Any) -> list[Any]:
    """Call a function with each item of the arguments that are lists or ranges."""
    columns = (one if isinstance(one, list | range) else itertools.repeat(one) for one in arguments)
    return list(map(_function(name)[0], *columns))


def fetch(name: str, dtype: Any, *arguments: Any) -> np.ndarray:
    """Call a function as `each` does, and return what each call wrote to its other arguments."""
    sizes = [ctypes.sizeof(kind._type_) for kind in _function(name)[1][len(arguments) :]]
    rows = np.zeros((len(arguments[-1]), sum(sizes)), np.uint8)
    starts = itertools.accumulate(sizes[:-1], initial=rows.ctypes.data)
    each(name, *arguments, *(range(at, at + rows.size, sum(sizes)) for at in starts))
    return rows.view(dtype)


@functools.cache
def _function(name: str) -> tuple[Any, Any]:
    from pypdfium2 import raw

    types = (typed := getattr(raw, name)).restype, *typed.argtypes
    plain = (ctypes.c_void_p if hasattr(kind, "contents") else kind for kind in types)
    return ctypes.cast(typed, ctypes.PYFUNCTYPE(*plain)), typed.argtypes

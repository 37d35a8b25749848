"""A page's letters and their positions, as arrays, since a loop over them would be too slow."""

import ctypes
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Complex, Float, Int

from qa_jax.documents.formats.marks import in_font
from qa_jax.documents.formats.pdf.calls import each, fetch

_LINE_END_HYPHEN = 2
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])  # Up to one past the last.
_MOST_SKEW = 0.1  # Of a quarter turn, as in the OCR of a crooked scan.
_STRIDE = 8


class Letters(NamedTuple):
    """A page's letters without its spaces, each placed as if its direction were to the right."""

    code: Int[np.ndarray, " letter"]
    is_spaced: Bool[np.ndarray, " letter"]  # Whether a space comes before it.
    order: Int[np.ndarray, " letter"]  # Its index in PDFium's text.
    run: Int[np.ndarray, " letter"]  # The text object that draws it.
    middle: Complex[np.ndarray, " letter"]  # On the page as it is.
    direction: Complex[np.ndarray, " letter"]
    left: Float[np.ndarray, " letter"]
    right: Float[np.ndarray, " letter"]
    baseline: Float[np.ndarray, " letter"]
    size: Float[np.ndarray, " letter"]
    is_bold: Bool[np.ndarray, " letter"]

    def take(self, which: np.ndarray) -> "Letters":
        is_whole = which.dtype == bool and which.all()
        return self if is_whole else Letters(*(field[which] for field in self))


def read_letters(text: Any) -> Letters:
    handle, codes = ctypes.cast(text.raw, ctypes.c_void_p).value, _codes(text)
    is_space = _IS_SPACE.take(codes, mode="clip")
    order = np.flatnonzero(~is_space)
    spaces = np.cumsum(is_space & (codes != ord("\n")) & (codes != ord("\r")))[order]
    # An object's letters are together, so only those near a change have to be looked up.
    samples = np.array(each("FPDFText_GetTextObject", handle, order[::_STRIDE].tolist()), int)
    code, run = codes[order], samples.repeat(_STRIDE)[: len(order)]
    is_unsure = (np.diff(samples, append=0) != 0).repeat(_STRIDE)[: len(order)]
    run[is_unsure] = each("FPDFText_GetTextObject", handle, order[is_unsure].tolist())

    starts, counts = groups(run)
    first, fonts = order[starts].tolist(), each("FPDFTextObj_GetFont", run[starts].tolist())
    across, up, _ = fetch("FPDFText_GetMatrix", np.complex64, handle, first).astype(complex).T
    size = np.maximum(np.abs(each("FPDFText_GetFontSize", handle, first) * up), 1)
    turns = np.angle(across) / (np.pi / 2)
    turns = np.where(abs(turns - turns.round()) < _MOST_SKEW, turns.round(), turns.round(2))
    direction = (1j**turns).round(6)
    baseline = (fetch("FPDFText_GetCharOrigin", complex, handle, first)[:, 0] / direction).imag
    is_bold, name = np.zeros(len(fonts), bool), ctypes.create_string_buffer(128)
    for font in set(fonts):
        each("FPDFFont_GetBaseFontName", [font], name, len(name))
        own = np.equal(fonts, font)
        is_bold[own] = b"bold" in name.value.lower() or b"CMBX" in name.value
        if b"Symbol" in name.value and (private := own.repeat(counts) & (code >> 8 == 0xF0)).any():
            code[private] = [ord(in_font(chr(one), "Symbol")) for one in code[private]]

    x0, y1, x1, y0 = fetch("FPDFText_GetLooseCharBox", np.float32, handle, order.tolist()).T
    middle, facing = (x0 + x1) / 2 + 0.5j * (y0 + y1), direction.repeat(counts)
    left, _, right, _ = turned((x0, y0, x1, y1), facing)
    of_runs = (one.repeat(counts) for one in (baseline, size, is_bold))
    is_spaced = np.diff(spaces, prepend=0) > 0
    return Letters(code, is_spaced, order, run, middle, facing, left, right, *of_runs)


def turned(sides: Any, direction: Any) -> Any:
    """Return the left, bottom, right and top of boxes, as text in that direction meets them."""
    if np.all(direction == 1):
        return sides
    corners = np.array([x + 1j * y for x in sides[::2] for y in sides[1::2]]) / direction
    return corners.real.min(0), corners.imag.min(0), corners.real.max(0), corners.imag.max(0)


def groups(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and the length of each stretch of equal keys."""
    is_edge = np.ones(len(keys) + 1, bool)
    is_edge[1:-1] = keys[1:] != keys[:-1]
    (edges,) = is_edge.nonzero()
    return edges[:-1], edges[1:] - edges[:-1]


def _codes(text: Any) -> Int[np.ndarray, " character"]:
    count, whole = text.count_chars(), text.get_text_range().replace("\ufffe", "-")
    codes = np.frombuffer(whole.encode("utf-32-le"), "<u4").astype(int)
    if len(codes) != count:  # The whole text leaves some characters out, and joins surrogates.
        codes = np.array(each("FPDFText_GetUnicode", text.raw, range(count)), int)
    codes[codes == _LINE_END_HYPHEN] = ord("-")
    return np.where((codes > 8) & (codes < 0x110000), codes, 0xFFFD)

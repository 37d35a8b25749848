"""The letters of a page that a person does not read: hidden ones, struck ones and copies.

Layers, clips and colours can hide a letter in many ways. So wherever one might be hidden, PDFium
draws the page with it and without it, and it is hidden if that makes no difference.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from qa_jax.documents.formats.pdf.calls import each, fetch
from qa_jax.documents.formats.pdf.letters import Letters, groups, turned

Mask = Bool[np.ndarray, " letter"]
Boxes = Float[np.ndarray, "box 4"]  # Left, bottom, right and top.

_TEXT, _PATH, _PICTURE, _FORM, _INVISIBLE = 1, 2, 3, 5, 3  # PDFium's kinds, and a mode of text.
_THICKEST_RULE = 3.5  # In points.
_PALE = 0.35
_PIXELS_TO_A_SIZE, _MOST_PIXELS, _LEAST_CHANGE = 14, 4 * 10**6, 8
_MOST_ROUNDS, _MOST_PAIRS = 4, 2 * 10**6


class Drawing:
    """A page's objects, in the order of drawing. Those that are not text are its shapes."""

    def __init__(self, page: Any) -> None:
        count = each("FPDFPage_CountObjects", [page.raw])[0]
        objects = list(_objects(each("FPDFPage_GetObject", page.raw, range(count))))
        self.order = {handle: at for at, (handle, _, _) in enumerate(objects)}
        self.nested = {handle: matrix for handle, _, matrix in objects if matrix}
        self.shapes = [handle for handle, kind, _ in objects if kind != _TEXT]
        self.kinds = np.array([kind for _, kind, _ in objects if kind != _TEXT])
        self.boxes = fetch("FPDFPageObj_GetBounds", np.float32, self.shapes)
        for at, shape in enumerate(self.shapes):
            if shape in self.nested:
                self.boxes[at] = self.nested[shape].on_rect(*self.boxes[at].tolist())
        area = (self.boxes[:, 2:] - self.boxes[:, :2]).prod(1) / math.prod(page.get_size())
        self.pictured = area * (self.kinds == _PICTURE)  # The share of the page that each fills.


def are_within(letters: Letters, boxes: Any) -> Bool[np.ndarray, "box letter"]:
    x, y = letters.middle.real, letters.middle.imag
    left, bottom, right, top = np.reshape(boxes, (-1, 4)).T[..., None]
    return (left <= x) & (x <= right) & (bottom <= y) & (y <= top)


def are_struck(letters: Letters, shapes: Boxes) -> Mask:
    """Mark the letters that a line runs through. It ends with their text, unlike a table's rule."""
    left, bottom, right, top = turned(shapes.T, letters.direction[0])
    low, high = letters.baseline + 0.12 * letters.size, letters.baseline + 0.55 * letters.size
    level, starts, struck = (bottom + top) / 2, groups(letters.run)[0], np.zeros(len(low), bool)
    crosses = np.sort(low[starts]).searchsorted(level) > np.sort(high[starts]).searchsorted(level)
    for at in np.flatnonzero(crosses & (top - bottom < right - left)):
        is_along = abs(letters.left + letters.right - left[at] - right[at]) < right[at] - left[at]
        if len(under := np.flatnonzero(is_along & (low < level[at]) & (level[at] < high))):
            size, before = letters.size[under].max(), under[0] - 1
            beyond = right[at] - left[at] - np.ptp([letters.left[under], letters.right[under]])
            # An underline crosses a lowered index.
            is_under = letters.size[before] > size and 0 < low[before] - level[at] < size
            struck[under] |= top[at] - bottom[at] < 0.3 * size and beyond < size and not is_under
    return struck


def originals(letters: Letters) -> Int[np.ndarray, " letter"]:
    """Return each letter's run, or the last to draw the same text there, as over a shadow."""
    starts, counts = groups(letters.run)
    x, y, reach = letters.left[starts], letters.baseline[starts], letters.size[starts] / 4
    width = np.maximum.reduceat(letters.right, starts) - np.minimum.reduceat(letters.left, starts)
    alike = np.add.reduceat(letters.code**2 + 2**32, starts)  # A hash of the run's text.
    for place, near in ((y, reach), (x, np.minimum(reach, width / 2))):
        by = np.lexsort((place, alike))
        is_new = (np.diff(alike[by]) != 0) | (np.diff(place[by]) >= near[by[1:]])
        alike[by] = np.concatenate([[0], is_new.cumsum()])
    np.maximum.at(last := np.zeros_like(starts), alike, starts)
    return letters.run[last[alike]].repeat(counts)


def are_hidden(
    text: Any, letters: Letters, original: np.ndarray, drawing: Drawing, annotated: Sequence[Any]
) -> Mask:
    (starts, counts), shapes, boxes = groups(letters.run), drawing.shapes, drawing.boxes
    runs, is_picture = letters.run[starts].tolist(), drawing.kinds == _PICTURE
    order = np.repeat([drawing.order[run] for run in runs], counts)
    shape_order = np.array([drawing.order[shape] for shape in shapes])

    def touch(kind: np.ndarray, is_drawn: Any = np.not_equal) -> Mask:
        if not 0 < (pairs := np.count_nonzero(kind) * len(order)) < _MOST_PAIRS:
            return np.full(len(order), pairs > 0)
        return (are_within(letters, boxes[kind]) & is_drawn(shape_order[kind, None], order)).any(0)

    colours = fetch("FPDFPageObj_GetFillColor", np.uintc, runs + shapes) / 255
    is_pale = (1 - colours[:, :3].mean(1)) * colours[:, 3] < _PALE
    is_solid = (drawing.kinds != _PATH) | (fetch("FPDFPath_GetDrawMode", np.intc, shapes)[:, 0] > 0)
    is_solid |= fetch("FPDFPageObj_GetStrokeWidth", np.float32, shapes)[:, 0] > _THICKEST_RULE
    is_solid &= (boxes[:, 2:] - boxes[:, :2] > _THICKEST_RULE).all(1)
    modes, is_scan = each("FPDFTextObj_GetTextRenderMode", runs), drawing.pictured > 0.5
    is_invisible = (np.equal(modes, _INVISIBLE) | (colours[: len(runs), 3] == 0)).repeat(counts)
    # OCR is text under a scan, or invisible text on a picture or on a page that is all drawn.
    is_ocr = is_invisible & (touch(is_picture) | (is_invisible.all() and bool(shapes)))
    is_ocr |= touch(is_scan, np.greater)
    is_covered = touch(is_solid & ~is_scan, np.greater) | are_within(letters, annotated).any(0)
    is_odd = (is_pale[: len(runs)] | _may_not_show(runs, drawing)).repeat(counts) | is_invisible
    is_odd |= touch(is_solid & ~is_picture & ~is_pale[len(runs) :])
    # A font that the file does not hold may be missing here, and then draws nothing.
    is_blank = (letters.code > 0x36F) & (letters.code >> 12 != 2)  # Neither Latin nor a sign.
    fonts = each("FPDFTextObj_GetFont", letters.run[is_blank].tolist())
    is_blank[is_blank] = np.equal(each("FPDFFont_GetIsEmbedded", fonts), 0)
    is_blank |= is_ocr
    if not (hidden := is_covered | (is_odd & ~is_blank)).any():
        return hidden

    tight = fetch("FPDFText_GetCharBox", float, text.raw, letters.order[hidden].tolist())
    canvas = _Canvas(text.page, tight[:, [0, 2, 1, 3]], np.median(letters.size[hidden]))
    rounds = _rounds(original[hidden], order[hidden], canvas.boxes)
    unlisted = [*drawing.order.keys() - {*runs, *shapes}]  # Copies that PDFium's text leaves out.
    shows = np.zeros(len(rounds), bool)
    for turn in range(rounds.max() + 1):
        going = np.isin(original[starts], original[hidden][rounds == turn])
        shows |= canvas.change([*itertools.compress(runs, going), *unlisted]) & (rounds == turn)
    if is_blank[hidden].any():  # These have no ink, so they are seen if what is behind them is.
        last = shape_order[is_scan if is_scan.any() else is_picture].max(initial=order.min())
        behind = list(itertools.compress(shapes, shape_order <= last))
        shows |= canvas.change(behind, 128) & is_blank[hidden]
    hidden[hidden] = ~shows
    return hidden


def _objects(handles: list[int], outer: Any = None) -> Iterator[tuple[int, int, Any]]:
    """Yield each object, its kind and, inside a form, the matrix that puts it on the page."""
    from pypdfium2 import PdfMatrix

    for handle, kind in zip(handles, each("FPDFPageObj_GetType", handles), strict=True):
        if kind == _FORM:
            matrix = PdfMatrix(*fetch("FPDFPageObj_GetMatrix", np.float32, [handle])[0].tolist())
            (count,) = each("FPDFFormObj_CountObjects", [handle])
            inner = each("FPDFFormObj_GetObject", handle, range(count))
            yield from _objects(inner, matrix.multiply(outer) if outer else matrix)
        else:
            yield handle, kind, outer


def _may_not_show(runs: list[int], drawing: Drawing) -> Bool[np.ndarray, " run"]:
    """Mark the runs that are clipped, in a form or in a layer. PDFium drops an idle clip."""
    is_odd = np.greater(each("FPDFClipPath_CountPaths", each("FPDFPageObj_GetClipPath", runs)), 0)
    for at in itertools.count():
        if not (distinct := list(set(marks := each("FPDFPageObj_GetMark", runs, at)) - {None})):
            break
        for key in (b"Name", b"OCGs"):  # A layer has one, and a set of layers the other.
            kinds = each("FPDFPageObjMark_GetParamValueType", distinct, key)
            if layers := set(itertools.compress(distinct, kinds)):
                is_odd |= [mark in layers for mark in marks]
    return is_odd | (bool(drawing.nested) and [run in drawing.nested for run in runs])


def _rounds(runs: np.ndarray, order: np.ndarray, boxes: Boxes) -> Int[np.ndarray, " letter"]:
    """Return the round in which to take each letter away: after those drawn over it."""
    starts, counts = groups(runs)
    low, high = np.minimum.reduceat(boxes[:, :2], starts), np.maximum.reduceat(boxes[:, 2:], starts)
    rounds, done = np.full(len(starts), -1), dict[int, int]()
    for at in np.argsort(-order[starts]):
        taken = rounds[((low < high[at] - 1) & (low[at] < high - 1)).all(1)].tolist()
        free = min({*range(_MOST_ROUNDS)} - {*taken}, default=0)
        rounds[at] = done.setdefault(runs[starts[at]], free)
    return rounds.repeat(counts)


class _Canvas:
    """The part of a page around some letters, drawn again each time that objects are taken away."""

    def __init__(self, page: Any, boxes: Boxes, size: float) -> None:
        page.set_rotation(0)
        (left, _, _, top), sides = page.get_bbox(), np.array(page.get_size())
        whole = np.ceil(sides * min(_PIXELS_TO_A_SIZE / size, (_MOST_PIXELS / sides.prod()) ** 0.5))
        corners = (boxes[:, [[0, 3], [2, 1]]] - (left, top)) * (1, -1) * whole / sides
        low = corners[:, 0].round().clip(0, whole - 1)
        high = corners[:, 1].round().clip(low + 1, whole)
        self.boxes = np.hstack([low - low.min(0), high - low.min(0)]).astype(int)  # In pixels.
        self._page, self._place = page, [*map(int, -low.min(0)), *map(int, whole)]
        self._pixels = self._draw(255)

    def change(self, going: list[int], paper: int = 255) -> Mask:
        """Take objects away, and mark the letters whose box changes by as much as a stroke."""
        each("FPDFPageObj_SetIsActive", going, False)
        before, after = self._pixels, self._draw(paper)
        self._pixels = after
        differs = np.maximum(before, after) - np.minimum(before, after) > _LEAST_CHANGE
        sums = np.pad(differs.view(np.uint32)[..., 0] > 0, (1, 0)).cumsum(1, "i").cumsum(0, "i")
        x0, y0, x1, y1 = self.boxes.T
        changed = sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]
        return changed >= np.minimum((x1 - x0) * (y1 - y0) / 4, x1 - x0 + y1 - y0)

    def _draw(self, paper: int) -> np.ndarray:
        from pypdfium2 import PdfBitmap, raw

        bitmap = PdfBitmap.new_native(*self.boxes[:, 2:].max(0).tolist(), raw.FPDFBitmap_BGRx)
        bitmap.fill_rect((paper, paper, paper, 255), 0, 0, bitmap.width, bitmap.height)
        raw.FPDF_RenderPageBitmap(bitmap, self._page, *self._place, 0, raw.FPDF_ANNOT)
        return bitmap.to_numpy()

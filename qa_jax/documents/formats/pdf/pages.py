"""Each page's text with its positions, and what is filled into its form, from PDFium."""

import contextlib
import ctypes
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from qa_jax.documents.formats.pdf import unseen
from qa_jax.documents.formats.pdf.bidi import are_right_to_left
from qa_jax.documents.formats.pdf.calls import fetch
from qa_jax.documents.formats.pdf.letters import Letters, groups, read_letters, turned
from qa_jax.documents.formats.pdf.pieces import Piece, join_letters, usual_size

MOST_PAGES = 5000

_PDFIUM = threading.Lock()  # It is not thread-safe, even for different documents.
_MOST_LETTERS_ON_A_SCAN = 100  # Such as a stamp or a page number that was added later.
_NO_TEXT = "there is no text on {}; if that is a scan, run OCR on it first"
_DAMAGED = "{} could not be read, and may be damaged"


class Page(NamedTuple):
    number: int
    pieces: Sequence[Piece] = ()
    bottom: float = 0
    top: float = 0
    fault: str = ""  # A message, with a place for the pages that have it.
    asides: Sequence[str] = ()  # Text that is not part of the body, such as a watermark.


class _Annotation(NamedTuple):
    box: Any
    value: str
    is_field: bool
    deleted: Sequence[Any]  # The boxes of the text that it strikes out or marks for redaction.


def read_pages(content: bytes) -> list[Page]:
    import pypdfium2

    pages = []
    with _PDFIUM, pypdfium2.PdfDocument(content) as document:
        if len(document) > MOST_PAGES:
            raise ValueError(f"it is over the limit of {MOST_PAGES:,} pages")
        document.init_forms()
        for number in range(1, len(document) + 1):
            try:
                with contextlib.closing(document[number - 1]) as page:
                    pages.append(_read_page(page, number, document.formenv))
            except pypdfium2.PdfiumError:
                pages.append(Page(number, fault=_DAMAGED))
    return pages


def _read_page(page: Any, number: int, form: Any) -> Page:
    drawing, notes = unseen.Drawing(page), list(_annotations(page, form))
    with contextlib.closing(page.get_textpage()) as text:
        parts = _by_direction(text, drawing, notes)
    direction = parts[0].direction[0] if parts else 1
    is_mirrored = bool(parts) and are_right_to_left(parts[0].code).mean() > 0.5

    def placed(box: Sequence[float]) -> Sequence[float]:
        left, bottom, right, top = map(float, turned(box, direction))
        return (-right, bottom, -left, top) if is_mirrored else (left, bottom, right, top)

    pieces = [piece for body in parts[:1] for piece in join_letters(body, number, is_mirrored)]
    pieces += list(_filled_in([(n.value, placed(n.box)) for n in notes], number, pieces))
    asides = ["\n".join(piece.text for piece in join_letters(one, number)) for one in parts[1:]]
    count = sum(map(len, [*(piece.text for piece in pieces), *asides]))
    is_scan = not count or (count < _MOST_LETTERS_ON_A_SCAN and drawing.pictured.sum() > 0.5)
    _, bottom, _, top = placed(page.get_bbox())
    return Page(number, pieces, bottom, top, _NO_TEXT if is_scan else "", asides)


def _by_direction(text: Any, drawing: unseen.Drawing, notes: list[_Annotation]) -> list[Letters]:
    """Return the letters that are seen: the body's, and then those that run any other way."""
    letters, parts = read_letters(text), []
    if not (is_on_the_page := unseen.are_within(letters, text.page.get_bbox())[0]).any():
        return []
    # A word that the edge cuts is kept whole, since half of a number is a wrong one.
    words = np.cumsum(letters.is_spaced | (np.diff(letters.baseline, prepend=0) != 0))
    letters = letters.take(np.bincount(words, is_on_the_page)[words] > 0)
    # A hidden letter keeps its place, so that its line stays whole. A struck one leaves no space.
    original, marks = unseen.originals(letters), [note.box for note in notes if not note.is_field]
    letters.code[unseen.are_hidden(text, letters, original, drawing, marks)] = ord(" ")
    deleted = [box for note in notes for box in note.deleted]
    letters.code[unseen.are_within(letters, deleted).any(0)] = 0
    for direction in dict.fromkeys(letters.direction[groups(letters.direction)[0]].tolist()):
        if (which := (letters.direction == direction) & (letters.run == original)).any():
            parts.append(part := letters.take(which))
            part.code[unseen.are_struck(part, drawing.boxes)] = 0
    return sorted(parts, key=lambda part: (part.direction[0] ** 4 != 1, -(part.code > 32).sum()))


def _annotations(page: Any, form: Any) -> Iterator[_Annotation]:
    from pypdfium2 import raw

    invisible = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
    passive = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_TEXT)
    for at in range(raw.FPDFPage_GetAnnotCount(page)):
        kind = raw.FPDFAnnot_GetSubtype(note := raw.FPDFPage_GetAnnot(page.raw, at))
        if kind not in passive and not raw.FPDFAnnot_GetFlags(note) & invisible:
            box = np.sort(fetch("FPDFAnnot_GetRect", np.float32, [note]).reshape(2, 2), 0).ravel()
            lines = range(raw.FPDFAnnot_CountAttachmentPoints(note))
            quads = fetch("FPDFAnnot_GetAttachmentPoints", np.float32, note, lines)
            deleted = [(*q.min(0), *q.max(0)) for q in quads.reshape(-1, 4, 2)] or [tuple(box)]
            deleted *= kind in (raw.FPDF_ANNOT_STRIKEOUT, raw.FPDF_ANNOT_REDACT)
            left, bottom, right, top = page.get_bbox()
            if box[0] < right and left < box[2] and box[1] < top and bottom < box[3]:
                is_field = kind == raw.FPDF_ANNOT_WIDGET
                yield _Annotation(box, _value_of(note, kind, form), is_field, deleted)
        raw.FPDFPage_CloseAnnot(note)


def _filled_in(
    values: Iterable[tuple[str, Sequence[float]]], number: int, printed: Sequence[Piece]
) -> Iterator[Piece]:
    """Yield a form's values, and text typed onto the page, as if printed beside their labels."""
    size = usual_size(printed) or 10
    for text, (left, bottom, right, top) in values:
        if value := " ".join(text.split()):
            beside = (piece for piece in printed if bottom - size / 2 < piece.baseline < top)
            label = min(beside, key=lambda piece: abs(piece.right - left), default=None)
            baseline, order = (label.baseline, label.order + 0.5) if label else (top - size, 0)
            right = min(right, left + size * len(value) / 2)
            yield Piece(value, left, right, baseline, size, False, number, order)


def _value_of(annotation: Any, kind: int, form: Any) -> str:
    from pypdfium2 import raw

    if kind == raw.FPDF_ANNOT_FREETEXT:
        return _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if kind != raw.FPDF_ANNOT_WIDGET or not form:
        return ""
    field = raw.FPDFAnnot_GetFormFieldType(form, annotation)
    if field in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        return "☒" if raw.FPDFAnnot_IsChecked(form, annotation) else "☐"
    if raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
        return ""
    labels = (
        _string(raw.FPDFAnnot_GetOptionLabel, form, annotation, at)
        for at in range(raw.FPDFAnnot_GetOptionCount(form, annotation))
        if raw.FPDFAnnot_IsOptionSelected(form, annotation, at)
    )
    return ", ".join(labels) or _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)


def _string(getter: Callable[..., int], *arguments: Any) -> str:
    buffer = (ctypes.c_ushort * (getter(*arguments, None, 0) // 2))()
    getter(*arguments, buffer, ctypes.sizeof(buffer))
    return bytes(buffer).decode("utf-16-le", "replace").rstrip("\0")

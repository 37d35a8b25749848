"""Each page's text with its positions, and what is filled into its form, from PDFium."""

import contextlib
import ctypes
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from qa_jax.documents.formats.pdf.pieces import Piece, join_letters, usual_size

MOST_PAGES = 5000

_PDFIUM = threading.Lock()  # It is not thread-safe, even for different documents.
_LINE_END_HYPHEN = 2
_MOST_LETTERS_ON_A_SCAN = 100  # Such as a stamp or a page number that was added later.
_NO_TEXT = "there is no text on {}; if that is a scan, run OCR on it first"
_DAMAGED = "{} could not be read, and may be damaged"


class Page(NamedTuple):
    number: int
    pieces: Sequence[Piece] = ()
    bottom: float = 0
    top: float = 0
    fault: str = ""  # A message, with a place for the pages that have it.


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
    with contextlib.closing(page.get_textpage()) as text:
        by_direction: dict[complex, list[Piece]] = {}
        for direction, letter in _letters(text.raw, number):
            by_direction.setdefault(direction, []).append(letter)
    main = max(by_direction, key=lambda direction: len(by_direction[direction]), default=1 + 0j)
    pieces = list(join_letters(by_direction.pop(main, [])))
    pieces += list(_filled_in(page, number, form, main, pieces))
    x0, y0, x1, y1 = page.get_bbox()
    _, _, bottom, top = _turned(x0, y0, x1, y1, main)
    # Text that runs another way, as up a margin, is read after the rest.
    sideways = [piece for letters in by_direction.values() for piece in join_letters(letters)]
    for at, piece in enumerate(sideways):
        pieces.append(piece._replace(baseline=bottom - 3 * piece.size * (at + 1)))
    letters = sum(len(piece.text) for piece in pieces)
    is_scan = not letters or (letters < _MOST_LETTERS_ON_A_SCAN and _is_a_picture(page))
    return Page(number, pieces, bottom, top, _NO_TEXT if is_scan else "")


def _letters(text: Any, page: int) -> Iterator[tuple[complex, Piece]]:
    """Each with the direction that it is written in, and placed as if that were to the right."""
    from pypdfium2 import raw

    box, x, y = raw.FS_RECTF(), ctypes.c_double(), ctypes.c_double()
    space, drawn, high_half = "", None, ""
    for at in range(raw.FPDFText_CountChars(text)):
        code = raw.FPDFText_GetUnicode(text, at)
        letter = "-" if code == _LINE_END_HYPHEN else chr(code) if 8 < code < 0x110000 else "\ufffd"
        if letter.isspace():
            space = space if letter in "\r\n" else " "
            continue
        if "\ud800" <= letter < "\udc00":
            high_half = letter
            continue
        if high_half:
            letter = (
                (high_half + letter).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            )
        if (run := bytes(raw.FPDFText_GetTextObject(text, at))) != drawn:
            drawn, (direction, size, is_bold) = run, _type_of(text, at)
        raw.FPDFText_GetLooseCharBox(text, at, box)
        raw.FPDFText_GetCharOrigin(text, at, x, y)
        left, right, _, _ = _turned(box.left, box.bottom, box.right, box.top, direction)
        baseline = (complex(x.value, y.value) / direction).imag
        yield direction, Piece(space + letter, left, right, baseline, size, is_bold, page, at)
        space = high_half = ""


def _type_of(text: Any, at: int) -> tuple[complex, float, bool]:
    """Its direction, to the nearest quarter turn, its size, and whether it is bold."""
    from pypdfium2 import raw

    matrix, font = raw.FS_MATRIX(), ctypes.create_string_buffer(128)
    raw.FPDFText_GetMatrix(text, at, matrix)
    raw.FPDFText_GetFontInfo(text, at, font, len(font), None)
    size = abs(raw.FPDFText_GetFontSize(text, at)) * math.hypot(matrix.c, matrix.d)
    direction = 1j ** round(math.atan2(matrix.b, matrix.a) / (math.pi / 2))
    return direction, max(size, 1.0), b"bold" in font.value.lower() or b"CMBX" in font.value


def _turned(x0: float, y0: float, x1: float, y1: float, direction: complex) -> Sequence[float]:
    """A box's left, right, bottom and top."""
    if direction == 1:
        return x0, x1, y0, y1
    one, other = complex(x0, y0) / direction, complex(x1, y1) / direction
    return *sorted([one.real, other.real]), *sorted([one.imag, other.imag])


def _filled_in(
    page: Any, number: int, form: Any, direction: complex, printed: Sequence[Piece]
) -> Iterator[Piece]:
    """A form's values, and text that was typed onto the page, as if printed beside their labels."""
    from pypdfium2 import raw

    size, box = usual_size(printed) or 10, raw.FS_RECTF()
    for at in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, at)
        value = " ".join(_value_of(annotation, form).split())
        raw.FPDFAnnot_GetRect(annotation, box)
        raw.FPDFPage_CloseAnnot(annotation)
        if value:
            left, right, bottom, top = _turned(box.left, box.bottom, box.right, box.top, direction)
            beside = (piece for piece in printed if bottom - size / 2 < piece.baseline < top)
            label = min(beside, key=lambda piece: abs(piece.right - left), default=None)
            baseline, order = (label.baseline, label.order + 0.5) if label else (top - size, 0)
            right = min(right, left + size * len(value) / 2)
            yield Piece(value, left, right, baseline, size, False, number, order)


def _value_of(annotation: Any, form: Any) -> str:
    from pypdfium2 import raw

    kind = raw.FPDFAnnot_GetSubtype(annotation)
    if raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
        return ""
    if kind == raw.FPDF_ANNOT_FREETEXT:
        return _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if kind != raw.FPDF_ANNOT_WIDGET or not form:
        return ""
    field = raw.FPDFAnnot_GetFormFieldType(form, annotation)
    if field in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        return "☒" if raw.FPDFAnnot_IsChecked(form, annotation) else "☐"
    if raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
        return ""
    return _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)


def _string(getter: Callable[..., int], *arguments: Any) -> str:
    buffer = (ctypes.c_ushort * (getter(*arguments, None, 0) // 2))()
    getter(*arguments, buffer, ctypes.sizeof(buffer))
    return bytes(buffer).decode("utf-16-le", "replace").rstrip("\0")


def _is_a_picture(page: Any) -> bool:
    from pypdfium2 import raw

    boxes = (image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return covered > math.prod(page.get_size()) / 2

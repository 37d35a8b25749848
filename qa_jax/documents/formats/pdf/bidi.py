"""Scripts that run from the right, put in the order of reading by where their letters stand.

A page that is mostly in one is mirrored, so that its lines, columns and cells start on the left.
"""

import re

import numpy as np
from jaxtyping import Bool, Int

from qa_jax.documents.formats.pdf.letters import Letters

_FROM_THE_RIGHT = "\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_EDGES = [ord(edge) + at % 2 for at, edge in enumerate(_FROM_THE_RIGHT.replace("-", ""))]
_RIGHT, _LEFT = f"[{_FROM_THE_RIGHT}]", rf"[^\W\d_{_FROM_THE_RIGHT}]"
_RIGHT_PHRASE = re.compile(f"{_RIGHT}(?:(?:(?!{_LEFT}).)*{_RIGHT})?")
_LEFT_PHRASE = re.compile(
    rf"\d*{_LEFT}(?:[^{_FROM_THE_RIGHT}]*(?:{_LEFT}|\d))?|[$€£₪]?\d+(?:[-+.,:/\u066b\u066c]\d+)*%?"
)


def are_right_to_left(codes: Int[np.ndarray, " letter"]) -> Bool[np.ndarray, " letter"]:
    return np.searchsorted(_EDGES, codes, "right") % 2 == 1


def as_placed(letters: Letters, lines: Int[np.ndarray, " letter"], is_mirrored: bool) -> Letters:
    """Sort each line across the page. The letters of a ligature share a place."""
    if is_mirrored:
        letters = letters._replace(left=-letters.right, right=-letters.left)
    order = np.where(are_right_to_left(letters.code) == is_mirrored, 1, -1) * letters.order
    by = np.lexsort((order, letters.left + letters.right, lines))
    before = np.roll(by, 1)
    is_spaced = (abs(by - before) == 1) & letters.is_spaced[np.maximum(by, before)]
    return letters.take(by)._replace(is_spaced=is_spaced)


def as_read(placed: str, is_mirrored: bool) -> str:
    """Return a piece of `as_placed` in the order that it was typed in."""
    text = placed[::-1] if is_mirrored else placed
    rights, lefts = (len(re.findall(script, text)) for script in (_RIGHT, _LEFT))
    if rights > lefts or (rights and is_mirrored):
        return _from_the_right(text)
    return _RIGHT_PHRASE.sub(lambda phrase: _from_the_right(phrase[0]), text)


def _from_the_right(text: str) -> str:
    text = _LEFT_PHRASE.sub(lambda phrase: phrase[0][::-1], text)[::-1]
    # PDFium turns brackets round, even where the file has done so.
    are_turned = text.find(")") < text.find("(")
    return re.sub(r"(?<!\S)\) ?([^()]*?) ?\(", r"(\1)", text) if are_turned else text

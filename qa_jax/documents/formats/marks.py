"""The plain text for what a page shows by position, by font or by counting."""

import re
import string

# As in "Page 2", "Page 2 of 9" and "2 of 9".
PAGE_NUMBER = re.compile(r"(?i)\bpage\s*\d+(?:\s*(?:of|/)\s*\d+)?\b|^\d+\s+of\s+\d+$")

_RAISED = str.maketrans("0123456789+-\u2212\u2013()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁽⁾")
_RAISED_LETTERS = str.maketrans("abcdefghijkmnx", "ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏᵐⁿˣ")
_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
# What the Symbol font draws for each code from 33 to 126, and from 160.
_SYMBOL = (
    "!∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼"  # noqa: RUF001
    "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑"  # noqa: RUF001
)
_FONTS = {
    "symbol": dict(zip([32, *range(33, 127), *range(160, 230)], f" {_SYMBOL}", strict=True)),
    "wingdings": dict(zip(map(ord, "olnq§¨ßàèûüýþ"), "☐•■☐▪☐←→→✗✓☒☒", strict=True)),
}
_NUMERALS = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_NUMERALS |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


def raised(text: str) -> str:
    """Raise a power or a footnote's mark, which must not become a digit of the number before."""
    return text.translate(_RAISED_LETTERS if text.isalpha() and len(text) == 1 else _RAISED)


def lowered(text: str) -> str:
    return text.translate(_LOWERED)


def in_font(text: str, font: str) -> str:
    """Return what a font of symbols draws for `text`. Office adds 0xF000 to its codes."""
    table = _FONTS.get(font.lower(), {})
    return text.translate(table | {code + 0xF000: letter for code, letter in table.items()})


def list_marker(number: int, style: str) -> str:
    """Return an item's marker in a list whose first is `style`: 1, a, A, i or I."""
    label = str(number)
    if style in ("a", "A") and 1 <= number <= 26:
        label = string.ascii_lowercase[number - 1]
    elif style in ("i", "I") and 1 <= number < 4000:
        label = ""
        for numeral, value in _NUMERALS.items():
            count, number = divmod(number, value)
            label += numeral * count
    return f"{label.upper() if style.isupper() else label}."

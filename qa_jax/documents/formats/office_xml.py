"""What anydoc passes over in Office's XML: raised and hidden text, and headers and footers."""

import io
import re
from collections.abc import Callable
from typing import Any
from zipfile import ZipFile

from qa_jax.documents.formats.marks import PAGE_NUMBER, lowered, raised

MOST_XML_BYTES = 50 * 10**6

_NAMESPACES = {
    "w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "a": "http://schemas.openxmlformats.org/drawingml/2006/main",
    "x": "http://schemas.openxmlformats.org/spreadsheetml/2006/main",
}
_IS_ON = "not(@w:val = '0' or @w:val = 'false' or @w:val = 'off')"
# A property of a run of text in Word, the same on slides and in sheets, and what it does.
_EFFECTS: list[tuple[str, str, Callable[[str], str]]] = [
    (
        "w:vertAlign[@w:val = 'superscript']",
        "//a:r[a:rPr/@baseline > 0]/a:t | //x:r[x:rPr/x:vertAlign/@val = 'superscript']/x:t",
        raised,
    ),
    (
        "w:vertAlign[@w:val = 'subscript']",
        "//a:r[a:rPr/@baseline < 0]/a:t | //x:r[x:rPr/x:vertAlign/@val = 'subscript']/x:t",
        lowered,
    ),
    (f"w:vanish[{_IS_ON}]", "/..", lambda _: ""),
]
_MAY_HAVE_EFFECTS = re.compile(rb"vertAlign|baseline=|vanish|[pr]Style")
_SHOWN_PIECES = f".//w:r[not(w:rPr/w:vanish[{_IS_ON}])]/*[self::w:t or self::w:tab]"
_STYLES = "word/styles.xml"
_MARGIN = re.compile(r"word/(header|footer)\d*\.xml")
_PICTURE = re.compile(r"(^|/)(media|Pictures|embeddings|fonts)/")


def as_shown(package: ZipFile) -> bytes:
    """The same file without its pictures, and with each run's text as it appears."""
    members = [member for member in package.infolist() if not _PICTURE.search(member.filename)]
    if sum(member.file_size for member in members) > MOST_XML_BYTES:
        raise ValueError(f"its text unpacks to over the limit of {MOST_XML_BYTES // 10**6} MB")
    styles = _parsed(package.read(_STYLES) if _STYLES in package.namelist() else b"<none/>")
    with ZipFile(shown := io.BytesIO(), "w") as copy:
        for member in members:
            content = package.read(member)
            if member.filename.endswith(".xml") and _MAY_HAVE_EFFECTS.search(content):
                content = _with_effects(content, styles)
            copy.writestr(member.filename, content)
    return shown.getvalue()


def margin_texts(package: ZipFile) -> list[str]:
    """Each line of a Word file's headers and footers once, without page numbers."""
    parts = (_parsed(package.read(name)) for name in package.namelist() if _MARGIN.fullmatch(name))
    lines = (
        "".join(piece.text or " " for piece in _find(line, _SHOWN_PIECES))
        for part in parts
        for line in _find(part, "//w:p[not(.//w:p)]")
    )
    kept = (" ".join(PAGE_NUMBER.sub("", line).split()) for line in lines)
    return [line for line in dict.fromkeys(kept) if re.sub(r"(?i)\bpage\b|\bof\b|[\W\d]", "", line)]


def _with_effects(content: bytes, styles: Any) -> bytes:
    from lxml import etree

    part = _parsed(content)
    for in_word, elsewhere, effect in _EFFECTS:
        named = f" {' '.join(_find(styles, f'w:style[w:rPr/{in_word}]/@w:styleId'))} "
        is_styled = (
            "(w:rPr/w:rStyle | ../w:pPr/w:pStyle)[contains($named, concat(' ', @w:val, ' '))]"
        )
        texts = _find(part, f"//w:r[w:rPr/{in_word} or {is_styled}]/w:t", named=named)
        for text in texts + _find(part, elsewhere):
            text.text = effect(text.text or "")
    return etree.tostring(part, encoding="utf-8")


def _parsed(content: bytes) -> Any:
    from lxml import etree

    return etree.fromstring(content, etree.XMLParser(resolve_entities=False))


def _find(node: Any, path: str, **values: str) -> list[Any]:
    return node.xpath(path, namespaces=_NAMESPACES, **values)

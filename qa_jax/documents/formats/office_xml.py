"""The parts of Office's XML that anydoc passes over: symbols, raised or hidden text, filters."""

import functools
import io
import re
from collections.abc import Callable, Sequence
from typing import Any
from zipfile import ZipFile

from qa_jax.documents.formats.marks import PAGE_NUMBER, in_font, lowered, raised

MOST_XML_BYTES = 50 * 10**6

_NAMESPACES = {
    "w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "a": "http://schemas.openxmlformats.org/drawingml/2006/main",
    "p": "http://schemas.openxmlformats.org/presentationml/2006/main",
    "x": "http://schemas.openxmlformats.org/spreadsheetml/2006/main",
    **{n: f"urn:oasis:names:tc:opendocument:xmlns:{n}:1.0" for n in ("office", "style", "table")},
}
_IS_ON = "not(@*[. = '0' or . = 'false' or . = 'off'])"
_IS_HIDDEN = "@hidden = 1 or @hidden = 'true'"
# A property of a run of text in Word and the value that counts; the same elsewhere; what it does.
_EFFECTS: list[tuple[str, str, str, Callable[[str], str]]] = [
    (
        "w:rFonts[@w:ascii]",
        "@w:ascii = 'Symbol'",
        "//a:r[a:rPr/a:latin/@typeface = 'Symbol']/a:t | //x:r[x:rPr/x:rFont/@val = 'Symbol']/x:t",
        lambda text: in_font(text, "Symbol"),
    ),
    (
        "w:vertAlign",
        "@w:val = 'superscript'",
        "//a:r[a:rPr/@baseline > 0]/a:t | //x:r[x:rPr/x:vertAlign/@val = 'superscript']/x:t",
        raised,
    ),
    (
        "w:vertAlign",
        "@w:val = 'subscript'",
        "//a:r[a:rPr/@baseline < 0]/a:t | //x:r[x:rPr/x:vertAlign/@val = 'subscript']/x:t",
        lowered,
    ),
    ("w:vanish", _IS_ON, f"//x:r[x:rPr/x:strike[{_IS_ON}]]/x:t", lambda _: ""),
]
_UNSEEN = f"""//w:drawing[*/*[{_IS_HIDDEN}]] | //p:spTree//*[*/p:cNvPr[{_IS_HIDDEN}]]
    | //table:table[@table:style-name = /*/*/style:style[*/@table:display = 'false']/@style:name]
    | //table:table-row[@table:visibility = 'collapse']"""
# A shape that is turned may reach the slide, and one that is animated may move onto it.
_BESIDE_A_SLIDE = """/p:sld/*/p:spTree/*[(*/a:xfrm | p:xfrm)[not(@rot != 0)][
    a:off/@x >= {cx} or a:off/@x + a:ext/@cx < 0 or a:off/@y >= {cy} or a:off/@y + a:ext/@cy < 0
    ]][not(*/p:cNvPr/@id = /*/p:timing//p:spTgt/@spid)]"""
_BACKDROP = "//w:background | //w:pict | //w:drawing/*[local-name() = 'anchor']"
_SHADING = """(w:rPr | w:pPr)[
    w:highlight or w:shd[@w:val != 'clear' or @w:fill[. != 'auto' and . != 'FFFFFF']]]"""
_UNCALCULATED = "//table:table-cell[@table:formula][not(* or @office:value-type)]"
_UNTITLED = "/p:sld//p:spTree[not(.//p:sp[*/*/p:ph[@type = 'title' or @type = 'ctrTitle']]//a:t)]"
_SHOWN_PIECES = ".//w:r/w:t[text()] | .//w:r/w:tab"
_NO_TITLE = """<sp xmlns="{p}" xmlns:a="{a}"><nvSpPr><nvPr><ph type="title"/></nvPr></nvSpPr>
    <txBody><a:p><a:r><a:t>\u2060</a:t></a:r></a:p></txBody></sp>"""
_TEXT = re.compile(
    r"word/(document|footnotes|endnotes|header|footer)\d*\.xml|content\.xml|xl/(sharedStrings"
    r"|worksheets/[^/]+)\.xml|ppt/(slides|notesSlides|diagrams)/[^/]+\.xml"
)
_MARGIN = re.compile(r"word/(header|footer)\d*\.xml")
_PICTURE = re.compile(r"(^|/)(media|Pictures|embeddings|fonts)/")


class Shown:
    """A copy of an Office file without its pictures, and with its text as it appears."""

    def __init__(self, package: ZipFile) -> None:
        from lxml import etree

        members = [one for one in package.infolist() if not _PICTURE.search(one.filename)]
        if sum(member.file_size for member in members) > MOST_XML_BYTES:
            raise ValueError(f"its text unpacks to over the limit of {MOST_XML_BYTES // 10**6} MB")
        self._files = {member.filename: package.read(member) for member in members}
        self._part = functools.cache(lambda name: _parsed(self._files.get(name) or b"<none/>"))
        self.parts = {name: self._part(name) for name in filter(_TEXT.fullmatch, self._files)}
        self.bold, self.uncalculated = set[str](), 0  # Of a workbook's cells.
        styles = self._part("word/styles.xml")
        # White text is meant to be read if a page's colour or a floating picture may be behind it.
        is_plain = not any(_find(self.parts[n], _BACKDROP) for n in self.parts if "word/" in n)
        for name, part in self.parts.items():
            for size in _find(self._part("ppt/presentation.xml"), "p:sldSz"):
                beside = _BESIDE_A_SLIDE.format(cx=int(size.get("cx")), cy=int(size.get("cy")))
                for shape in _find(part, beside):
                    shape.getparent().remove(shape)
            if is_plain and name.startswith("word/"):
                _blank_white_text(part, styles)
            if not name.startswith("xl/") or part.find(".//{*}r") is not None:  # To save time.
                _show_text(part, styles)
                self.uncalculated += len(_find(part, _UNCALCULATED))
            if part.get("show") in ("0", "false"):  # A hidden slide, which links to its notes.
                part.clear()
                self._files.pop(_links_of(name), None)
            elif name.startswith("xl/worksheets/"):
                self._show_sheet(name, part)
        with ZipFile(shown := io.BytesIO(), "w") as copy:
            for name, content in self._files.items():
                if name in self.parts:
                    content = etree.tostring(self.parts[name], encoding="utf-8")
                copy.writestr(name, content)
        self.content = shown.getvalue()

    def _show_sheet(self, name: str, sheet: Any) -> None:
        # A filter is only the last search that someone made, so the rows that it hides are data.
        links = _find(self._part(_links_of(name)), "*/@Target[contains(., 'tables/')]")
        for table in (sheet, *(self._part(f"xl/tables/{link.split('/')[-1]}") for link in links)):
            for area in _find(table, "x:autoFilter[x:filterColumn]/@ref"):
                ends = re.findall(r"\d+", area) or [0, 2**20]
                for row in _find(sheet, f"*/x:row[@hidden][@r > {ends[0]}][@r <= {ends[-1]}]"):
                    del row.attrib["hidden"]
        # Some programs store 0 for every formula, and ask Excel to calculate them on opening.
        is_due = _find(self._part("xl/workbook.xml"), "x:calcPr/@fullCalcOnLoad = 1")
        are_zeros = is_due and not _find(sheet, "*/*/x:c[x:f]/x:v != '0'")
        is_empty = "true()" if are_zeros else "not(x:v/text() or x:is or @t = 'str')"
        for cell in _find(sheet, f"*/*/x:c[x:f][{is_empty}]"):
            self.uncalculated += 1
            del cell[:]
        styles, shared = self._part("xl/styles.xml"), list(self._part("xl/sharedStrings.xml"))

        def cells_in(font: str) -> list[Any]:
            fonts = {str(n) for n, one in enumerate(_find(styles, "x:fonts/*")) if _find(one, font)}
            formats = enumerate(_find(styles, "x:cellXfs/*"))
            named = [str(n) for n, one in formats if one.get("fontId") in fonts]
            return named and _find(sheet, f"*/*/x:c[{_is_named('@s')}][x:v/text() or x:is]", named)

        for cell in cells_in(f"x:b[{_IS_ON}]"):
            holder = shared[int(_find(cell, "string(x:v)"))] if cell.get("t") == "s" else cell
            self.bold.add(" ".join("".join(_find(holder, "(x:v | .//x:t)/text()")).split()))
        for cell in cells_in(f"x:strike[{_IS_ON}]"):
            del cell[:]


def margin_texts(shown: Shown) -> list[str]:
    """Return each line of a Word file's headers and footers once, without page numbers."""
    parts = (part for name, part in shown.parts.items() if _MARGIN.fullmatch(name))
    lines = (
        "".join(piece.text or " " for piece in _find(line, _SHOWN_PIECES))
        for part in parts
        for line in _find(part, "//w:p[not(.//w:p)]")
    )
    kept = (" ".join(PAGE_NUMBER.sub("", line).split()) for line in lines)
    return [line for line in dict.fromkeys(kept) if re.sub(r"(?i)\bpage\b|\bof\b|[\W\d]", "", line)]


def _show_text(part: Any, styles: Any) -> None:
    for node in _find(part, _UNSEEN):
        node.getparent().remove(node)
    for mark in _find(part, "//w:sym | //w:noBreakHyphen"):
        code, font = (_find(mark, f"string(@w:{name})") for name in ("char", "font"))
        mark.tag = f"{{{_NAMESPACES['w']}}}t"
        mark.text = in_font(chr(int(code, 16)), font) if code else "-"
    for text in _find(part, "//a:r[a:rPr/a:sym]/a:t[text()]"):  # That font is for symbols alone.
        font = _find(text, "string(../a:rPr/a:sym/@typeface)")
        text.text = "".join(in_font(c, font) if c >= "\uf000" else c for c in text.text)
    # An empty title, which is a word joiner, ends the last slide's.
    for shapes in _find(part, _UNTITLED):
        shapes.insert(2, _parsed(_NO_TITLE.format(**_NAMESPACES).encode()))
    for setting, counts, elsewhere, effect in _EFFECTS:
        # A run or a style has what it sets itself, or else what its style or its parent has.
        own = f"w:rPr/{setting}"
        has_it = f"{own}[{counts}] or not({own}) and ({{}})[{_is_named('@w:val')}]"
        named = _styles_with(styles, has_it.format("w:basedOn"))
        runs = f"//w:r[{has_it.format('w:rPr/w:rStyle | ancestor::w:p[1]/w:pPr/w:pStyle')}]/w:t"
        for text in _find(part, runs, named) + _find(part, elsewhere):
            text.text = effect(text.text or "")
    for table in _find(part, "//table:table[.//table:table-column/@table:visibility = 'collapse']"):
        is_shown = []
        for column, count in _repeated(table, ".//table:table-column"):
            is_shown += [not _find(column, "@table:visibility = 'collapse'")] * count
        for row in _find(table, ".//table:table-row"):
            start = 0
            for cell, count in _repeated(row, "*"):
                if not any(is_shown[start : (start := start + count)] or [True]):
                    cell.clear()
                    cell.set(f"{{{_NAMESPACES['table']}}}number-columns-repeated", str(count))


def _blank_white_text(part: Any, styles: Any) -> None:
    """Blank Word's white text where nothing is shaded. A table's style may shade any cell."""
    shaded = _styles_with(styles, f"{_SHADING} or w:basedOn[{_is_named('@w:val')}]")
    is_shaded = f"{_SHADING} or (w:rPr/w:rStyle | w:pPr/w:pStyle)[{_is_named('@w:val')}]"
    white = "//w:r[w:rPr/w:color[@w:val = 'FFFFFF' or @w:val = 'ffffff']][not(ancestor::w:tc)]"
    for text in _find(part, f"{white}[not((. | ancestor::w:p)[{is_shaded}])]/w:t", shaded):
        text.text = " "


def _styles_with(styles: Any, test: str) -> list[str]:
    """Return the Word styles that pass a test, which may ask whether a style's parent did."""
    named: list[str] = []
    while len(more := _find(styles, f"w:style[{test}]/@w:styleId", named)) > len(named):
        named = more
    return named


def _repeated(node: Any, path: str) -> list[tuple[Any, int]]:
    """Return OpenDocument's columns or cells, each with how many columns it stands for."""
    count = "string(@table:number-columns-repeated)"
    return [(one, min(int(_find(one, count) or 1), 2**14)) for one in _find(node, path)]


def _links_of(name: str) -> str:
    return re.sub(r"[^/]*$", r"_rels/\g<0>.rels", name, count=1)


def _is_named(attribute: str) -> str:
    return f"contains($named, concat('|', {attribute}, '|'))"


def _parsed(content: bytes) -> Any:
    from lxml import etree

    return etree.fromstring(content, etree.XMLParser(resolve_entities=False))


def _find(node: Any, path: str, named: Sequence[str] = ()) -> Any:
    return node.xpath(path, namespaces=_NAMESPACES, named=f"|{'|'.join(named)}|" * bool(named))

"""A web page's style sheets, and the nodes that they style."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

_SPECIFICITY = (r"#", r"[.\[]|:(?!not|where|is)", r"(?:^|[\s>+~])[a-zA-Z]")
_STATE = re.compile(r":(checked|target|hover|focus(-within)?)\b")
_ALWAYS = re.compile(r"(?i)@layer.*|@media\s*((only )?(screen|all)(\s*,.*)?)?")
_PRINT = re.compile(r"(?i)@media\s*(only )?print\b[^,]*$")
_IMPORT = re.compile(r"""@import\s*(?:url\(\s*)?["']?([^"');]*)["']?\s*\)?([^;]*);""")
_COMMA = re.compile(r",(?![^()]*\))")


def style_sheet(page: "LexborHTMLParser", file: Path | None, folder: Path | None) -> str:
    """Return a page's sheets as one. Of the files that `file` links to, only those in `folder`."""
    seen = set[Path]()

    def linked(address: str, base: Path | None) -> str:
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            if base and folder and not any((link := urlsplit(address))[:2]):
                start = folder if link.path.startswith("/") else base.parent
                path = (start / unquote(link.path).lstrip("/")).resolve()
                is_ours = path.is_relative_to(folder.resolve()) and path not in seen
                if is_ours and path.suffix.lower() == ".css" and path.is_file():
                    seen.add(path)
                    return whole(path.read_text("utf-8-sig", "replace"), path)
        return ""

    def whole(text: str, base: Path | None) -> str:
        text = re.sub(r"(?s)/\*.*?(?:\*/|$)", "", text)
        return _IMPORT.sub(lambda one: f"@media {one[2]}{{{linked(one[1], base)}}}", text)

    sheets = []
    for node in page.css("style, link[rel='stylesheet' i]:not([disabled])"):
        text = whole(node.text(), file) or linked(node.attrs.get("href") or "", file)
        sheets.append(f"@media {node.attrs.get('media') or ''}{{{text}}}")
    return " ".join(sheets)


def rules(sheet: str, name: str) -> Iterator[tuple[str, str, bool]]:
    """Each selector that sets a property, its value, and whether that is only on some screens."""
    opened: list[str] = []
    for text, brace in re.findall(r"([^{}]*)([{}]|$)", sheet if name in sheet.lower() else ""):
        if brace == "{":
            opened.append(text.rpartition(";")[2].strip())
        elif opened and (selectors := opened.pop()) and (value := _value(text, name)):
            is_conditional = not all(map(_ALWAYS.fullmatch, opened))
            if not any(map(_PRINT.match, opened)):
                yield from ((one, value, is_conditional) for one in _COMMA.split(selectors))


def styled(page: "LexborHTMLParser", sheet: str, name: str, value: str) -> list["LexborNode"]:
    """Return the nodes whose property has this value in every state and on every screen."""
    claims: list[tuple[tuple[int, ...], bool, LexborNode]] = []
    for selector, own, is_conditional in rules(sheet, name):
        counts = (len(re.findall(kind, selector)) for kind in _SPECIFICITY)
        weight = ("important" in own, 0, *counts)
        if not (value in own and (is_conditional or _STATE.search(selector))):
            nodes = selected(page, selector if value in own else _STATE.sub("", selector))
            claims += [(weight, value in own, node) for node in nodes]
    for node in page.css(f"[style*='{name}' i]"):
        if own := _value(node.attrs["style"] or "", name):
            claims.append((("important" in own, 1), value in own, node))
    winners = {node: has_it for _, has_it, node in sorted(claims, key=lambda claim: claim[0])}
    return [node for node, has_it in winners.items() if has_it]


def selected(page: "LexborHTMLParser", selector: str) -> list["LexborNode"]:
    from selectolax.lexbor import SelectolaxError

    with contextlib.suppress(SelectolaxError):
        return page.css(selector)
    return []


def _value(declarations: str, name: str) -> str:
    return ["", *re.findall(rf"(?<![\w-]){name}(?:-line)?\s*:([^;]*)", declarations.lower())][-1]

"""The parts of a web page that its styles raise, or hide even from someone who clicks."""

import contextlib
import re
from collections.abc import Iterator, Set
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

INLINE_TAGS = frozenset(
    "a abbr b br code del em font i img ins kbd mark s small span strike strong sub sup u".split()  # noqa: SIM905
)
_NEVER_READ = (
    "script, style, template, noscript, iframe, svg, annotation, rt, rp, del, s, strike, "
    ".footnote-backref, sup a[href*='#']"  # The marks that link to footnotes.
)
_SHOWING = re.compile(r"\.(\w+-+)*(active|open|shown?|visible|current|selected|expanded)(?![\w-])")
_LOOK_UP = re.compile(r"""(ById|ClassName|querySelector(?:All)?|jQuery|\$)\(\s*["'`]([^"'`]+)""")
_CONTROLS = "button, summary, [onclick], [aria-expanded], [data-toggle], [data-bs-toggle]"
_POINTING = ("aria-controls", "data-target", "data-bs-target", "onclick")
_POINTERS = [("href", "[href^='#']"), *((key, f"[{key}]") for key in _POINTING)]
_SPECIFICITY = (r"#", r"[.\[]|:(?!not|where|is)", r"(?:^|[\s>+~])[a-zA-Z]")
_STATE = re.compile(r":(checked|target|hover|focus(-within)?)\b")
_ALWAYS = re.compile(r"(?i)@layer.*|@media\s*((only )?(screen|all)(\s*,.*)?)?")
_PRINT = re.compile(r"(?i)@media\s*(only )?print\b[^,]*$")
_IMPORT = re.compile(r"""@import\s*(?:url\(\s*)?["']?([^"');]*)["']?\s*\)?([^;]*);""")
_COMMA = re.compile(r",(?![^()]*\))")


def apply_styles(page: "LexborHTMLParser", file: Path | None, folder: Path | None) -> None:
    """Remove a page's hidden nodes, and give its raised ones the attribute `data-raised`."""
    sheet = _style_sheet(page, file, folder)
    # Word processors save a power or a footnote's mark as a styled <span>.
    for node in _styled(page, sheet, "vertical-align", "super"):
        if node.tag in ("a", "font", "small", "span"):
            node.attrs["data-raised"] = ""
    hidden = [*page.css("[hidden]"), *_styled(page, sheet, "display", "none")]
    hidden += _styled(page, sheet, "visibility", "hidden")
    unseen = _styled(page, sheet, "text-decoration", "line-through")
    if hidden:
        links = (node.attrs.get(key) or "" for key, css in _POINTERS for node in page.css(css))
        targets, scripted = set(re.findall(r"[\w-]+", " ".join(links))), _scripted(page, sheet)
        unseen += [node for node in {*hidden} - scripted if not _can_be_revealed(node, targets)]
    # A link that has other text too, as in a table of contents, holds a power and not a mark.
    raised = page.css("a[href^='#'] > sup")
    marks = (
        sup for sup in raised if sup.parent and sup.parent.text().strip() == sup.text().strip()
    )
    for node in {*unseen, *marks, *page.css(_NEVER_READ)}:
        node.decompose(recursive=False)  # Which unlinks it, and leaves any others valid.


def _scripted(page: "LexborHTMLParser", sheet: str) -> set["LexborNode"]:
    """Return the blocks that a script asks for, that a class like "active" shows, or hold all."""
    if not (scripts := page.css("script:not([type*='json'])")):
        return set()
    asked = _LOOK_UP.findall(" ".join(script.text() for script in scripts))
    selectors = {{"ById": "#", "ClassName": "."}.get(how, "") + what for how, what in asked}
    showing = (selector for selector, value, _ in _rules(sheet, "display") if "none" not in value)
    selectors |= {_SHOWING.sub(":is(*)", one) for one in showing if _SHOWING.search(one)}
    named = [one for one in selectors if re.search(r"[#.]", one)]
    named += ["main, :has(main)", *[":has(h1)"] * (len(page.css("h1")) == 1)]
    return {node for one in named for node in _selected(page, one) if node.tag not in INLINE_TAGS}


def _can_be_revealed(node: "LexborNode", targets: Set[str]) -> bool:
    """Return whether a click may show a node, such as an answer under a question or a tab."""
    attributes = node.attributes
    if (
        node.tag in ("html", "body")
        or attributes.get("id") in targets
        or attributes.get("hidden") == "until-found"
        or attributes.get("role") in ("tabpanel", "region")
    ):
        return True
    above = node.prev
    while above is not None and not above.is_element_node and not above.text().strip():
        above = above.prev
    if above is None or not above.is_element_node or node.tag in INLINE_TAGS:
        return False
    return above.css_first(_CONTROLS) is not None or above.text().rstrip().endswith("?")


def _style_sheet(page: "LexborHTMLParser", file: Path | None, folder: Path | None) -> str:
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


def _rules(sheet: str, name: str) -> Iterator[tuple[str, str, bool]]:
    """Yield each selector that sets a property, its value, and whether only on some screens."""
    opened: list[str] = []
    for text, brace in re.findall(r"([^{}]*)([{}]|$)", sheet if name in sheet.lower() else ""):
        if brace == "{":
            opened.append(text.rpartition(";")[2].strip())
        elif opened and (selectors := opened.pop()) and (value := _value(text, name)):
            is_conditional = not all(map(_ALWAYS.fullmatch, opened))
            if not any(map(_PRINT.match, opened)):
                yield from ((one, value, is_conditional) for one in _COMMA.split(selectors))


def _styled(page: "LexborHTMLParser", sheet: str, name: str, value: str) -> list["LexborNode"]:
    """Return the nodes whose property has this value in every state and on every screen."""
    claims: list[tuple[tuple[int, ...], bool, LexborNode]] = []
    for selector, own, is_conditional in _rules(sheet, name):
        counts = (len(re.findall(kind, selector)) for kind in _SPECIFICITY)
        weight = ("important" in own, 0, *counts)
        if not (value in own and (is_conditional or _STATE.search(selector))):
            nodes = _selected(page, selector if value in own else _STATE.sub("", selector))
            claims += [(weight, value in own, node) for node in nodes]
    for node in page.css(f"[style*='{name}' i]"):
        if own := _value(node.attrs["style"] or "", name):
            claims.append((("important" in own, 1), value in own, node))
    winners = {node: has_it for _, has_it, node in sorted(claims, key=lambda claim: claim[0])}
    return [node for node, has_it in winners.items() if has_it]


def _selected(page: "LexborHTMLParser", selector: str) -> list["LexborNode"]:
    from selectolax.lexbor import SelectolaxError

    with contextlib.suppress(SelectolaxError):
        return page.css(selector)
    return []


def _value(declarations: str, name: str) -> str:
    return ["", *re.findall(rf"(?<![\w-]){name}(?:-line)?\s*:([^;]*)", declarations.lower())][-1]

"""A web page's own style sheets, and the text that a style raises."""

import contextlib
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

_RAISING = re.compile(r"(?i)vertical-align\s*:\s*super")


def rules(page: "LexborHTMLParser") -> Iterator[tuple[str, str, bool]]:
    """Each selector, its declarations, and whether it is inside a rule such as @media."""
    sheet = " ".join(one.text() for one in page.css("style") if one.attrs.get("media") != "print")
    opened: list[str] = []
    for text, brace in re.findall(r"([^{}]*)([{}]|$)", re.sub(r"(?s)/\*.*?(?:\*/|$)", "", sheet)):
        if brace == "{":
            opened.append(text.rpartition(";")[2].strip())
        elif opened and (selector := opened.pop()):
            yield selector, text, bool(opened)


def mark_raised(page: "LexborHTMLParser") -> None:
    """For `is_raised`. Word processors save a power or a footnote's mark as a styled <span>."""
    from selectolax.lexbor import SelectolaxError

    for selector, declarations, is_conditional in rules(page):
        if (raising := _RAISING.search(declarations)) and not is_conditional:
            with contextlib.suppress(SelectolaxError):
                for node in page.css(selector):
                    node.attrs["style"] = f"{node.attrs.get('style') or ''};{raising[0]}"


def is_raised(node: "LexborNode") -> bool:
    is_styled = node.tag in ("a", "font", "small", "span")
    return node.tag == "sup" or (is_styled and bool(_RAISING.search(node.attrs.get("style") or "")))

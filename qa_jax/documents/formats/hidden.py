"""The parts of a web page that nobody sees, even after a click."""

import contextlib
import re
from collections.abc import Iterator, Set
from typing import TYPE_CHECKING

from qa_jax.documents.formats.styles import rules

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

INLINE_TAGS = frozenset(
    "a abbr b br code del em font i img ins kbd mark s small span strike strong sub sup u".split()  # noqa: SIM905
)
_NEVER_READ = (
    "script, style, template, noscript, iframe, svg, annotation, rt, rp, del, s, strike, "
    ".footnote-backref, sup a[href*='#']"  # The marks that link to footnotes.
)
_HIDING = re.compile(r"(?i)display\s*:\s*none|visibility\s*:\s*hidden")
_CONTROLS = "button, summary, [onclick], [aria-expanded], [data-toggle], [data-bs-toggle]"
_POINTERS = ("aria-controls", "data-target", "data-bs-target", "href", "onclick")


def remove_hidden(page: "LexborHTMLParser") -> None:
    styled = (node for node in page.css("[style]") if _HIDING.search(node.attrs["style"] or ""))
    hidden = [*page.css("[hidden]"), *styled, *_hidden_by_style_sheets(page)]
    targets = {
        name
        for pointer in _POINTERS
        for node in (
            page.css("[href^='#']" if pointer == "href" else f"[{pointer}]") if hidden else ()
        )
        for name in re.findall(r"[\w-]+", node.attrs[pointer] or "")
    }
    unseen = [node for node in hidden if not _can_be_revealed(node, targets)]
    # A link that has other text too, as in a table of contents, holds a power and not a mark.
    raised = page.css("a[href^='#'] > sup")
    marks = (
        sup for sup in raised if sup.parent and sup.parent.text().strip() == sup.text().strip()
    )
    for node in {*unseen, *marks, *page.css(_NEVER_READ)}:
        node.decompose(recursive=False)  # Which unlinks it, and leaves any others valid.


def _hidden_by_style_sheets(page: "LexborHTMLParser") -> Iterator["LexborNode"]:
    """Where no rule shows it again, and no script is likely to."""
    from selectolax.lexbor import SelectolaxError

    hidden, shown = set["LexborNode"](), set["LexborNode"]()
    for selector, declarations, is_conditional in rules(page):
        hides = bool(_HIDING.search(declarations))
        if (hides and not is_conditional) or (not hides and "display" in declarations):
            with contextlib.suppress(SelectolaxError):
                always = re.sub(r":(checked|target|hover|focus)\b", "", selector)
                (hidden if hides else shown).update(page.css(selector if hides else always))
    has_scripts = page.css_first("script") is not None
    return (node for node in hidden - shown if node.tag in INLINE_TAGS or not has_scripts)


def _can_be_revealed(node: "LexborNode", targets: Set[str]) -> bool:
    """As the answer under a question is, or a tab's panel, or a page that a script uncovers."""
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

"""The parts of a web page that nobody sees, even after a click."""

import re
from collections.abc import Set
from typing import TYPE_CHECKING

from qa_jax.documents.formats.styles import rules, selected, styled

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
_POINTERS = ("aria-controls", "data-target", "data-bs-target", "href", "onclick")


def remove_hidden(page: "LexborHTMLParser", sheet: str) -> None:
    hidden = [*page.css("[hidden]"), *styled(page, sheet, "display", "none")]
    hidden += styled(page, sheet, "visibility", "hidden")
    targets = {
        name
        for pointer in _POINTERS
        for node in (
            page.css("[href^='#']" if pointer == "href" else f"[{pointer}]") if hidden else ()
        )
        for name in re.findall(r"[\w-]+", node.attrs.get(pointer) or "")
    }
    unscripted = {*hidden} - _scripted(page, sheet) if hidden else ()
    unseen = [node for node in unscripted if not _can_be_revealed(node, targets)]
    unseen += styled(page, sheet, "text-decoration", "line-through")
    # A link that has other text too, as in a table of contents, holds a power and not a mark.
    raised = page.css("a[href^='#'] > sup")
    marks = (
        sup for sup in raised if sup.parent and sup.parent.text().strip() == sup.text().strip()
    )
    for node in {*unseen, *marks, *page.css(_NEVER_READ)}:
        node.decompose(recursive=False)  # Which unlinks it, and leaves any others valid.


def _scripted(page: "LexborHTMLParser", sheet: str) -> set["LexborNode"]:
    """The blocks that a script asks for, that a class such as "active" shows, or that hold all."""
    if not (scripts := page.css("script:not([type*='json'])")):
        return set()
    asked = _LOOK_UP.findall(" ".join(script.text() for script in scripts))
    selectors = {{"ById": "#", "ClassName": "."}.get(how, "") + what for how, what in asked}
    showing = (selector for selector, value, _ in rules(sheet, "display") if "none" not in value)
    selectors |= {_SHOWING.sub(":is(*)", one) for one in showing if _SHOWING.search(one)}
    named = [one for one in selectors if re.search(r"[#.]", one)]
    named += ["main, :has(main)", *[":has(h1)"] * (len(page.css("h1")) == 1)]
    return {node for one in named for node in selected(page, one) if node.tag not in INLINE_TAGS}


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

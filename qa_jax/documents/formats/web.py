"""The readers of HTML and Markdown, which parse and show them as a browser does."""

import codecs
import html
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qa_jax.documents.blocks import END_OF_CAPTION, Block, Content, Heading, Paragraph, Row
from qa_jax.documents.formats.marks import list_marker, lowered, raised
from qa_jax.documents.formats.styles import INLINE_TAGS, apply_styles
from qa_jax.documents.formats.tables import table_blocks

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_LABEL = re.compile(
    rb"(?is)<!--.*?-->|"
    # Not in a <meta> that only speaks of one, such as a page's description.
    rb"<(?:\?xml\s[^<>]*?encoding|meta\s(?:[^<>]*?(?:content-type|/x?html)[^<>]*?"
    rb"|(?:[^<>\"']|\"[^<>\"]*\"|'[^<>']*')*?)charset)\s*=[\s\"']*([\w:.-]+)"
)
_BYTES_TO_FIND_A_LABEL_IN = 2**14
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_HEADINGS = {"title": 1, **{f"h{level}": level for level in range(1, 7)}}
_BLOCK_TAGS = frozenset(
    """address article aside blockquote body button caption center dd details div dl dt fieldset
    figcaption figure footer form header hr legend li main nav ol option p pre section summary
    table td th tr ul""".split()  # noqa: SIM905
).union(_HEADINGS)
_TAG = re.compile(r"</?(\w+)")
_WIDEST_SPAN = 100


def decode_page(content: bytes) -> str | None:
    """Decode a page by its byte-order mark or its label, or return None if it has neither."""
    import webencodings

    labels = filter(None, _LABEL.findall(content[:_BYTES_TO_FIND_A_LABEL_IN]))
    encoding = next(filter(None, (webencodings.lookup(label.decode()) for label in labels)), None)
    if encoding is None and not content.startswith(_BYTE_ORDER_MARKS):
        return None
    # A label that could be read as ASCII is not in UTF-16, whatever it says.
    is_utf_8 = encoding is None or encoding.name.startswith("utf")
    return webencodings.decode(content, "utf-8" if is_utf_8 else encoding)[0]


def read_markdown(text: str) -> Content:
    from markdown_it import MarkdownIt
    from mdit_py_plugins.footnote import footnote_plugin
    from mdit_py_plugins.front_matter import front_matter_plugin

    def tag_or_text(_renderer: Any, tokens: Any, at: int, *_: Any) -> str:
        """Escape a tag such as <name> or <script>, which is likelier a sentence's subject."""
        name = _TAG.match(source := tokens[at].content)
        is_markup = not name or name[1].lower() in INLINE_TAGS | _BLOCK_TAGS - {"title"}
        return source if is_markup else html.escape(source)

    parser = MarkdownIt().enable(["table", "strikethrough"])
    parser.use(front_matter_plugin).use(footnote_plugin).add_render_rule("html_inline", tag_or_text)
    return read_html(parser.render(text))


def read_html(markup: str, file: Path | None = None, folder: Path | None = None) -> Content:
    """Read a page's blocks, with the style sheets that `file` links to inside `folder`."""
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(markup)
    apply_styles(page, file, folder)
    return Content(_Walk(page.root).blocks if page.root else [])


class _Walk:
    """The blocks under a node. It keeps its own stack, since unclosed tags nest without limit."""

    def __init__(self, root: "LexborNode") -> None:
        self.blocks: list[Block] = []
        self._words: list[str] = []
        self._marker, self._has_more_than_links = "", False
        self._open = dict.fromkeys(["a", "nav", "pre"], 0)
        self._lists: list[tuple[int, str]] = []  # The next number of each, and its style.
        self._stack: list[LexborNode | Callable[[], None]] = _children(root)
        while self._stack:
            step = self._stack.pop()
            step() if callable(step) else self._enter(step)
        self._flush()

    def _enter(self, node: "LexborNode") -> None:
        tag = node.tag or ""
        if node.is_text_node:
            self._add(node.text_content or "")
        elif tag == "br":
            self._words.append("\n")
        elif tag in ("sub", "sup") or (node.is_element_node and "data-raised" in node.attrs):
            self._add((lowered if tag == "sub" else raised)(node.text()))
        elif tag == "table" and _holds_data(node):
            self._flush()
            self.blocks += _table(node)
        elif node.is_element_node:
            if tag in _BLOCK_TAGS:
                self._flush()
            self._count(node)
            if tag in self._open:
                self._open[tag] += 1
            self._stack += [lambda: self._leave(tag), *_children(node)]

    def _leave(self, tag: str) -> None:
        if tag in _BLOCK_TAGS:
            self._flush(_HEADINGS.get(tag))
        if tag in self._open:
            self._open[tag] -= 1
        elif tag in ("ol", "ul"):
            self._lists.pop()
            self._marker = ""

    def _count(self, node: "LexborNode") -> None:
        if node.tag in ("ol", "ul"):
            style = node.attrs.get("type") or "1" if node.tag == "ol" else ""
            self._lists.append((_number(node, "start", 1), style))
        elif node.tag == "li" and self._lists:
            following, style = self._lists.pop()
            number = _number(node, "value", following)
            self._lists.append((number + 1, style))
            self._marker = f"{list_marker(number, style)} " if style else ""

    def _add(self, text: str) -> None:
        self._words.append(text if self._open["pre"] else re.sub(r"\s+", " ", text))
        self._has_more_than_links |= not self._open["a"] and bool(re.search(r"\w", text))

    def _flush(self, level: int | None = None) -> None:
        text = "".join(self._words).strip()
        if not self._open["pre"]:
            text = re.sub(r" *\n *| +", lambda gap: gap[0].strip(" ") or " ", text)
        # Only a menu's links are dropped, since a <nav> that is never closed holds the whole page.
        if text and (self._has_more_than_links or not self._open["nav"]):
            block = Heading(text, level) if level else Paragraph(self._marker + text)
            if not (level and self.blocks[-1:] == [block]):  # A title is often the heading too.
                self.blocks.append(block)
            self._marker = ""
        self._words, self._has_more_than_links = [], False


def _holds_data(table: "LexborNode") -> bool:
    """Return whether a table holds data, rather than laying out a page."""
    is_nested = any(part.css_first("table, h1, h2, h3") for part in table.iter())
    return not is_nested and table.attrs.get("role") != "presentation"


def _table(table: "LexborNode") -> Iterable[Block]:
    lines, header_rows = table.css("tr"), 0
    grid: list[dict[int, str]] = [{} for _ in lines]
    for at, line in enumerate(lines):
        cells, column = [cell for cell in line.iter() if cell.tag in ("td", "th")], 0
        named = [cell.tag == "th" for cell in cells if cell.tag == "th" or cell.text().strip()]
        is_in_head = line.parent is not None and line.parent.tag == "thead"
        header_rows += header_rows == at and (is_in_head or (all(named) and len(cells) > 1))
        for cell in cells:
            while column in grid[at]:
                column += 1
            wide, high = (max(1, _number(cell, span, 1)) for span in ("colspan", "rowspan"))
            covered = dict.fromkeys(range(column, column + min(wide, _WIDEST_SPAN)), _text_in(cell))
            for row in grid[at : at + high]:
                row.update(covered)
    rows = [tuple(row.get(at, "") for at in range(max(row, default=-1) + 1)) for row in grid]
    bold = set(map(_text_in, table.css("th, td b, td strong")))
    blocks = table_blocks(list(map(Row, rows)), header_rows, bold)
    if caption := table.css_first("caption"):
        return [END_OF_CAPTION._replace(text=_text_in(caption)), *blocks, END_OF_CAPTION]
    return blocks


def _text_in(cell: "LexborNode") -> str:
    texts = (block.text for block in _Walk(cell).blocks if not isinstance(block, Row))
    return " ".join(" ".join(texts).split())


def _children(node: "LexborNode") -> list[Any]:
    return list(node.iter(include_text=True))[::-1]


def _number(node: "LexborNode", attribute: str, default: int) -> int:
    digits = re.match(r"\s*\d{1,9}", node.attrs.get(attribute) or "")
    return int(digits[0]) if digits else default

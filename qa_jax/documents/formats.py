"""Text, Markdown, HTML, PDF and Word files to plain text, each through one library."""

import io
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from qa_jax.data.sources.reading import decode, read_bytes
from qa_jax.data.text.tokenizer import without_surrogates
from qa_jax.documents.blocks import Content, Paragraph
from qa_jax.errors import UserError, first_line, needing_extra

EXTRACTION = 1
_PDFIUM = threading.Lock()  # It is not thread-safe.
_UNREAD_FORMATS = (".doc", ".rtf", ".odt")
_UNSEEN_TAGS = ["script", "style", "template", "noscript", "svg", "nav"]
_BLOCK_TAGS = re.compile(
    "^(title|p|div|li|dt|dd|tr|h[1-6]|pre|table|caption|blockquote|section|article|header|footer"
    "|summary|details|figure|figcaption|aside|main|hr|ul|ol|dl|address|form|option|button)$"
)


class Page(NamedTuple):
    text: str
    number: int | None = None  # From 1, in a format that has pages.


def is_document(path: Path) -> bool:
    """Whether a file in a folder is read. The old Office formats are, to be named as skipped."""
    return path.suffix.lower() in (*_READERS, ".txt", ".text", ".rst", *_UNREAD_FORMATS)


def is_plain(path: Path) -> bool:
    """Whether a file that is named by itself can be read as it is."""
    is_text = _READERS.get(path.suffix.lower()) in (None, _markdown)
    return is_text and path.suffix.lower() not in _UNREAD_FORMATS and not path.is_dir()


class UnreadableForNowError(UserError):
    """The cause, such as a missing permission, is not in the file."""


def read_document(path: Path, encoding: str | None = None) -> Content:
    try:
        pages = read_pages(path, encoding)
    except UserError as error:
        if isinstance(error.__cause__, OSError) and error.__cause__.errno:
            raise UnreadableForNowError(error.__cause__.strerror) from error
        raise
    return Content([Paragraph(without_surrogates(text), number) for text, number in pages])


def read_pages(path: Path, encoding: str | None = None) -> list[Page]:
    """Raises UserError, naming the file, for one that cannot be read or has no text."""
    if path.suffix.lower() in _UNREAD_FORMATS:
        raise UserError(f"{path} is in a format that cannot be read; save it as .docx or PDF")
    content, reader = read_bytes(path), _READERS.get(path.suffix.lower(), _text)
    try:
        with needing_extra("documents", f"reading {path.name}"):
            pages = [page for page in reader(content, path, encoding) if page.text.strip()]
    except UserError:
        raise
    except Exception as error:  # Each library has its own, and damaged files bring out others.
        raise UserError(f"{path} cannot be read ({first_line(error)})") from error
    if not pages:
        hint = "; if it is a scan, run OCR on it first" * (reader is _pdf)
        raise UserError(f"{path} has no text{hint}")
    return pages


def _text(content: bytes, path: Path, encoding: str | None) -> list[Page]:
    return [Page(decode(content, path, encoding, remedy="give its --encoding"))]


def _markdown(content: bytes, path: Path, encoding: str | None) -> list[Page]:
    from markdown_it import MarkdownIt

    (page,) = _text(content, path, encoding)
    return _visible_text(
        MarkdownIt(options_update={"html": False}).enable("table").render(page.text)
    )


def _html(content: bytes, path: Path, encoding: str | None) -> list[Page]:
    from bs4.dammit import EncodingDetector

    declared = EncodingDetector.strip_byte_order_mark(content)[1]
    declared = declared or EncodingDetector.find_declared_encoding(content, is_html=True)
    declared = "cp1252" if declared in ("iso-8859-1", "us-ascii") else declared  # As browsers do.
    (page,) = _text(content, path, declared or encoding)
    return _visible_text(page.text)


def _word(content: bytes, _path: Path, _encoding: str | None) -> list[Page]:
    import mammoth

    without_images = mammoth.images.img_element(lambda _: {})
    converted = mammoth.convert_to_html(io.BytesIO(content), convert_image=without_images)
    return _visible_text(converted.value)


def _pdf(content: bytes, _path: Path, _encoding: str | None) -> list[Page]:
    import pypdfium2

    with _PDFIUM, pypdfium2.PdfDocument(content) as document:
        texts = [page.get_textpage().get_text_range() for page in document]
    # PDFium marks a word that was hyphenated at the end of a line.
    return [Page(re.sub("[\ufffe\x02]", "", text), n) for n, text in enumerate(texts, 1)]


def _visible_text(markup: str) -> list[Page]:
    from bs4 import BeautifulSoup

    soup = BeautifulSoup(f"<div>{markup}</div>", "html.parser")
    for tag in soup.find_all(_UNSEEN_TAGS):
        tag.decompose()
    for tag in soup.find_all([_BLOCK_TAGS, "br", "td", "th"]):
        gap = " " if tag.name in ("br", "td", "th") else "\0"
        tag.insert(0, gap)
        tag.append(gap)
    blocks = (" ".join(block.split()) for block in soup.get_text().split("\0"))
    return [Page("\n\n".join(filter(None, blocks)))]


_READERS: dict[str, Callable[[bytes, Path, str | None], list[Page]]] = {
    ".md": _markdown,
    ".markdown": _markdown,
    ".html": _html,
    ".htm": _html,
    ".pdf": _pdf,
    ".docx": _word,
}

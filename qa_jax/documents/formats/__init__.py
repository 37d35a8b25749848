"""The readers of each kind of file, which give blocks of the text that a person would see."""

import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

from qa_jax.data.sources.reading import decode, read_bytes
from qa_jax.data.text.tokenizer import without_surrogates
from qa_jax.documents.blocks import Block, Content, Heading, Paragraph, Row
from qa_jax.documents.formats.mail import read_mail
from qa_jax.documents.formats.office import read_csv, read_office
from qa_jax.documents.formats.pdf import read_pdf
from qa_jax.documents.formats.web import decode_page, read_html, read_markdown
from qa_jax.errors import UserError, first_line, needing_extra

# An index records this. Raise it when a file's passages or terms change, to have files read again.
EXTRACTION = 5
MOST_TEXT_BYTES = 20 * 10**6
MOST_BINARY_BYTES = 200 * 10**6  # Most of a large PDF or Office file is pictures.


class UnreadableForNowError(UserError):
    """The error for a file whose trouble, such as a missing permission, is not in its content."""


PLAIN_TEXT, WEB_PAGES = (".txt", ".text", ".rst"), (".html", ".htm")
_MARKED_UP = {".md": read_markdown, ".markdown": read_markdown, ".csv": read_csv}
_BINARY: dict[str, Callable[[bytes], Content]] = {
    ".pdf": read_pdf,
    ".eml": read_mail,
    **dict.fromkeys([".docx", ".docm", ".pptx", ".xlsx", ".xlsm", ".xls", ".ods"], read_office),
}
# anydoc reads these too, but we could not keep a footnote's mark from joining the number before it.
_UNREAD = (".doc", ".rtf", ".odt", ".ppt", ".odp", ".msg")
_REMEDY = "give its --encoding"
_UNSEEN = re.compile("[\u00ad\u2060\ufeff\0]")
_LIGATURE = re.compile("[\ufb00-\ufb06]")


def is_document(path: Path) -> bool:
    """Return whether a file in a folder is read, or at least named as skipped."""
    return path.suffix.lower() in (*PLAIN_TEXT, *WEB_PAGES, *_MARKED_UP, *_BINARY, *_UNREAD)


def read_document(path: Path, encoding: str | None = None, folder: Path | None = None) -> Content:
    """Read a file's blocks. Raise UserError, naming it, if it cannot be read or has no text.

    A web page's style sheets are read if they are in `folder`, which is the page's own by default.
    """
    if (suffix := path.suffix.lower()) in _UNREAD:
        raise UserError(
            f"{path} is in a format that cannot be read; save it as .docx, .pptx or PDF"
        )
    try:
        content = _bytes_of(path, MOST_BINARY_BYTES if suffix in _BINARY else MOST_TEXT_BYTES)
        with needing_extra("documents", f"reading {path.name}"):
            if suffix in _BINARY:
                found = _BINARY[suffix](content)
            elif suffix in WEB_PAGES:
                markup = decode_page(content) or decode(content, path, encoding, _REMEDY)
                found = read_html(markup, path, folder or path.parent)
            else:
                text = decode(content, path, encoding, _REMEDY)
                found = _MARKED_UP.get(suffix, lambda text: Content([Paragraph(text)]))(text)
    except UserError:
        raise
    except MemoryError as error:
        raise UnreadableForNowError(f"cannot read {path}: there is too little memory") from error
    except Exception as error:  # Each library has its own, and damaged files bring out others.
        raise UserError(f"{path} cannot be read ({first_line(error)})") from error
    seen = map(_as_seen, found.blocks)  # An empty heading stays, since it ends those before it.
    blocks = [block for block in seen if _text_of(block).strip() or isinstance(block, Heading)]
    if not any(_text_of(block).strip() for block in blocks):
        hint = "; if it is a scan, run OCR on it first" * (suffix == ".pdf")
        raise UserError(f"{path} has no text{hint}")
    lost = sum(_text_of(block).count("\ufffd") for block in blocks)
    undecoded = [f"{lost:,} of its characters could not be decoded"] if lost else []
    return Content(blocks, [*found.omissions, *undecoded])


def _bytes_of(path: Path, limit: int) -> bytes:
    try:
        if path.stat().st_size <= limit and len(content := read_bytes(path)) <= limit:
            return content
    except OSError as error:
        raise UnreadableForNowError(f"cannot read {path}: {error.strerror}") from error
    except UserError as error:
        if getattr(error.__cause__, "errno", None):
            raise UnreadableForNowError(error) from error
        raise
    raise UserError(f"{path} is over the limit of {limit // 10**6} MB for its kind; split it")


def _as_seen(block: Block) -> Block:
    if isinstance(block, Row):
        return Row(tuple(map(_plain, block.cells)), tuple(map(_plain, block.columns)), block.page)
    return block._replace(text=_plain(block.text))


def _plain(text: str) -> str:
    """Compose accents, and remove ligatures and soft hyphens, as in a reader's training text."""
    if text.isascii():
        return text
    text = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return unicodedata.normalize("NFC", _UNSEEN.sub("", without_surrogates(text)))


def _text_of(block: Block) -> str:
    return "".join(block.cells) if isinstance(block, Row) else block.text

"""An index as clients see it: files are known by their labels, and never by the server's paths."""

import contextlib
import logging
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import BinaryIO
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.responses import Response, StreamingResponse

from qa_jax.documents.filters import ExactName, Patterns
from qa_jax.documents.formats import PLAIN_TEXT
from qa_jax.documents.index import File, Index
from qa_jax.documents.passages import Passage
from qa_jax.documents.sources import file_stamp
from qa_jax.errors import first_line

log = logging.getLogger(__name__)

_PDF, _TEXT, _DOWNLOAD = "application/pdf", "text/plain; charset=utf-8", "application/octet-stream"
# A browser shows these without running them. All else, and above all HTML, is only downloaded.
_SHOWN = {".pdf": _PDF, **dict.fromkeys([*PLAIN_TEXT, ".md", ".markdown"], _TEXT)}
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_POLICY = "frame-ancestors 'none'"
_INERT = f"sandbox; default-src 'none'; {_POLICY}"  # But under this, Safari shows no PDF.
_BLOCK_BYTES = 2**18
_SECONDS_BETWEEN = 5
_SECONDS_TO_FINISH = 5  # Indexing commits file by file, so stopping it loses little.


class ServedDocuments:
    def __init__(self, index: Index, passages: int, *, has_links: bool) -> None:
        self._index, self._passages, self._has_links = index, passages, has_links

    def search(self, question: str, files: Patterns = None) -> list[Passage]:
        return self._index.search(question, self._passages, files, by_label=True)

    def unread(self, files: Patterns) -> list[str]:
        """Return the reason for each of those files that gives no answers."""
        return [file.problem for file in self._index.files(files, by_label=True) if file.problem]

    def link(self, label: str | None, page: int | None) -> str | None:
        """Return the address that opens a file, relative to the page's."""
        if not (label and self._has_links):
            return None
        is_paged = page and _SHOWN.get(PurePath(label).suffix.lower()) == _PDF
        return f"documents/{quote(label)}{f'#page={page}' if is_paged else ''}"

    def response(self, label: str) -> Response:
        """Return the file itself. The label is only looked up, and never made into a path."""
        if not self._has_links:
            raise HTTPException(403, "this server does not give out its files")
        found = self._index.files(ExactName(label), by_label=True) if label else []
        if not found:
            raise HTTPException(404, f"{label} is not among the documents")
        content, size = _opened(found[0])
        kind = _SHOWN.get((path := PurePath(label)).suffix.lower(), _DOWNLOAD)
        use = "attachment" if kind == _DOWNLOAD else "inline"
        headers = {
            "Content-Disposition": f"{use}; filename*=utf-8''{quote(path.name)}",
            "Content-Length": str(size),
            "Content-Security-Policy": _POLICY if kind == _PDF else _INERT,
        }
        return StreamingResponse(_blocks(content, size), 200, _HEADERS | headers, kind)


def _opened(file: File) -> tuple[BinaryIO, int]:
    """Open the very file that was indexed, and not a link or another that has taken its place."""
    if file.problem:
        raise HTTPException(404, file.problem)
    if not file.stamp:
        raise HTTPException(409, f"{file.name} cannot be opened until it is indexed again")
    try:
        # Without blocking, in case it has become a pipe.
        content = open(file.path, "rb", opener=_without_blocking)  # noqa: SIM115
    except OSError as error:
        raise HTTPException(404, f"cannot read {file.name}: {error.strerror}") from error
    if not file.stamp.startswith(f"{file_stamp(status := os.fstat(content.fileno()))} "):
        content.close()
        raise HTTPException(409, f"{file.name} has changed since it was indexed")
    return content, status.st_size


def _without_blocking(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)


def _blocks(content: BinaryIO, size: int) -> Iterator[bytes]:
    with content:
        while block := content.read(min(_BLOCK_BYTES, size - content.tell())):
            yield block


@contextlib.contextmanager
def kept_current(refresh: Callable[[], bool]) -> Iterator[None]:
    """Call `refresh`, which says whether anything changed, every few seconds from a thread."""
    stopping = threading.Event()

    def repeat() -> None:
        last_problem = None
        while not stopping.wait(_SECONDS_BETWEEN):
            problem = None
            try:
                if refresh():
                    log.info("The documents changed, and are indexed again")
            except Exception as error:  # Whatever it is, the next try may succeed.
                if (problem := first_line(error)) != last_problem:
                    log.warning("Cannot bring the index up to date: %s", problem)
            last_problem = problem

    (thread := threading.Thread(target=repeat, daemon=True)).start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(_SECONDS_TO_FINISH)

"""The reader of PDF, which holds only letters at positions, so all its structure is inferred.

The layout is inferred here, since the libraries that we tried lose a PDF's page numbers, mix its
columns or merge a table's rows.
"""

from collections.abc import Sequence

from qa_jax.documents.blocks import Content, with_appendix
from qa_jax.documents.formats.pdf.flow import flow
from qa_jax.documents.formats.pdf.layout import arrange
from qa_jax.documents.formats.pdf.margins import without_margins
from qa_jax.documents.formats.pdf.pages import read_pages

_MOST_PAGES_NAMED = 10


def read_pdf(content: bytes) -> Content:
    pages = read_pages(content)
    faults: dict[str, list[int]] = {}
    for page in filter(lambda page: page.fault, pages):
        faults.setdefault(page.fault, []).append(page.number)
    bodies, margins = without_margins(pages)
    blocks = flow([part for body in bodies for part in arrange(body)])
    omissions = [fault.format(_named(numbers)) for fault, numbers in faults.items()]
    return Content(with_appendix(list(blocks), margins), omissions)


def _named(pages: Sequence[int]) -> str:
    more = f" and {len(pages) - _MOST_PAGES_NAMED:,} more" * (len(pages) > _MOST_PAGES_NAMED)
    return f"page{'s' * (len(pages) > 1)} {', '.join(map(str, pages[:_MOST_PAGES_NAMED]))}{more}"

"""Each field's answer in each document."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from qa_jax.documents.answers import quotation
from qa_jax.documents.collection import read_passages
from qa_jax.documents.database import best_passages
from qa_jax.documents.extraction.journal import Cell, Filled, Journal
from qa_jax.documents.formats import read_document
from qa_jax.documents.passages import Passage, make_passages
from qa_jax.documents.sources import Document
from qa_jax.errors import MissingExtraError, UserError
from qa_jax.files import fingerprint
from qa_jax.inference.reader import Reader, checked_threshold, saved_readers

log = logging.getLogger(__name__)

_PASSAGES_AT_ONCE = 64  # Enough to fill batches, and little to lose.
_ADDED_SETTING = ", position_scale=1.0"  # Stored journals know such a reader without it.


class Asking(NamedTuple):
    reader: Reader
    fields: Mapping[str, str]
    passages: int
    threshold: float | None
    encoding: str | None


def fill(documents: Iterable[Document], asking: Asking, journal: Journal) -> Iterator[Filled]:
    """Yield each document's cells in order, reading only those that the journal lacks."""
    reader = _identify(asking.reader)
    level = checked_threshold(asking.threshold, asking.reader.threshold)
    waiting: list[tuple[str, dict[str, str], str]] = []
    unread: dict[str, tuple[str, Sequence[Passage]]] = {}

    def answered() -> Iterator[Filled]:
        pools = read_passages(asking.reader, list(unread.values()))
        answers = (pool.best(level) for pool in pools)
        cells = (Cell(a.text, round(a.score, 4), a.page, "".join(quotation(a))) for a in answers)
        journal.add(dict(zip(unread, cells, strict=True)))
        for file, keys, problem in waiting:
            found = {name: journal[keys[name]] if keys else Cell() for name in asking.fields}
            yield Filled(file, found, problem)
        waiting.clear()
        unread.clear()

    for document in documents:
        passages, problem = _passages_of(document, asking.encoding)
        questions, keys = asking.fields.values(), {}
        chosen = best_passages(passages, questions, asking.passages) if passages else ()
        for (name, question), some in zip(asking.fields.items(), chosen, strict=False):
            shown = [(p.context, p.page, p.turns, *p.rows) for p in some]
            keys[name] = key = fingerprint(reader, level, question, shown)
            if key not in journal:
                unread[key] = question, some
        waiting.append((document.name, keys, problem))
        if not unread or sum(len(some) for _, some in unread.values()) >= _PASSAGES_AT_ONCE:
            yield from answered()
    yield from answered()


def _identify(reader: Reader) -> list[str]:
    """Fingerprint a reader by its content, since a run that trains on keeps its name."""
    return [
        fingerprint(repr(one.config).replace(_ADDED_SETTING, ""), one.weights_fingerprint())
        for one in saved_readers(reader)
    ]


def _passages_of(document: Document, encoding: str | None) -> tuple[list[Passage], str]:
    try:
        blocks, omissions = read_document(document.path, encoding, document.folder)
    except MissingExtraError:
        raise
    except UserError as error:
        log.warning("Skipped: %s", error)
        return [], str(error)
    for omission in omissions:
        log.warning("%s: %s", document.name, omission)
    return list(make_passages(blocks, document.title, document.name)), ". ".join(omissions)

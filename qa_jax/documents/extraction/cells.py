"""The reading of each field from each document. Only what the journal lacks is parsed and read."""

import contextlib
import itertools
import logging
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from qa_jax.documents.blocks import Block
from qa_jax.documents.extraction.fields import Field
from qa_jax.documents.extraction.findings import Finding, Question, Value, find
from qa_jax.documents.extraction.journal import Journal, content_hash
from qa_jax.documents.extraction.migration import earlier_findings, stable_repr
from qa_jax.documents.extraction.search import Outline, Shown, with_visible_breaks
from qa_jax.documents.extraction.values import convention_of
from qa_jax.documents.formats import EXTRACTION, UnreadableForNowError, read_document
from qa_jax.documents.sources import Document
from qa_jax.errors import MissingExtraError, UserError
from qa_jax.files import fingerprint
from qa_jax.inference.reader import Reader, candidates, saved_readers
from qa_jax.storage.fields import FittedField

log = logging.getLogger(__name__)

_RULES = 2  # Raise it when the same passages would give another finding.
_PASSAGES_AT_ONCE = 64  # Enough to fill batches, and little to lose.
_ITS_PATH = "\0"  # In a stored problem, since the document may move.


class Asking(NamedTuple):
    reader: Reader
    fields: Mapping[str, Field]
    fitted: Mapping[str, FittedField]  # Under the names of some of `fields`.
    passages: int
    threshold: float  # Only a cell of an earlier release depends on it.
    encoding: str | None


class Filled(NamedTuple):
    file: str
    findings: Mapping[str, Finding]  # Empty if it could not be read.
    problem: str = ""  # Why it was not read, or not in full.


class _Unread(NamedTuple):
    question: Question
    shown: Sequence[Shown]


def fill(documents: Iterable[Document], asking: Asking, journal: Journal) -> Iterator[Filled]:
    """Yield each document's findings in order."""
    reader = _identify(asking.reader)
    searches = {name: fitted.search for name, fitted in asking.fitted.items()}
    asked = {
        name: fingerprint(_RULES, reader, field, searches.get(name), asking.passages)
        for name, field in asking.fields.items()
    }
    waiting: list[tuple[str, dict[str, str], str]] = []
    unread: dict[str, _Unread] = {}

    def entry_of(key: str) -> str | None:
        return next((k for k in (key, fingerprint(key, asking.threshold)) if k in journal), None)

    def answered() -> Iterator[Filled]:
        journal.add(dict(zip(unread, _read(asking.reader, list(unread.values())), strict=True)))
        for file, keys, problem in waiting:
            found = {name: _finding(*journal[entry_of(key) or key]) for name, key in keys.items()}
            yield Filled(file, found, problem)
        waiting.clear()
        unread.clear()

    def keys_of(text: str) -> dict[str, str]:
        return {name: fingerprint(text, field) for name, field in asked.items() if text}

    for document in documents:
        own = _identity_of(document, asking.encoding)
        is_known = own in journal
        text, problem = journal[own] if is_known else ("", "")
        if not is_known or not all(map(entry_of, keys_of(text).values())):
            blocks, problem, may_pass = parse(document, asking.encoding)
            text = fingerprint(blocks) if blocks else ""
            if not may_pass:
                journal.add({own: (text, problem.replace(document.name, _ITS_PATH))})
            keys = keys_of(text)
            new = {name: asking.fields[name] for name, key in keys.items() if not entry_of(key)}
            as_asked = reader, asking.threshold, asking.passages
            for name, finding in earlier_findings(journal, blocks, document.title, new, *as_asked):
                journal.add({fingerprint(keys[name], asking.threshold): finding})
                del new[name]
            if new:
                unread |= {keys[name]: one for name, one in _searched(blocks, new, asking)}
        if problem := problem.replace(_ITS_PATH, document.name):
            warn_of(problem, document, is_read=bool(text))
        waiting.append((document.name, keys_of(text), problem))
        if not unread or sum(len(one.shown) for one in unread.values()) >= _PASSAGES_AT_ONCE:
            yield from answered()
    yield from answered()


def warn_of(problem: str, document: Document, *, is_read: bool) -> None:
    log.warning("%s: %s", document.name if is_read else "Skipped", problem)


def parse(document: Document, encoding: str | None) -> tuple[Sequence[Block], str, bool]:
    """Return a document's blocks, any problem, and whether that may pass by itself."""
    try:
        blocks, omissions = read_document(document.path, encoding, document.folder)
    except MissingExtraError:
        raise
    except UserError as error:
        return [], str(error), isinstance(error, UnreadableForNowError)
    return blocks, ". ".join(omissions), False


def _searched(
    blocks: Sequence[Block], fields: Mapping[str, Field], asking: Asking
) -> Iterator[tuple[str, _Unread]]:
    outline = Outline(blocks)
    texts, types = [p.text for p in outline.passages], {field.type for field in fields.values()}
    conventions = {type: convention_of(type, texts) for type in types & {"date", "number"}}
    for name, field in fields.items():
        if fitted := asking.fitted.get(name):
            shown = outline.learned(fitted.search, field.type, asking.passages)
        else:
            shown = outline.matching(field, asking.passages)
        yield name, _Unread(Question(*field, bool(fitted), conventions.get(field.type)), shown)


def _read(reader: Reader, unread: Sequence[_Unread]) -> Iterator[Finding]:
    pairs = [
        (question.text, with_visible_breaks(p.context) if question.is_fitted else p.context)
        for question, shown in unread
        for p, _ in shown
    ]
    found = candidates(reader, pairs)
    for question, shown in unread:
        read = zip(shown, itertools.islice(found, len(shown)), strict=True)
        yield find(question, list(read))


def _finding(values: Iterable[Sequence[Any]], log_total: float) -> Finding:
    return Finding([Value(*value) for value in values], log_total)


def _identify(reader: Reader) -> list[str]:
    """Fingerprint a reader by its content, since a run that trains on keeps its name."""
    return [
        fingerprint(stable_repr(one.config), one.weights_fingerprint())
        for one in saved_readers(reader)
    ]


def _identity_of(document: Document, encoding: str | None) -> str:
    """Fingerprint all that decides a document's blocks. A pipe is new each time."""
    content = secrets.token_hex()
    with contextlib.suppress(OSError):  # Parsing it will name the cause.
        content = content_hash(document.path) if document.path.is_file() else content
    return fingerprint(EXTRACTION, content, encoding, document.path.suffix, document.styles)

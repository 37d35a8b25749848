"""A sheet's documents, each with the places of its values."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from qa_jax.data.progress import progress_bar
from qa_jax.documents.extraction.cells import parse, warn_of
from qa_jax.documents.extraction.fields import YES_NO, Field
from qa_jax.documents.extraction.grading import Label
from qa_jax.documents.extraction.search import Outline
from qa_jax.documents.sources import Document
from qa_jax.files import fingerprint
from qa_jax.fitting.places import Place, find_places
from qa_jax.inference.outputs import write_csv

log = logging.getLogger(__name__)

_MOST_NAMED = 5


class Labelled(NamedTuple):
    document: Document
    outline: Outline
    identity: str  # Of its text.
    labels: Mapping[str, Label]  # Under the fields' names, as are the places.
    places: Mapping[str, Mapping[str, Sequence[Place]]]


def read_labelled(
    documents: Sequence[Document],
    fields: Mapping[str, Field],
    labels: Mapping[tuple[str, str], Label],
    encoding: str | None,
) -> Iterator[Labelled]:
    """Yield each document that has labels and can be read."""
    for document in progress_bar(documents, "Reading", unit=" files"):
        own = {n: labels[document.name, n] for n in fields if (document.name, n) in labels}
        blocks, problem, _ = parse(document, encoding) if own else ([], "", False)
        if problem:
            warn_of(problem, document, is_read=bool(blocks))
        if blocks:
            outline = Outline(blocks)
            places = {n: find_places(label, fields[n].type, outline) for n, label in own.items()}
            identity = fingerprint([passage.context for passage in outline.passages])
            yield Labelled(document, outline, identity, own, places)


def report_places(sheet: Sequence[Labelled], fields: Mapping[str, Field], path: Path) -> None:
    """Say how many values were found in their documents, and list the others."""
    values = [
        ((one.document.name, name, value), bool(places))
        for one in sheet
        for name, own in one.places.items()
        for value, places in own.items()
        if fields[name].type != YES_NO
    ]
    missing = [value for value, is_found in values if not is_found]
    write_csv(path, [("file", "field", "value"), *missing])
    log.info(f"Found {len(values) - len(missing):,} of {len(values):,} values in their documents")
    for file, name, value in missing[:_MOST_NAMED]:
        log.warning("%s does not have its %s, %r", file, name, value)
    if missing:
        log.warning("Values that were not found are not trained on; %s lists them", path)

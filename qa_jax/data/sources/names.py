"""The sources that `data.train`, `data.dev` and `--data` may name: a file, SQuAD, or the demo."""

import codecs
import hashlib
import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from qa_jax.data.sources import reading, squad, synthetic
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.formats import open_records, read_examples, read_rows
from qa_jax.data.sources.records import Labelled
from qa_jax.errors import UserError
from qa_jax.files import atomic_write, cache_folder, fingerprint


def split_sources(sources: str | None) -> list[str]:
    """Split a comma-separated list of sources. A file's own name may hold a comma."""
    if sources and os.path.isfile(sources):  # noqa: PTH113 (Path raises on an overlong name)
        return [sources]
    return [source.strip() for source in (sources or "").split(",") if source.strip()]


def read_source(
    source: str, *, labelled: Labelled = True, needs_context: bool = True
) -> list[Example]:
    if source in squad.SPLITS:
        return squad.read_squad(source)
    if source in synthetic.PASSAGES:
        return synthetic.generate(source)
    return read_examples(source, labelled=labelled, needs_context=needs_context)


def read_without(source: str, contexts: Collection[str], labelled: Labelled) -> list[Example]:
    """Read a source's examples, but for those on the contexts that are held out."""
    return [one for one in read_source(source, labelled=labelled) if one.context not in contexts]


def identify(source: str) -> str:
    """Return a fingerprint that follows a source's content, not its path."""
    if source in squad.SPLITS:
        return source
    if source in synthetic.PASSAGES:
        return _fingerprint(synthetic.generate(source))
    if Path(source).is_fifo():
        raise UserError(f"{source} is a pipe, which can be read only once; save it as a file")
    require_known_kind(source)
    content = reading.read_bytes(source)
    return hashlib.sha256(content.removeprefix(codecs.BOM_UTF8)).hexdigest()


def require_known_kind(*sources: str) -> None:
    """Refuse a file of another kind before any slow work. What is no file is left for later."""
    for source in sources:
        if os.path.isfile(os.path.expanduser(source)):  # noqa: PTH111, PTH113
            open_records(source)


def as_source(data: str | Path | Iterable[Mapping[str, Any]], *, labelled: Labelled = True) -> str:
    """Name some data as a source. Rows from memory become a file in the cache."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    return cached_file(read_rows(data, labelled=labelled), "rows.jsonl")


def cached_file(examples: Sequence[Example], name: str) -> str:
    """Write examples to the cache, in a folder that is named by their content."""
    path = cache_folder() / "rows" / _fingerprint(examples) / name
    write_rows(path, examples)
    return str(path)


def write_rows(path: Path, examples: Iterable[Example], **notes: str) -> None:
    """Write examples as JSON Lines in Hugging Face's form, with the `notes` in every row."""
    with (
        atomic_write(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        for example in examples:
            golds = example.answers
            answers = {"text": [g.text for g in golds], "answer_start": [g.start for g in golds]}
            row = {"id": example.id, "question": example.question, "context": example.context}
            labels = {"answers": answers} if example.is_labelled else {}
            print(json.dumps(row | labels | notes, ensure_ascii=False), file=file)


def _fingerprint(examples: Iterable[Example]) -> str:
    """Hash the fields that the first release had, since stored runs know their data by them."""
    return fingerprint([example[:4] for example in examples])


def short_name(source: str) -> str:
    return Path(source).name

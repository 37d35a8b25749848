"""What `data.train`, `data.dev` and `--data` may name: a file, SQuAD, or the demo's passages."""

import hashlib
import os
from pathlib import Path

from qa_jax.data import reading, squad, synthetic
from qa_jax.data.examples import Example
from qa_jax.data.formats import read_examples
from qa_jax.errors import UserError
from qa_jax.files import fingerprint


def split_sources(sources: str | None) -> list[str]:
    """The sources in a comma-separated list. A file's own name may hold a comma."""
    if sources and os.path.isfile(sources):  # noqa: PTH113 (Path raises on an overlong name)
        return [sources]
    return [source.strip() for source in (sources or "").split(",") if source.strip()]


def read_source(source: str, *, labelled: bool = True) -> list[Example]:
    if source in squad.SPLITS:
        return squad.read_squad(source)
    if source in synthetic.PASSAGES:
        return synthetic.generate(source)
    return read_examples(source, labelled=labelled)


def identify(source: str) -> str:
    """A fingerprint that follows a source's content, not its path."""
    if source in squad.SPLITS:
        return source
    if source in synthetic.PASSAGES:
        return fingerprint(synthetic.generate(source))
    if Path(source).is_fifo():
        raise UserError(f"{source} is a pipe, which can be read only once; save it as a file")
    return hashlib.sha256(reading.read_text(source).encode()).hexdigest()


def short_name(source: str) -> str:
    return Path(source).name

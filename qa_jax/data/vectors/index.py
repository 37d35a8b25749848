"""Pretrained word vectors. A source is indexed once, so that look-ups read only their rows."""

import functools
import hashlib
import itertools
import json
import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, UInt64

from qa_jax.data.cache import cached
from qa_jax.data.progress import progress_bar
from qa_jax.data.spacy_models import load_spacy_model, spacy_model_identity
from qa_jax.data.vectors import glove
from qa_jax.data.vectors.text_files import read_vector_file
from qa_jax.errors import UserError
from qa_jax.files import DamagedFileError, read_arrays, write_arrays

log = logging.getLogger(__name__)


class VectorIndex:
    """A table on disk, and the sorted hashes of its words."""

    def __init__(self, folder: Path) -> None:
        record, arrays = read_arrays(folder / "index.npz")
        self._hashes, self._rows, self._sums = arrays["hashes"], arrays["rows"], arrays["sums"]
        self._folder = folder
        self.width: int = record["width"]
        try:
            shape = (record["count"], self.width)
            self._table = np.memmap(folder / "table.bin", np.float16, "r", shape=shape)
        except ValueError as error:
            raise DamagedFileError(folder / "table.bin", error) from error

    def look_up(
        self, words: Sequence[str]
    ) -> tuple[Bool[np.ndarray, "word"], Float[np.ndarray, "found width"]]:
        """Find which words have a vector, as written or else in lower case, and those vectors."""
        rows = self._find(words)
        rows = np.where(rows >= 0, rows, self._find([word.lower() for word in words]))
        vectors = np.array(self._table[rows[rows >= 0]])
        if (_checksums(vectors) != self._sums[rows[rows >= 0]]).any():
            shutil.rmtree(self._folder, ignore_errors=True)
            raise UserError(f"the cache in {self._folder} was damaged; run again to rebuild it")
        return rows >= 0, vectors

    def _find(self, words: Sequence[str]) -> np.ndarray:
        hashes = _hash(words)
        at = self._hashes.searchsorted(hashes).clip(max=len(self._hashes) - 1)
        return np.where(self._hashes[at] == hashes, self._rows[at], -1)


def absolute_source(source: str) -> str:
    """Name the source in a form that means the same from any working directory."""
    path = Path(source).expanduser()
    return str(path.absolute()) if source != "glove" and path.exists() else source


def portable_source(source: str) -> str:
    """Return a spaCy model's package name, or a file's name without its folder."""
    if (meta := Path(source, "meta.json")).is_file():
        return "{lang}_{name}".format_map(json.loads(meta.read_bytes()))
    return Path(source).name


def source_identity(source: str) -> list[object]:
    """Return a value that changes when the source does, without reading all of it."""
    if source == "glove":
        return [glove.SHA256]
    if (path := Path(source).expanduser()).is_file():
        return [str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns]
    return spacy_model_identity(source, "data.vectors")


def open_vectors(source: str, *, download: bool = True) -> VectorIndex:
    write = functools.partial(_write_index, source, download)
    return cached("vectors", source_identity(source), write, VectorIndex)


def first_words(source: str, count: int) -> list[str]:
    """List a source's first words, which are its commonest."""
    return [word for word, _ in itertools.islice(_entries(source, download=False), count)]


def _write_index(source: str, download: bool, folder: Path) -> None:
    log.info("Indexing the vectors of %s, once", source)
    words, width = [], 0
    with (folder / "table.bin").open("wb") as table:
        for word, vector in progress_bar(_entries(source, download), "Indexing", unit=" vectors"):
            words.append(word)
            width = len(vector)
            table.write(vector.astype(np.float16).tobytes())
    if not words:
        raise UserError(f"data.vectors: {source} holds no word vectors")
    hashes, rows = np.unique(_hash(words), return_index=True)  # A word's first vector wins.
    record = {"count": len(words), "width": width}
    sums = _checksums(np.memmap(folder / "table.bin", np.float16, "r", shape=(len(words), width)))
    write_arrays(folder / "index.npz", record, {"hashes": hashes, "rows": rows, "sums": sums})


def _entries(source: str, download: bool) -> Iterator[tuple[str, Float[np.ndarray, "width"]]]:
    path = glove.glove_archive() if source == "glove" else Path(source).expanduser()
    if source == "glove" and not path.exists():
        if not download:
            raise UserError("GloVe has not been downloaded on this machine")
        glove.download_glove()
    if path.is_file():
        return read_vector_file(path)
    vocabulary = load_spacy_model(source, "data.vectors").vocab
    return ((vocabulary.strings[key], vector) for key, vector in vocabulary.vectors.items())


def _checksums(vectors: Float[np.ndarray, "row width"]) -> np.ndarray:
    return vectors.view(np.uint16).sum(1, dtype=np.uint32)


def _hash(words: Iterable[str]) -> UInt64[np.ndarray, "word"]:
    digests = (hashlib.blake2b(word.encode(), digest_size=8).digest() for word in words)
    return np.frombuffer(b"".join(digests), "<u8")

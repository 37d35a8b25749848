"""Pretrained word vectors. A source is indexed once, so that look-ups read only their rows."""

import contextlib
import functools
import gzip
import hashlib
import io
import itertools
import json
import logging
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from jaxtyping import Bool, Float, UInt64

from qa_jax.data.cache import cached
from qa_jax.data.progress import progress_bar
from qa_jax.data.spacy_models import load_spacy_model, spacy_model_identity
from qa_jax.data.vectors import glove
from qa_jax.errors import UserError, first_line
from qa_jax.files import DamagedFileError, read_arrays, write_arrays

log = logging.getLogger(__name__)
_LARGEST = float(np.finfo(np.float16).max)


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
        return _read_text_file(path)
    vocabulary = load_spacy_model(source, "data.vectors").vocab
    return ((vocabulary.strings[key], vector) for key, vector in vocabulary.vectors.items())


def _checksums(vectors: Float[np.ndarray, "row width"]) -> np.ndarray:
    return vectors.view(np.uint16).sum(1, dtype=np.uint32)


def _hash(words: Iterable[str]) -> UInt64[np.ndarray, "word"]:
    digests = (hashlib.blake2b(word.encode(), digest_size=8).digest() for word in words)
    return np.frombuffer(b"".join(digests), "<u8")


def _read_text_file(path: Path) -> Iterator[tuple[str, Float[np.ndarray, "width"]]]:
    """Read a GloVe or word2vec text file, plain or in a zip or gzip."""
    try:
        with _open(path) as stream:
            # Real files have a few words that are not UTF-8. Those alone go unmatched.
            yield from _parse(path, io.TextIOWrapper(stream, "utf-8-sig", "backslashreplace"))
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise UserError(f"{path} is cut or damaged ({first_line(error)})") from error


def _parse(path: Path, file: IO[str]) -> Iterator[tuple[str, Float[np.ndarray, "width"]]]:
    stripped = (line.rstrip("\n \t").replace("\t", " ") for line in file)
    lines = ((number, line) for number, line in enumerate(stripped, 1) if line)
    if (first := next(lines, None)) is None:
        raise UserError(f"{path} is empty")
    fields = first[1].split(" ")
    if len(fields) == 2 and all(field.isdecimal() for field in fields):  # word2vec's header
        promised, width, body = int(fields[0]), int(fields[1]), itertools.chain(lines)
    else:
        promised, width, body = 0, len(fields) - 1, itertools.chain([first], lines)
    count = 0
    for number, line in body:
        count += 1
        # From the right, since GloVe 840B has words that contain spaces.
        word, *numbers = line.rsplit(" ", width)
        try:
            vector = np.array(numbers, np.float32)
        except ValueError:
            vector = np.empty(0, np.float32)
        if not 0 < len(vector) == width or not np.abs(vector).max() <= _LARGEST:
            raise UserError(
                f"{path}, line {number}: expected a word and {width or 'some'} numbers, "
                "as in a text file of vectors and not a binary one"
            )
        yield word, vector
    if count < promised:
        raise UserError(
            f"{path} is cut: its first line promises {promised} vectors, and it has {count}"
        )


@contextlib.contextmanager
def _open(path: Path) -> Iterator[Any]:
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            if len(names := archive.namelist()) != 1:
                raise UserError(f"{path} holds {len(names)} files; unpack the one that you want")
            yield archive.open(names[0])
    else:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            yield file

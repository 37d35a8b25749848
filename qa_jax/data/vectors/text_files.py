"""GloVe and word2vec text files, plain or in a zip or gzip."""

import contextlib
import gzip
import io
import itertools
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from jaxtyping import Float

from qa_jax.errors import UserError, first_line

_LARGEST = float(np.finfo(np.float16).max)


def read_vector_file(path: Path) -> Iterator[tuple[str, Float[np.ndarray, "width"]]]:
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

"""The cells found so far, kept in the cache so that a stopped run can resume."""

import contextlib
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from qa_jax.files import atomic_write, cache_folder, fingerprint, writing


class Cell(NamedTuple):
    text: str = ""  # Empty where the reader abstains. The score is then that of abstaining.
    score: float | None = None  # None if the document could not be read.
    page: int | None = None
    sentence: str = ""


class Filled(NamedTuple):
    file: str
    cells: Mapping[str, Cell]
    problem: str = ""  # Why it was not read, or not in full.


class Journal:
    """One table's cells, each under a fingerprint of all that decided it, and the table's own."""

    def __init__(self, table: Path | None) -> None:
        self._table, self._known, self._used = table, dict[str, Cell](), dict[str, Cell]()
        name = f"{fingerprint(str(table.resolve()))}.jsonl" if table else None
        self._path = cache_folder() / "extractions" / name if name else None
        if self._path and self._path.exists():
            for line in self._path.read_bytes().splitlines():
                with contextlib.suppress(ValueError, TypeError):  # A kill may cut the last.
                    key, *cell = json.loads(line)
                    self._known[key] = Cell(*cell)

    def __contains__(self, key: str) -> bool:
        return key in self._known

    def __getitem__(self, key: str) -> Cell:
        return self._used.setdefault(key, self._known[key])

    def add(self, cells: Mapping[str, Cell]) -> None:
        self._known.update(cells)
        if self._path and cells:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with writing(self._path), self._path.open("a") as file:
                file.write(_lines(cells))

    def wrote_the_table(self) -> bool:
        """Return whether the table is as we left it, and so may be replaced, by its content."""
        return bool(self._table and self._table.is_file() and _key_of(self._table) in self._known)

    def close(self) -> None:
        """Record the table that was just written, and forget the cells that are not in it."""
        if self._path and self._table:
            with atomic_write(self._path) as draft:
                draft.write_text(_lines(self._used | {_key_of(self._table): Cell()}))


def _key_of(table: Path) -> str:
    return hashlib.sha256(table.read_bytes()).hexdigest()


def _lines(cells: Mapping[str, Cell]) -> str:
    return "".join(f"\n{json.dumps([key, *cell])}" for key, cell in cells.items())

"""An index of files and folders, in a folder of its own or in the cache."""

import contextlib
import logging
import sqlite3
from collections.abc import Callable, Iterator, Sequence, Set
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from qa_jax.data.progress import progress_bar
from qa_jax.documents.database import (
    SCHEMA,
    DamagedIndexError,
    IndexUnavailableError,
    all_passages,
    connected,
    search,
    upgrade,
)
from qa_jax.documents.naming import about_those_named
from qa_jax.documents.passages import Passage
from qa_jax.documents.sources import Listing, Patterns, find_documents
from qa_jax.documents.updating import Summary, Update
from qa_jax.errors import UserError
from qa_jax.files import atomic_write, cache_folder, fingerprint

__all__ = ["Index", "IndexUnavailableError", "is_index"]

log = logging.getLogger(__name__)

_DATABASE = "qa-jax-index.sqlite"
Result = TypeVar("Result")


def is_index(path: Path) -> bool:
    return (path / _DATABASE).is_file()


class Index:
    """Any thread or process may search it while another brings it up to date."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._file = self.folder / _DATABASE
        self._sources: dict[Path, Path] = {}  # If it is in the cache: as given, and absolute.
        self._encoding: str | None = None
        self._warnings: Set[str] = set()  # Those that still held at the last update.

    @classmethod
    def of(cls, sources: Sequence[Path], encoding: str | None = None) -> "Index":
        """An index as it is; or else one of files and folders, kept up to date in the cache."""
        if any(map(is_index, sources)):
            if len(sources) > 1:
                raise UserError("give an index alone, or else files and folders")
            with connected((index := cls(sources[0]))._file):
                return index
        key = fingerprint(sorted(str(source.resolve()) for source in sources))
        index = cls(cache_folder() / "indexes" / key)
        index._sources = {source: source.absolute() for source in sources}
        index._encoding = encoding
        index._afresh_if_damaged(lambda: index.update(sources, encoding))
        return index

    def search(self, question: str, k: int, files: Patterns = None) -> list[Passage]:
        with connected(self._file) as database:
            return about_those_named(question, search(database, question, k, files))

    def passages(self) -> list[Passage]:
        with connected(self._file) as database:
            return all_passages(database)

    def update(self, sources: Sequence[Path], encoding: str | None = None) -> Summary:
        """Make it hold these files and no others. Each is committed alone, so a kill loses one."""
        listing = find_documents(sources)
        with self._updating(encoding, warned=set()) as update:
            for key, document in progress_bar(listing.documents.items(), "Indexing", unit=" files"):
                update.take(key, document)
            summary = update.finish(listing, expected=sources)
        if not summary.passages:
            raise UserError(f"none of the files in {', '.join(map(str, sources))} could be read")
        return summary

    def refresh(self) -> bool:
        """Update one that is in the cache, and warn only of what is new. Whether it changed."""
        return bool(self._sources) and self._afresh_if_damaged(self._refresh)

    def _refresh(self) -> bool:
        # The program may have changed its working folder since.
        sources = [given if given.absolute() == at else at for given, at in self._sources.items()]
        with self._updating(self._encoding, warned=self._warnings) as update:
            listing = Listing.of(sources)
            for key, document in listing.documents.items():
                update.take(key, document)
            update.finish(listing)
        return update.changed

    def _afresh_if_damaged(self, update: Callable[[], Result]) -> Result:
        try:
            return update()
        except DamagedIndexError as error:
            log.warning("Rebuilding part of the cache: %s", error)
            self._file.unlink(missing_ok=True)
            return update()

    @contextlib.contextmanager
    def _updating(self, encoding: str | None, warned: Set[str]) -> Iterator[Update]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            if not is_index(self.folder):
                with (
                    atomic_write(self._file) as draft,
                    contextlib.closing(sqlite3.connect(draft)) as database,
                ):
                    database.executescript(SCHEMA)
            with connected(self._file) as database:
                # Without spilling, a search waits only for a commit, and not for a whole file.
                database.executescript("PRAGMA synchronous = NORMAL; PRAGMA cache_spill = OFF")
                upgrade(database)
                yield (update := Update(database, encoding, warned))
            self._warnings = update.warnings

"""An index of files and folders, in a folder of its own or in the cache."""

import contextlib
import copy
import errno
import logging
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from pathlib import Path
from typing import NamedTuple, TypeVar

from filelock import FileLock

from qa_jax.data.progress import progress_bar
from qa_jax.documents import database as sql
from qa_jax.documents.filters import Patterns, matching
from qa_jax.documents.naming import about_those_named
from qa_jax.documents.passages import Passage
from qa_jax.documents.sources import Listing
from qa_jax.documents.updating import Summary, Update
from qa_jax.errors import UserError
from qa_jax.files import atomic_write, cache_folder, fingerprint

log = logging.getLogger(__name__)

_DATABASE = "qa-jax-index.sqlite"
Result = TypeVar("Result")


class UnreadFileError(UserError):
    """The error for a search that was limited to files of which none could be read."""


class File(NamedTuple):
    path: bytes  # Absolute, and through any links.
    name: str
    stamp: str
    problem: str | None  # Why it gives no answers.


def is_index(path: Path) -> bool:
    return (path / _DATABASE).is_file()


class Index:
    """A search index, which any thread or process may search while another updates it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._file = self.folder / _DATABASE
        self._sources: dict[Path, Path] = {}  # If it is in the cache: as given, and absolute.
        self._encoding: str | None = None
        self._warnings: Set[str] = set()  # Those that still held at the last update.
        self._left_out: Set[bytes] = set()

    @classmethod
    def of(cls, sources: Sequence[Path], encoding: str | None = None) -> "Index":
        """Open an index as it is, or else index files and folders in the cache."""
        if any(map(is_index, sources)):
            if len(sources) > 1:
                raise UserError("give an index alone, or else files and folders")
            with sql.connected((index := cls(sources[0]))._file):
                return index
        key = fingerprint(sorted(str(source.resolve()) for source in sources))
        index = cls(cache_folder() / "indexes" / key)
        index._sources = {source: source.absolute() for source in sources}
        index._encoding = encoding
        index._afresh_if_damaged(lambda: index.update(sources, encoding))
        return index

    def search(
        self, question: str, k: int, files: Patterns = None, *, by_label: bool = False
    ) -> list[Passage]:
        """Return the best passages. `by_label` matches and names files without their location."""
        with self._reading() as database:
            found = [] if files else sql.search(database, question, k, by_label=by_label)
            if files or any(path in self._left_out or self._absence(path) for path, _ in found):
                chosen = self._files(database, files, by_label)
                if files and not chosen:
                    raise UserError(f"no document matches {files!r}")
                if not (among := {file.path for file in chosen if not file.problem}) and files:
                    raise UnreadFileError(chosen[0].problem)
                found = sql.search(database, question, k, among, by_label=by_label)
        return about_those_named(question, [passage for _, passage in found])

    def files(self, patterns: Patterns = None, *, by_label: bool = False) -> list[File]:
        with self._reading() as database:
            return self._files(database, patterns, by_label)

    def without(self, files: Iterable[File]) -> "Index":
        """Return a view of the index that leaves some files out of every search."""
        (view := copy.copy(self))._left_out = {file.path for file in files}
        return view

    def passages(self) -> list[Passage]:
        with self._reading() as database:
            return sql.all_passages(database)

    def update(self, sources: Sequence[Path], encoding: str | None = None) -> Summary:
        """Index these files and no others. Each is committed alone, so a kill loses only one."""
        listing = Listing.of(sources)
        try:
            listing.require_documents()
        except (UserError, OSError):
            # What has gone must stop answering, and yet a mistyped path must cost nothing.
            if is_index(self.folder):
                with self._updating(encoding, warned=set()) as update:
                    update.drop_missing(listing, only_within=True)
            raise
        with self._updating(encoding, warned=set()) as update:
            update.drop_missing(listing)
            documents = progress_bar(listing.documents.items(), "Indexing", unit=" files")
            summary = update.take(documents)
        if not summary.passages:
            raise UserError(f"none of the files in {', '.join(map(str, sources))} could be read")
        return summary

    def refresh(self) -> bool:
        """Update an index in the cache, warning only of what is new. Return whether it changed."""
        return bool(self._sources) and self._afresh_if_damaged(self._refresh)

    def _refresh(self) -> bool:
        # The program may have changed its working folder since.
        sources = [given if given.absolute() == at else at for given, at in self._sources.items()]
        with self._updating(self._encoding, warned=self._warnings) as update:
            update.drop_missing(listing := Listing.of(sources))
            update.take(listing.documents.items())
        return update.changed

    def _files(
        self, database: sqlite3.Connection, patterns: Patterns, by_label: bool
    ) -> list[File]:
        stored = sql.records(database)
        names = {key: one.label if by_label else one.name for key, one in stored.items()}
        wanted = matching(patterns, {names[key]: one.label for key, one in stored.items()})
        chosen = []
        for key, one in stored.items():
            if key not in self._left_out and (not patterns or names[key] in wanted):
                problem = one.absence or one.problem
                if not problem and (cause := self._absence(key)):
                    problem = f"cannot read {one.name}: {cause}"
                problem = problem and problem.replace(one.name, names[key])
                chosen.append(File(key, names[key], one.stamp, problem))
        return sorted(chosen, key=lambda file: file.name)

    def _absence(self, path: bytes) -> str | None:
        """Return why a cached index's file cannot be read, since an update may be late or slow.

        An index in a folder of its own is a copy, which answers without its files.
        """
        if not self._sources or os.access(path, os.R_OK):
            return None
        try:
            os.stat(path)  # noqa: PTH116 (the path is bytes)
        except OSError as error:
            return error.strerror
        return os.strerror(errno.EACCES)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        with sql.connected(self._file) as database, database:
            database.execute("BEGIN")  # So that nothing changes between its queries.
            yield database

    def _afresh_if_damaged(self, update: Callable[[], Result]) -> Result:
        try:
            return update()
        except sql.DamagedIndexError as error:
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
                    draft.chmod(0o600)  # Its documents may be private.
                    try:
                        database.executescript(sql.SCHEMA)
                    except sqlite3.OperationalError as error:  # Such as a full disk.
                        raise OSError(errno.EIO, str(error), str(self._file)) from error
            with sql.connected(self._file) as database:
                # Without spilling, a search waits only for a commit, and not for a whole file.
                database.executescript("PRAGMA synchronous = NORMAL; PRAGMA cache_spill = OFF")
                sql.upgrade(database)
                yield (update := Update(database, encoding, warned))
            self._warnings = update.warnings

"""The search index: one SQLite file of passages, which FTS5 ranks by BM25."""

import contextlib
import logging
import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from qa_jax.data.progress import progress_bar
from qa_jax.data.text.tokenizer import without_surrogates
from qa_jax.documents.formats import is_document, read_pages
from qa_jax.documents.passages import Passage, split_passages
from qa_jax.errors import MissingExtraError, UserError
from qa_jax.files import DamagedFileError, atomic_write, cache_folder, fingerprint

log = logging.getLogger(__name__)

_FORMAT = 1
_DATABASE = "qa-jax-index.sqlite"
_SCHEMA = f"""
    PRAGMA user_version = {_FORMAT};
    CREATE TABLE files (path BLOB PRIMARY KEY, name TEXT, stamp TEXT, problem TEXT);
    CREATE TABLE passages (id INTEGER PRIMARY KEY, path BLOB, page INTEGER, text TEXT);
    CREATE INDEX passages_by_file ON passages (path);
    CREATE VIRTUAL TABLE words USING fts5 (
        text, content = passages, content_rowid = id, tokenize = 'porter unicode61'
    );
    CREATE TRIGGER added AFTER INSERT ON passages BEGIN
        INSERT INTO words (rowid, text) VALUES (new.id, new.text);
    END;
    CREATE TRIGGER removed AFTER DELETE ON passages BEGIN
        INSERT INTO words (words, rowid, text) VALUES ('delete', old.id, old.text);
    END;
"""
_SEARCH = """
    SELECT text, name, page
    FROM (SELECT rowid, rank FROM words WHERE words MATCH ? ORDER BY rank LIMIT ?) AS found
    JOIN passages ON id = found.rowid JOIN files USING (path) ORDER BY found.rank, id
"""
# They are in most passages, so they would make every search read most of the index.
_STOP_WORDS = frozenset(
    """a an and are as at be been by can could did do does for from had has have how in is it its
    many much of on or s should that the their there these they this to was were what when where
    which who whom whose why will with would""".split()  # noqa: SIM905
)
_MOST_TERMS = 64


class Summary(NamedTuple):
    read: int
    unchanged: int
    skipped: int
    removed: int
    passages: int


def is_index(path: Path) -> bool:
    return (path / _DATABASE).is_file()


class Index:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()

    @classmethod
    def of(cls, sources: Sequence[Path], encoding: str | None = None) -> "Index":
        """An index as it is; or else one of files and folders, kept up to date in the cache."""
        if any(map(is_index, sources)):
            if len(sources) > 1:
                raise UserError("give an index alone, or else files and folders")
            with (index := cls(sources[0]))._connected():
                return index
        key = fingerprint(sorted(str(source.resolve()) for source in sources))
        index = cls(cache_folder() / "indexes" / key)
        try:
            index.update(sources, encoding)
        except DamagedFileError as error:
            log.warning("Rebuilding part of the cache: %s", error)
            (index.folder / _DATABASE).unlink()
            index.update(sources, encoding)
        return index

    def search(self, question: str, k: int) -> list[Passage]:
        words = dict.fromkeys(re.findall(r"[^\W_]+", without_surrogates(question).lower()))
        terms = [word for word in words if word not in _STOP_WORDS] or list(words)
        query = " OR ".join(f'"{term}"' for term in terms[:_MOST_TERMS])
        with self._connected() as database:
            return [Passage(*row) for row in database.execute(_SEARCH, (query, k))] if terms else []

    def update(self, sources: Sequence[Path], encoding: str | None = None) -> Summary:
        """Make it hold these files and no others. Each is committed alone, so a kill loses one."""
        files = _documents_in(sources)
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            if not is_index(self.folder):
                with (
                    atomic_write(self.folder / _DATABASE) as draft,
                    contextlib.closing(sqlite3.connect(draft)) as database,
                ):
                    database.executescript(_SCHEMA)
            with self._connected() as database:
                summary = _update(database, files, encoding)
        if not summary.passages:
            raise UserError(f"none of the files in {', '.join(map(str, sources))} could be read")
        return summary

    @contextlib.contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        """A connection for each use, so that any thread may search."""
        path = self.folder / _DATABASE
        try:
            with contextlib.closing(
                sqlite3.connect(f"{path.as_uri()}?mode=rw", 60, uri=True)
            ) as opened:
                (version,) = opened.execute("PRAGMA user_version").fetchone()
                if version > _FORMAT:
                    raise UserError(
                        f"{self.folder} is in format {version}; upgrade qa_jax to open it"
                    )
                if version < 1:
                    raise sqlite3.DatabaseError("it is empty")
                yield opened
        except sqlite3.OperationalError as error:  # Locked, read-only, or on a full disk.
            raise UserError(f"cannot use the index {self.folder} ({error})") from error
        except sqlite3.DatabaseError as error:
            raise DamagedFileError(path, error) from error


def _update(
    database: sqlite3.Connection, files: dict[bytes, Path], encoding: str | None
) -> Summary:
    database.execute("PRAGMA synchronous = NORMAL")
    known = {path: facts for path, *facts in database.execute("SELECT * FROM files")}
    gone, read, skipped = known.keys() - files.keys(), 0, 0
    for key, path in progress_bar(files.items(), "Indexing", unit=" files"):
        name, stamp = without_surrogates(str(path)), _stamp(path, encoding)
        old_name, old_stamp, problem = known.get(key, (None, None, None))
        with database:
            if stamp != old_stamp:
                problem = _read_into(database, key, path, encoding)
                read += not problem
            if (name, stamp) != (old_name, old_stamp):
                database.execute(
                    "REPLACE INTO files VALUES (?, ?, ?, ?)", (key, name, stamp, problem)
                )
        if problem:
            log.warning("Skipped: %s", problem)
            skipped += 1
    with database:
        for table in ("files", "passages"):
            database.executemany(f"DELETE FROM {table} WHERE path = ?", zip(gone))
    (passages,) = database.execute("SELECT count(*) FROM passages").fetchone()
    return Summary(read, len(files) - read - skipped, skipped, len(gone), passages)


def _read_into(
    database: sqlite3.Connection, key: bytes, path: Path, encoding: str | None
) -> str | None:
    """Returns why the file is skipped, if it is."""
    database.execute("DELETE FROM passages WHERE path = ?", [key])
    try:
        pages = read_pages(path, encoding)
    except MissingExtraError:
        raise
    except UserError as error:
        return without_surrogates(str(error))
    rows = (
        (key, number, without_surrogates(passage))
        for text, number in pages
        for passage in split_passages(text)
    )
    database.executemany("INSERT INTO passages (path, page, text) VALUES (?, ?, ?)", rows)
    return None


def _stamp(path: Path, encoding: str | None) -> str:
    """Changes with the file's content or its permissions, even if its old date is put back."""
    try:
        status = path.stat()
    except OSError:  # A broken link, which reading will name.
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {encoding}"


def _documents_in(sources: Sequence[Path]) -> dict[bytes, Path]:
    """Under their absolute paths. Hidden files, and those that Word locks with, are passed over."""
    found = []
    for source in sources:
        if not source.exists():
            raise UserError(f"{source} does not exist")
        found += [] if source.is_dir() else [source]
        for folder, folders, names in os.walk(source, onerror=_name_unlisted):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            paths = (
                Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$"))
            )
            found += [path for path in paths if is_document(path) and not path.is_fifo()]
    if not found:
        given = ", ".join(map(str, sources))
        raise UserError(f"{given} holds no text, Markdown, HTML, PDF or Word file")
    return {os.fsencode(os.path.realpath(path)): path for path in found}


def _name_unlisted(error: OSError) -> None:
    if not isinstance(error, NotADirectoryError):
        log.warning("Skipped: cannot list %s: %s", error.filename, error.strerror)

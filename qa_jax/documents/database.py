"""The index's format: one SQLite file of passages, which FTS5 ranks by BM25."""

import contextlib
import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from sqlite3 import Connection

from qa_jax.data.text.tokenizer import without_surrogates
from qa_jax.documents.passages import Passage
from qa_jax.documents.sources import Patterns, matcher
from qa_jax.documents.terms import STOP_WORDS, SYMBOLS, question_terms, terms
from qa_jax.errors import UserError
from qa_jax.files import DamagedFileError

FORMAT = 2
_MOST_TERMS = 64
# The terms are stored, since FTS5 must be given the same ones again to remove a passage.
_WORDS = f"""
    CREATE TABLE folders (identity TEXT PRIMARY KEY);
    CREATE VIRTUAL TABLE words USING fts5 (
        terms, content = passages, content_rowid = id,
        tokenize = "porter ascii tokenchars '{SYMBOLS}'"
    );
    CREATE TRIGGER added AFTER INSERT ON passages BEGIN
        INSERT INTO words (rowid, terms) VALUES (new.id, new.terms);
    END;
    CREATE TRIGGER removed AFTER DELETE ON passages BEGIN
        INSERT INTO words (words, rowid, terms) VALUES ('delete', old.id, old.terms);
    END;
    PRAGMA user_version = {FORMAT};
"""
SCHEMA = f"""
    CREATE TABLE files (
        path BLOB PRIMARY KEY, name TEXT, stamp TEXT, problem TEXT,
        extraction INTEGER, omissions TEXT
    );
    CREATE TABLE passages (
        id INTEGER PRIMARY KEY, path BLOB, page INTEGER, text TEXT,
        heading TEXT, turns TEXT, terms TEXT
    );
    CREATE INDEX passages_by_file ON passages (path);
    {_WORDS}
"""
_FROM_FORMAT_1 = f"""
    BEGIN;
    DROP TRIGGER added;
    DROP TRIGGER removed;
    DROP TABLE words;
    ALTER TABLE files ADD extraction INTEGER DEFAULT 1;
    ALTER TABLE files ADD omissions TEXT DEFAULT '[]';
    ALTER TABLE passages ADD heading TEXT DEFAULT '';
    ALTER TABLE passages ADD turns TEXT DEFAULT '[]';
    ALTER TABLE passages ADD terms TEXT;
    UPDATE passages SET terms = spaced_terms(text);
    {_WORDS}
    INSERT INTO words (words) VALUES ('rebuild');
    COMMIT;
"""
_SEARCH = """
    SELECT passages.text, name, page, {headings}
    FROM (
        SELECT rowid, rank FROM words WHERE words MATCH ? {among} ORDER BY rank LIMIT ?
    ) AS found
    JOIN passages ON id = found.rowid JOIN files USING (path) ORDER BY found.rank, id
"""
_ALL = "SELECT text, name, page, {headings} FROM passages JOIN files USING (path) ORDER BY path, id"
# The plus sign keeps SQLite from running the search once for each of those passages.
_AMONG = "AND +rowid IN (SELECT id FROM files JOIN passages USING (path) WHERE is_wanted(name))"


class IndexUnavailableError(UserError):
    """The index is gone, locked, damaged, read-only or on a full disk."""


class DamagedIndexError(IndexUnavailableError, DamagedFileError):
    """The index's file no longer reads."""


@contextlib.contextmanager
def connected(path: Path) -> Iterator[Connection]:
    """A connection for each use, so that any thread may search."""
    try:
        with contextlib.closing(
            sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=60, uri=True)
        ) as opened:
            if (version := _version(opened)) > FORMAT:
                raise UserError(f"{path.parent} is in format {version}; upgrade qa_jax to open it")
            if version < 1:
                raise sqlite3.DatabaseError("it is empty")
            yield opened
    except sqlite3.OperationalError as error:
        raise IndexUnavailableError(f"cannot use the index {path.parent} ({error})") from error
    except sqlite3.DatabaseError as error:
        raise DamagedIndexError(path, error) from error


def upgrade(database: Connection) -> None:
    """Keeps every passage, so that a file which cannot be read just now loses nothing."""
    if _version(database) == 1:
        database.create_function("spaced_terms", 1, _spaced_terms)
        database.executescript(_FROM_FORMAT_1)


def replace_passages(database: Connection, path: bytes, passages: Iterable[Passage]) -> None:
    database.execute("DELETE FROM passages WHERE path = ?", [path])
    database.executemany(
        "INSERT INTO passages (path, page, text, heading, turns, terms) VALUES (?, ?, ?, ?, ?, ?)",
        (
            (path, p.page, p.text, p.heading, json.dumps(p.turns), _spaced_terms(p.context))
            for p in passages
        ),
    )


def search(database: Connection, question: str, k: int, files: Patterns = None) -> list[Passage]:
    """The `k` best passages that have any of the question's terms."""
    if files:
        database.create_function("is_wanted", 1, matcher(files))
        if not database.execute("SELECT 1 FROM files WHERE is_wanted(name)").fetchone():
            raise UserError(f"no document matches {files!r}")
    with database:
        database.execute("BEGIN")  # So that the format cannot change between here and the search.
        is_first = _version(database) == 1
        wanted = (_terms_in_format_1 if is_first else question_terms)(question)[:_MOST_TERMS]
        statement = _SEARCH.format(headings=_headings(database), among=_AMONG if files else "")
        rows = database.execute(statement, (" OR ".join(f'"{term}"' for term in wanted) or '""', k))
        return _as_passages(rows)


def all_passages(database: Connection) -> list[Passage]:
    """File by file, in the order of their text."""
    with database:
        database.execute("BEGIN")
        return _as_passages(database.execute(_ALL.format(headings=_headings(database))))


def _headings(database: Connection) -> str:
    return "'', '[]'" if _version(database) == 1 else "heading, turns"


def _as_passages(rows: sqlite3.Cursor) -> list[Passage]:
    return [
        Passage(text, file, page, heading, tuple(map(tuple, json.loads(turns))))
        for text, file, page, heading, turns in rows
    ]


def best_passages(
    passages: Sequence[Passage], questions: Iterable[str], k: int
) -> list[Sequence[Passage]]:
    """For each question, `k` of one document's: those that match best, and then its first."""
    if len(passages) <= k:
        return [passages for _ in questions]
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.executescript(SCHEMA)
        with database:
            database.execute("INSERT INTO files (path, name) VALUES (x'', ?)", [passages[0].file])
            replace_passages(database, b"", passages)
        found = (search(database, question, k) for question in questions)
        return [list(dict.fromkeys([*best, *passages[:k]]))[:k] for best in found]


def _terms_in_format_1(question: str) -> list[str]:
    words = dict.fromkeys(re.findall(r"[^\W_]+", without_surrogates(question).lower()))
    return [word for word in words if word not in STOP_WORDS] or list(words)


def _spaced_terms(text: str) -> str:
    return " ".join(terms(text))


def _version(database: Connection) -> int:
    return database.execute("PRAGMA user_version").fetchone()[0]

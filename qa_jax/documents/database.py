"""The index's format: one SQLite file of passages, which FTS5 ranks by BM25."""

import contextlib
import json
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence, Set
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from qa_jax.data.text.english import STOP_WORDS
from qa_jax.data.text.tokenizer import without_surrogates
from qa_jax.documents.passages import Passage
from qa_jax.documents.rows import Cell, TableRow
from qa_jax.documents.terms import SYMBOLS, question_terms, terms
from qa_jax.errors import UserError
from qa_jax.files import DamagedFileError

FORMAT = 3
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
"""
# `remnants` has a row while the file may still hold text that was deleted from its tables.
_NEW_IN_FORMAT_3 = f"""
    CREATE INDEX absent_files ON files (path) WHERE absence IS NOT NULL;
    CREATE TABLE remnants (present INTEGER PRIMARY KEY);
    CREATE TRIGGER file_left AFTER DELETE ON files BEGIN REPLACE INTO remnants VALUES (1); END;
    CREATE TRIGGER text_left AFTER DELETE ON passages BEGIN REPLACE INTO remnants VALUES (1); END;
    PRAGMA user_version = {FORMAT};
"""
SCHEMA = f"""
    CREATE TABLE files (
        path BLOB PRIMARY KEY, name TEXT, stamp TEXT, problem TEXT,
        extraction INTEGER, omissions TEXT, label TEXT, absence TEXT
    );
    CREATE TABLE passages (
        id INTEGER PRIMARY KEY, path BLOB, page INTEGER, text TEXT,
        heading TEXT, turns TEXT, terms TEXT, sections TEXT, table_rows TEXT
    );
    CREATE INDEX passages_by_file ON passages (path);
    {_WORDS}
    {_NEW_IN_FORMAT_3}
"""
_FROM_FORMAT_1 = f"""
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
"""
_FROM_FORMAT_2 = f"""
    ALTER TABLE files ADD label TEXT;
    ALTER TABLE files ADD absence TEXT;
    ALTER TABLE passages ADD sections TEXT DEFAULT '[]';
    ALTER TABLE passages ADD table_rows TEXT DEFAULT '[]';
    UPDATE files SET stamp = '', label = {{label}};
    {_NEW_IN_FORMAT_3}
    INSERT INTO remnants VALUES (1);
"""
# What a query selects in each format, so that an earlier one is searched as it is.
_LAYOUT = {
    1: "'', '[]', '[]', '[]'",
    2: "heading, turns, '[]', '[]'",
    3: "heading, turns, sections, table_rows",
}
_SEARCH = """
    SELECT path, passages.text, {name}, page, {layout}
    FROM (
        SELECT rowid, rank FROM words WHERE words MATCH ? {among} ORDER BY rank LIMIT ?
    ) AS found
    JOIN passages ON id = found.rowid JOIN files USING (path) ORDER BY found.rank, id
"""
_ALL = """
    SELECT path, text, name, page, {layout} FROM passages JOIN files USING (path)
    WHERE {absence} IS NULL ORDER BY path, id
"""
# The plus sign keeps SQLite from running the search once for each of those passages.
_AMONG = "AND +rowid {} (SELECT id FROM files CROSS JOIN passages USING (path) WHERE {})"


class Record(NamedTuple):
    """A row of the table `files`, after its path."""

    name: str = ""
    stamp: str = ""  # Empty until the file has been read into this format.
    problem: str | None = None  # Why it is skipped until it changes.
    extraction: int = 0  # Which rules its text was extracted by.
    omissions: str = "[]"
    label: str = ""
    absence: str | None = None  # Why it cannot be read just now. Its passages wait, unsearched.


class IndexUnavailableError(UserError):
    """The error for an index that is gone, locked, damaged, too new, read-only or out of space."""


class DamagedIndexError(IndexUnavailableError, DamagedFileError):
    """The error for an index whose file no longer reads."""


@contextlib.contextmanager
def connected(path: Path) -> Iterator[Connection]:
    """Open a connection for one use, so that any thread may search."""
    try:
        with contextlib.closing(
            sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=60, uri=True)
        ) as opened:
            if (version := _version(opened)) > FORMAT:
                raise IndexUnavailableError(
                    f"{path.parent} is in format {version}; upgrade qa_jax to open it"
                )
            if version < 1:
                raise sqlite3.DatabaseError("it is empty")
            yield opened
    except sqlite3.OperationalError as error:
        raise IndexUnavailableError(f"cannot use the index {path.parent} ({error})") from error
    except sqlite3.DatabaseError as error:
        raise DamagedIndexError(path, error) from error


def upgrade(database: Connection) -> None:
    """Migrate an earlier format in one transaction, and mark each file to be read again."""
    if (version := _version(database)) < FORMAT:
        database.create_function("spaced_terms", 1, _spaced_terms)
        steps = [_FROM_FORMAT_1, _FROM_FORMAT_2.format(label=_label(database))][version - 1 :]
        database.executescript(f"BEGIN; {''.join(steps)} COMMIT;")


def erase_remnants(database: Connection) -> None:
    """Rewrite the file if anything was deleted. FTS5 and SQLite only mark what they delete."""
    if database.execute("SELECT 1 FROM remnants").fetchone():
        database.executescript(
            """
            INSERT INTO words (words) VALUES ('optimize');
            PRAGMA cache_spill = ON; VACUUM; PRAGMA cache_spill = OFF;
            DELETE FROM remnants;
            """
        )


def records(database: Connection) -> dict[bytes, Record]:
    """Return each file's row, under its real path."""
    earlier = f"path, name, '', problem, 0, '[]', {_label(database)}, NULL"
    rows = database.execute(f"SELECT {'*' if _version(database) == FORMAT else earlier} FROM files")
    return {key: Record(*row) for key, *row in rows}


def replace_passages(database: Connection, path: bytes, passages: Iterable[Passage]) -> None:
    database.execute("DELETE FROM passages WHERE path = ?", [path])
    database.executemany(
        "INSERT INTO passages (path, page, text, heading, terms, turns, sections, table_rows) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        ((path, p.page, p.text, p.heading, _spaced_terms(p.context), *_json(p)) for p in passages),
    )


def search(
    database: Connection,
    question: str,
    k: int,
    among: Set[bytes] | None = None,
    *,
    by_label: bool = False,
) -> list[tuple[bytes, Passage]]:
    """Return the `k` best passages that have any of the question's terms, with their paths."""
    version, limit = _version(database), ""
    if among is not None:
        database.create_function("is_wanted", 1, among.__contains__)
        limit = _AMONG.format("IN", "is_wanted(files.path)")
    elif version == FORMAT:
        limit = _AMONG.format("NOT IN", "absence IS NOT NULL")
    name = _label(database) if by_label else "name"
    statement = _SEARCH.format(name=name, layout=_LAYOUT[version], among=limit)
    wanted = (_terms_in_format_1 if version == 1 else question_terms)(question)[:_MOST_TERMS]
    rows = database.execute(statement, (" OR ".join(f'"{term}"' for term in wanted) or '""', k))
    return [(path, _as_passage(*row)) for path, *row in rows]


def all_passages(database: Connection) -> list[Passage]:
    """Return the passages file by file, in the order of their text."""
    version = _version(database)
    absence = "absence" if version == FORMAT else "NULL"
    rows = database.execute(_ALL.format(layout=_LAYOUT[version], absence=absence))
    return [_as_passage(*row) for _, *row in rows]


def _label(database: Connection) -> str:
    """Return SQL for a file's label. In an earlier format, it starts at the files' one folder."""
    if _version(database) == FORMAT:
        return "label"
    names = database.execute("SELECT min(name), max(name) FROM files").fetchone()
    common = os.path.commonprefix([name or "" for name in names])  # noqa: RUF071
    above = common.rpartition(os.sep)[0].rfind(os.sep) + 1
    return f"substr(name, {above + 1})"


def _json(passage: Passage) -> Iterator[str]:
    layout = (passage.turns, passage.sections, passage.rows)
    return (json.dumps(part, ensure_ascii=False, separators=(",", ":")) for part in layout)


def _as_passage(text: str, file: str, page: int | None, heading: str, *layout: str) -> Passage:
    turns, sections, stored = (tuple(map(tuple, json.loads(part))) for part in layout)
    rows = tuple(TableRow(start, end, tuple(map(Cell._make, own))) for start, end, own in stored)
    return Passage(text, file, page, heading, turns, sections, rows)


def best_passages(
    passages: Sequence[Passage], questions: Iterable[str], k: int
) -> list[Sequence[Passage]]:
    """Return `k` of a document's passages for each question: the best matches, then its first."""
    if len(passages) <= k:
        return [passages for _ in questions]
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.executescript(SCHEMA)
        with database:
            database.execute("INSERT INTO files (path, name) VALUES (x'', ?)", [passages[0].file])
            replace_passages(database, b"", passages)
        found = ([one for _, one in search(database, question, k)] for question in questions)
        return [list(dict.fromkeys([*best, *passages[:k]]))[:k] for best in found]


def _terms_in_format_1(question: str) -> list[str]:
    words = dict.fromkeys(re.findall(r"[^\W_]+", without_surrogates(question).lower()))
    return [word for word in words if word not in STOP_WORDS] or list(words)


def _spaced_terms(text: str) -> str:
    return " ".join(terms(text))


def _version(database: Connection) -> int:
    return database.execute("PRAGMA user_version").fetchone()[0]

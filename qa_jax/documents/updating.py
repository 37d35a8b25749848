"""Bringing an index up to date: which files are read again, kept as they are, or removed."""

import json
import logging
import os
from collections.abc import Sequence, Set
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from qa_jax.data.text.tokenizer import without_surrogates
from qa_jax.documents.database import replace_passages
from qa_jax.documents.formats import EXTRACTION, UnreadableForNowError, read_document
from qa_jax.documents.passages import make_passages
from qa_jax.documents.sources import Document, Folder, Listing
from qa_jax.errors import MissingExtraError, UserError

log = logging.getLogger(__name__)


class Summary(NamedTuple):
    read: int
    unchanged: int
    skipped: int
    removed: int
    passages: int


class _Record(NamedTuple):
    """A row of the table `files`, after its path."""

    name: str = ""
    stamp: str = ""
    problem: str | None = None  # Why it is skipped.
    extraction: int = 0  # Which rules its text was extracted by.
    omissions: str = "[]"


class Update:
    """One pass: `take` each document that was found, then `finish`."""

    def __init__(self, database: Connection, encoding: str | None, warned: Set[str]) -> None:
        self._database, self._encoding, self._warned = database, encoding, warned
        self._unseen = {key: _Record(*row) for key, *row in database.execute("SELECT * FROM files")}
        self._read = self._unchanged = self._skipped = 0
        self.warnings: set[str] = set()
        self.changed = False

    def take(self, key: bytes, document: Document) -> None:
        before = self._unseen.get(key, _Record())
        try:
            stamp = _stamp(document, self._encoding)
            is_current = (before.stamp, before.extraction) == (stamp, EXTRACTION)
            with self._database:
                record = before if is_current else self._read_again(key, document, stamp)
                self._store(key, record._replace(name=document.name), before)
        except FileNotFoundError as error:  # A broken link, or just deleted, so it is removed.
            return self._skip(f"cannot read {document.name}: {error.strerror}")
        # After these, nothing is recorded. It keeps its passages, and is tried again next time.
        except OSError as error:
            record = _Record(problem=f"cannot read {document.name}: {error.strerror}")
        except MemoryError:
            record = _Record(problem=f"cannot read {document.name}: there is too little memory")
        except UnreadableForNowError as error:
            record = _Record(problem=str(error))
        self._unseen.pop(key, None)
        if record.problem:
            return self._skip(record.problem)
        self._unchanged += is_current
        self._read += not is_current
        for omission in json.loads(record.omissions):
            self._warn(f"{document.name}: {omission}")

    def finish(self, listing: Listing, expected: Sequence[Path] = ()) -> Summary:
        """Remove the files that are gone. An `expected` folder that is empty is never trusted."""
        filled = {identity for (identity,) in self._database.execute("SELECT * FROM folders")}
        for folder, reason in listing.unlisted.items():
            self._warn(f"Skipped: {reason}{'; keeping its passages' * self._keep(folder)}")
        for folder, identity in listing.empty.items():
            # Deleting a folder's files leaves the same folder. Unmounting it uncovers another.
            if (identity not in filled or folder.path in expected) and self._keep(folder):
                self._warn(
                    f"{folder.path} is empty, as a mount point would be; keeping its passages "
                    "until it is deleted or has files again"
                )
        with self._database:
            for table in ("files", "passages"):
                self._database.executemany(f"DELETE FROM {table} WHERE path = ?", zip(self._unseen))
            if filled != listing.filled:
                self._database.execute("DELETE FROM folders")
                self._database.executemany("INSERT INTO folders VALUES (?)", zip(listing.filled))
        self.changed |= bool(self._unseen)
        (passages,) = self._database.execute("SELECT count(*) FROM passages").fetchone()
        return Summary(self._read, self._unchanged, self._skipped, len(self._unseen), passages)

    def _read_again(self, key: bytes, document: Document, stamp: str) -> _Record:
        record = _Record(document.name, stamp, None, EXTRACTION)
        try:
            blocks, omissions = read_document(document.path, self._encoding)
        except (MissingExtraError, UnreadableForNowError):
            raise
        except UserError as error:
            blocks, omissions = [], []
            record = record._replace(problem=without_surrogates(str(error)))
        replace_passages(self._database, key, make_passages(blocks, document.title, document.name))
        return record._replace(omissions=json.dumps(omissions))

    def _store(self, key: bytes, record: _Record, before: _Record) -> None:
        if record != before:
            self._database.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)", (key, *record))
            self.changed = True

    def _skip(self, problem: str) -> None:
        self._warn(f"Skipped: {problem}")
        self._skipped += 1

    def _keep(self, folder: Folder) -> bool:
        """Spare the files that were in it. Whether there were any."""
        real, name = os.fsencode(f"{folder.real}{os.sep}"), f"{folder.path}{os.sep}"
        inside = [
            key
            for key, record in self._unseen.items()
            if key.startswith(real) or record.name.startswith(name)
        ]
        for key in inside:
            del self._unseen[key]
        return bool(inside)

    def _warn(self, message: str) -> None:
        self.warnings.add(message)
        if message not in self._warned:
            log.warning("%s", message)


def _stamp(document: Document, encoding: str | None) -> str:
    """Changes with the file's content or its permissions, even if its old date is put back."""
    status = document.path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {encoding} {document.title}"

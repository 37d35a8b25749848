"""The update of an index, in which each file is read again, kept as it is, or removed."""

import json
import logging
import os
from collections.abc import Iterable, Set
from sqlite3 import Connection
from typing import NamedTuple

from qa_jax.data.text.tokenizer import without_surrogates
from qa_jax.documents.database import Record, erase_remnants, records, replace_passages
from qa_jax.documents.formats import EXTRACTION, UnreadableForNowError, read_document
from qa_jax.documents.passages import make_passages
from qa_jax.documents.sources import Document, Listing, Place, file_stamp, real_path
from qa_jax.errors import MissingExtraError, UserError

log = logging.getLogger(__name__)


class Summary(NamedTuple):
    read: int
    unchanged: int
    skipped: int
    removed: int
    passages: int


class Update:
    """One pass over an index: `drop_missing`, and then `take` the documents that were found."""

    def __init__(self, database: Connection, encoding: str | None, warned: Set[str]) -> None:
        self._database, self._encoding, self._warned = database, encoding, warned
        self._records = records(database)
        self._read = self._unchanged = self._skipped = self._removed = 0
        self.warnings: set[str] = set()
        self.changed = False

    def drop_missing(self, listing: Listing, *, only_within: bool = False) -> None:
        """Remove the files that were not found, or set them aside if their folder may come back.

        With `only_within`, files outside the listing's sources are left as they are.
        """
        missing = self._records.keys() - listing.documents.keys()
        if only_within:
            within = (self._inside(source, missing) for source in listing.sources)
            missing = (missing & {os.fsencode(s.real) for s in listing.sources}).union(*within)
        filled = {identity for (identity,) in self._database.execute("SELECT * FROM folders")}
        away = dict(listing.unlisted)
        for folder, identity in listing.empty.items():
            # Deleting a folder's files leaves the same folder. Unmounting it uncovers another.
            if identity not in filled and self._inside(folder, missing):
                away[folder] = f"{folder.path} is empty, as a mount point would be"
        for reason in listing.unfollowed:
            self._warn(f"Skipped: {reason}")
        with self._database:
            for folder, reason in away.items():
                missing -= (inside := self._inside(folder, missing))
                self._warn(f"Skipped: {reason}{'; its files give no answers' * bool(inside)}")
                for key in inside:
                    record = self._records[key]
                    absence = f"{record.name} is in a folder that cannot be read just now"
                    self._store(key, record._replace(absence=absence))
            self._remove(missing)
            if filled != listing.filled and not only_within:
                self._database.execute("DELETE FROM folders")
                self._database.executemany("INSERT INTO folders VALUES (?)", zip(listing.filled))
        erase_remnants(self._database)

    def take(self, documents: Iterable[tuple[bytes, Document]]) -> Summary:
        for key, document in documents:
            self._take(key, document)
        erase_remnants(self._database)
        (passages,) = self._database.execute(
            "SELECT count(*) FROM passages JOIN files USING (path) WHERE absence IS NULL"
        ).fetchone()
        return Summary(self._read, self._unchanged, self._skipped, self._removed, passages)

    def _take(self, key: bytes, document: Document) -> None:
        before = self._records.get(key, Record())
        named = before._replace(name=document.name, label=document.label, absence=None)
        try:
            stamp = f"{file_stamp(document.path.stat())} {self._encoding} {document.title}"
            stamp += document.styles
            is_current = (before.stamp, before.extraction) == (stamp, EXTRACTION)
            is_current &= not before.problem or before.name == document.name  # Which it quotes.
            with self._database:
                record = named if is_current else self._read_again(key, document, stamp)
                self._store(key, record)
        except FileNotFoundError as error:  # A broken link, or just deleted.
            with self._database:
                self._remove({key} & self._records.keys())
            return self._skip(f"cannot read {document.name}: {error.strerror}")
        except (OSError, MemoryError, UnreadableForNowError) as error:
            cause = error.strerror if isinstance(error, OSError) else "there is too little memory"
            reason = str(error) if isinstance(error, UserError) else None
            reason = without_surrogates(reason or f"cannot read {document.name}: {cause}")
            with self._database:  # It keeps its old stamp, and so is tried again next time.
                self._store(key, named._replace(absence=reason))
            return self._skip(reason)
        if record.problem:
            return self._skip(record.problem)
        self._unchanged += is_current
        self._read += not is_current
        for omission in json.loads(record.omissions):
            self._warn(f"{document.name}: {omission}")

    def _read_again(self, key: bytes, document: Document, stamp: str) -> Record:
        if os.fsencode(real_path(document.path)) != key:  # Earlier files may have taken hours.
            raise UnreadableForNowError(f"{document.name} has just become a link")
        record = Record(document.name, stamp, None, EXTRACTION, label=document.label)
        try:
            blocks, omissions = read_document(document.path, self._encoding, document.folder)
        except (MissingExtraError, UnreadableForNowError):
            raise
        except UserError as error:
            blocks, omissions = [], []
            record = record._replace(problem=without_surrogates(str(error)))
        replace_passages(self._database, key, make_passages(blocks, document.title, document.name))
        return record._replace(omissions=json.dumps(omissions))

    def _inside(self, folder: Place, keys: Iterable[bytes]) -> set[bytes]:
        real, name = os.fsencode(f"{folder.real}{os.sep}"), f"{folder.path}{os.sep}"
        return {k for k in keys if k.startswith(real) or self._records[k].name.startswith(name)}

    def _store(self, key: bytes, record: Record) -> None:
        if record != self._records.get(key):
            row = (key, *record)
            self._database.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
            self.changed = True

    def _remove(self, keys: Set[bytes]) -> None:
        for table in ("files", "passages"):
            self._database.executemany(f"DELETE FROM {table} WHERE path = ?", zip(keys))
        self._removed += len(keys)
        self.changed |= bool(keys)

    def _skip(self, problem: str) -> None:
        self._warn(f"Skipped: {problem}")
        self._skipped += 1

    def _warn(self, message: str) -> None:
        self.warnings.add(message)
        if message not in self._warned:
            log.warning("%s", message)

"""What has been found for a table so far, kept in the cache so that nothing is read twice."""

import contextlib
import functools
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from qa_jax.files import atomic_write, cache_folder, fingerprint, writing

Entries: TypeAlias = Mapping[str, Sequence[Any]]


class Journal:
    """One table's entries, each under a fingerprint of all that decided it.

    Each file that we wrote has an entry too, under the hash of its content. That hash is also kept
    in a hidden file beside it, which outlasts the cache.
    """

    def __init__(self, table: Path | None) -> None:
        name = f"{fingerprint(str(table.resolve()))}.jsonl" if table else None
        self._path = cache_folder() / "extractions" / name if name else None
        self._known = (
            _entries(self._path.read_bytes()) if self._path and self._path.exists() else {}
        )
        self._used: dict[str, Sequence[Any]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._known

    def __getitem__(self, key: str) -> Sequence[Any]:
        return self._used.setdefault(key, self._known[key])

    @functools.cached_property
    def has_earlier_cells(self) -> bool:
        """Tell whether it has a cell as release 0.3 stored it: a text, score, page and sentence."""
        return any(len(entry) == 4 for entry in self._known.values())

    def add(self, entries: Entries) -> None:
        self._used.update(entries)
        self._append(entries)

    def wrote(self, path: Path) -> bool:
        """Return whether a file is as we left it. If it has moved, take over its old journal."""
        if not (self._path and path.is_file()):
            return False
        if (key := content_hash(path)) not in self:
            for other in self._path.parent.glob("*.jsonl"):
                if key.encode() in (content := other.read_bytes()):
                    self._append(_entries(content))
        stamp = _stamp_of(path)
        return key in self or (stamp.is_file() and stamp.read_bytes() == key.encode())

    @contextlib.contextmanager
    def recording(self, path: Path) -> Iterator[Path]:
        """Yield a draft of a file, which is known as ours before it takes that file's place."""
        with atomic_write(path) as draft:
            yield draft
            self._append({(key := content_hash(draft)): ()})
        with atomic_write(_stamp_of(path)) as draft:
            draft.write_text(key)

    def close(self, *files: Path) -> None:
        """Forget all but the entries that were used, and those of the files that we wrote."""
        ours = (key for key in map(content_hash, filter(Path.is_file, files)) if key in self)
        if self._path:
            with atomic_write(self._path) as draft:
                draft.write_text(_lines(self._used | dict.fromkeys(ours, ())))

    def _append(self, entries: Entries) -> None:
        self._known.update(entries)
        if self._path and entries:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with writing(self._path), self._path.open("a") as file:
                file.write(_lines(entries))


def content_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stamp_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def _entries(content: bytes) -> dict[str, Sequence[Any]]:
    entries: dict[str, Sequence[Any]] = {}
    for line in content.splitlines():
        with contextlib.suppress(ValueError, TypeError):  # A kill may cut the last.
            key, *entries[key] = json.loads(line)
    return entries


def _lines(entries: Entries) -> str:
    return "".join(f"\n{json.dumps([key, *entry])}" for key, entry in entries.items())

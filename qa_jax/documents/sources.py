"""Which files the named files and folders hold, and which of them a pattern means."""

import fnmatch
import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

from qa_jax.data.text.tokenizer import without_surrogates
from qa_jax.documents.formats import is_document
from qa_jax.errors import UserError

log = logging.getLogger(__name__)

Patterns: TypeAlias = str | Sequence[str] | None

_MOST_KINDS = 8
_MOST_FOLDERS_IN_A_TITLE = 2
_COUNTER = re.compile(r"\d{1,2}")  # As a name, it says nothing, and would match "COVID-19".
_JOINING_WORDS = re.compile(r"_+|(?<=[^\W\d])-(?=[^\W\d])")  # But not the hyphen of INV-204.


class Document(NamedTuple):
    path: Path  # As the user would write it.
    title: str  # Its name as words, after those of its folders within the one that was named.

    @property
    def name(self) -> str:
        return without_surrogates(str(self.path))


class Folder(NamedTuple):
    path: Path
    real: Path  # Absolute, and through any links.
    titles: tuple[str, ...] = ()


@dataclass
class Listing:
    """All that a walk found. Hidden files, and those that Office locks with, are passed over."""

    documents: dict[bytes, Document] = field(default_factory=dict)  # Under their real paths.
    unlisted: dict[Folder, str] = field(default_factory=dict)  # Each with the reason.
    empty: dict[Folder, str] = field(default_factory=dict)  # Each with its identity on the disk.
    others: Counter[str] = field(default_factory=Counter)  # Files of other kinds, by their ending.
    filled: set[str] = field(default_factory=set)  # The identities of all other folders.

    @classmethod
    def of(cls, sources: Sequence[Path]) -> "Listing":
        listing = cls()
        for source in sources:
            if os.path.exists(source) and not source.is_dir():  # noqa: PTH110 (Path would raise)
                listing._add(source, _real(source), ())
                continue
            waiting = [Folder(source, _real(source))]
            while waiting:  # Without recursion, since folders may be nested to any depth.
                folder = waiting.pop()
                try:
                    waiting += reversed(listing._enter(folder))
                except OSError as error:
                    listing.unlisted[folder] = f"cannot list {folder.path}: {error.strerror}"
        return listing

    def _enter(self, folder: Folder) -> list[Folder]:
        """Takes its documents, and returns its folders."""
        status, inner = folder.path.stat(), []
        if (identity := f"{status.st_dev}:{status.st_ino}") in self.filled:
            return []  # A link has led here before.
        with os.scandir(folder.path) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        if entries:
            self.filled.add(identity)
        else:
            self.empty[folder] = identity
        for entry in (entry for entry in entries if not entry.name.startswith((".", "~$"))):
            path, is_link = folder.path / entry.name, entry.is_symlink()
            real = _real(path) if is_link else folder.real / entry.name
            is_broken = is_link and not os.path.exists(path)  # noqa: PTH110
            if is_document(path) and (is_broken or entry.is_file()):
                self._add(path, real, folder.titles)
            elif is_broken or entry.is_dir():
                titles = (*folder.titles, entry.name)[-_MOST_FOLDERS_IN_A_TITLE:]
                if is_link and folder.real.is_relative_to(real):
                    self.unlisted[Folder(path, path)] = f"{path} links to a folder that it is in"
                else:
                    inner.append(Folder(path, real, titles))
            else:
                self.others[path.suffix.lower() or path.name] += 1
        return inner

    def _add(self, path: Path, real: Path, folders: Sequence[str]) -> None:
        names = (name for name in (*folders, path.stem) if not _COUNTER.fullmatch(name))
        title = _JOINING_WORDS.sub(" ", " > ".join(names))
        self.documents.setdefault(os.fsencode(real), Document(path, without_surrogates(title)))


def find_documents(sources: Sequence[Path]) -> Listing:
    """Refuses sources that do not exist, or that hold no document."""
    for source in sources:
        if not source.exists():
            raise UserError(f"{source} does not exist")
    if not (listing := Listing.of(sources)).documents:
        given = ", ".join(map(str, sources))
        cause = f"{given} holds no text, Markdown, HTML, PDF or Office file"
        raise UserError(next(iter(listing.unlisted.values()), cause))
    if listing.others:
        kinds = ", ".join(f"{n:,} {kind}" for kind, n in listing.others.most_common(_MOST_KINDS))
        more = " and more" * (len(listing.others) > _MOST_KINDS)
        log.info("Passing over files of other kinds: %s%s", kinds, more)
    return listing


def matcher(patterns: Patterns) -> Callable[[str], bool]:
    """Whether a glob matches a file's name, the end of its path, or a folder that it is in."""
    globs = [
        _plain(glob) for glob in ([patterns] if isinstance(patterns, str) else patterns or "*")
    ]

    def matches(file: str) -> bool:
        path = f"/{_plain(file)}/"
        # A file's own name may hold brackets, which a glob would take for a set of letters.
        return any(f"/{g}/" in path or fnmatch.fnmatchcase(path, f"*/{g}/*") for g in globs)

    return matches


def _plain(path: str) -> str:
    return unicodedata.normalize("NFC", Path(path).as_posix().strip("/").casefold())


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))

"""The listing of the documents that the named files and folders hold."""

import contextlib
import functools
import itertools
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple

from qa_jax.data.text.tokenizer import without_surrogates
from qa_jax.documents.formats import WEB_PAGES, is_document
from qa_jax.errors import UserError
from qa_jax.files import fingerprint

log = logging.getLogger(__name__)

_MOST_KINDS = 8
_MOST_FOLDERS_IN_A_TITLE = 2
_COUNTER = re.compile(r"\d{1,2}")  # As a name, it says nothing, and would match "COVID-19".
_JOINING_WORDS = re.compile(r"_+|(?<=[^\W\d])-(?=[^\W\d])")  # But not the hyphen of INV-204.


class Document(NamedTuple):
    path: Path  # As the user would write it.
    title: str  # Its name as words, after those of its folders within the one that was named.
    label: str  # Its path from the folder that was named, which says nothing of where that is.
    folder: Path | None = None  # For a web page, the one that was named.
    styles: str = ""  # And a fingerprint of the style sheets there, which may hide its text.

    @property
    def name(self) -> str:
        return without_surrogates(str(self.path))


class Place(NamedTuple):
    """A file or folder that the walk has reached."""

    path: Path
    real: Path  # Absolute, and through any links.
    label: PurePath = PurePath()
    titles: tuple[str, ...] = ()


@dataclass
class Listing:
    """The result of a walk, which passes over hidden files and Office's lock files."""

    sources: Sequence[Place]  # The files and folders that were named.
    documents: dict[bytes, Document] = field(default_factory=dict)  # Under their real paths.
    unlisted: dict[Place, str] = field(default_factory=dict)  # Each with the reason.
    unfollowed: list[str] = field(default_factory=list)  # For each link, the reason.
    empty: dict[Place, str] = field(default_factory=dict)  # Each with its identity on the disk.
    others: Counter[str] = field(default_factory=Counter)  # Files of other kinds, by their ending.
    filled: set[str] = field(default_factory=set)  # The identities of all other folders.
    _labels: set[str] = field(default_factory=set)
    _sheets: list[Path] = field(default_factory=list)

    @classmethod
    def of(cls, sources: Sequence[Path]) -> "Listing":
        listing = cls(list(map(Place, sources, map(real_path, sources), _labels_of(sources))))
        # For a page that is named alone, whose folder may be too large to walk.
        sheets_in = functools.cache(lambda at: sorted([*at.glob("*.css"), *at.glob("*/*.css")]))
        for source in listing.sources:
            known, listing._sheets = len(listing.documents), []
            if os.path.exists(source.path) and not source.path.is_dir():  # noqa: PTH110 (no raise)
                listing._add(source)
                if source.path.suffix.lower() in WEB_PAGES:
                    listing._note_styles(known, None, sheets_in(source.path.parent))
            else:
                listing._walk(source)
                listing._note_styles(known, source.path, listing._sheets)
        return listing

    def require_documents(self) -> None:
        """Refuse sources that do not exist, or that hold no document."""
        for source in self.sources:
            if not source.path.exists():
                raise UserError(f"{source.path} does not exist")
        if not self.documents:
            given = ", ".join(str(source.path) for source in self.sources)
            cause = f"{given} holds no text, Markdown, HTML, PDF, Office or mail file"
            raise UserError(next(iter([*self.unlisted.values(), *self.unfollowed]), cause))
        if self.others:
            kinds = ", ".join(f"{n:,} {kind}" for kind, n in self.others.most_common(_MOST_KINDS))
            more = " and more" * (len(self.others) > _MOST_KINDS)
            log.info("Passing over files of other kinds: %s%s", kinds, more)

    def _walk(self, source: Place) -> None:
        waiting = [source]
        while waiting:  # Without recursion, since folders may be nested to any depth.
            folder = waiting.pop()
            try:
                waiting += reversed(self._enter(folder))
            except OSError as error:
                self.unlisted[folder] = f"cannot list {folder.path}: {error.strerror}"

    def _note_styles(self, known: int, folder: Path | None, sheets: Iterable[Path]) -> None:
        """Give the web pages after the first `known` documents their folder and its sheets."""
        stamps = []
        for sheet in sheets:
            with contextlib.suppress(OSError):
                stamps.append(f"{sheet.name} {file_stamp(sheet.stat())}")
        styles = fingerprint(stamps)
        for key in list(itertools.islice(reversed(self.documents), len(self.documents) - known)):
            if (document := self.documents[key]).path.suffix.lower() in WEB_PAGES:
                self.documents[key] = document._replace(folder=folder, styles=styles)

    def _enter(self, folder: Place) -> list[Place]:
        """Add a folder's documents, and return its subfolders."""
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
            real = real_path(path) if is_link else folder.real / entry.name
            found = Place(path, real, folder.label / entry.name, folder.titles)
            is_broken = is_link and not os.path.exists(path)  # noqa: PTH110
            is_file = is_document(path) and (is_broken or entry.is_file())
            if not (is_file or is_broken or entry.is_dir()):
                self.others[path.suffix.lower() or path.name] += 1
                self._sheets += [path] * (path.suffix.lower() == ".css")
            elif is_link and folder.real.is_relative_to(real):
                self.unfollowed.append(f"{path} links to a folder that it is in")
            elif is_link and not any(real.is_relative_to(named.real) for named in self.sources):
                self.unfollowed.append(f"{path} links outside its folder; to read {real}, name it")
            elif is_file:
                self._add(found)
            else:
                titles = (*folder.titles, entry.name)[-_MOST_FOLDERS_IN_A_TITLE:]
                inner.append(found._replace(titles=titles))
        return inner

    def _add(self, file: Place) -> None:
        if (key := os.fsencode(file.real)) in self.documents:
            return
        names = (name for name in (*file.titles, file.path.stem) if not _COUNTER.fullmatch(name))
        title, label, copy = _JOINING_WORDS.sub(" ", " > ".join(names)), file.label, 1
        while (shown := without_surrogates(label.as_posix())) in self._labels:
            label = file.label.with_stem(f"{file.label.stem} ({(copy := copy + 1)})")
        self._labels.add(shown)
        self.documents[key] = Document(file.path, without_surrogates(title), shown)


def file_stamp(status: os.stat_result) -> str:
    """Return a mark that changes with a file's content or mode, even if its date is put back."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def real_path(path: Path) -> Path:
    """Return the absolute path, through any links. A shell's pipe is known only by its link."""
    is_pipe = os.path.exists(path) and path.is_fifo()  # noqa: PTH110
    return path.absolute() if is_pipe else Path(os.path.realpath(path))


def _labels_of(sources: Sequence[Path]) -> list[PurePath]:
    """Return each source's name, after its folder's if another has that name too."""
    counts = Counter(source.name for source in set(sources))
    ends = (source.parts[-min(2, counts[source.name]) :] for source in sources)
    return [PurePath(*(part for part in end if part not in ("..", os.sep))) for end in ends]

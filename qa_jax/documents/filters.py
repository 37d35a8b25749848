"""The filters that choose documents by a pattern, a path or a part of a name."""

import fnmatch
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import TypeAlias

from qa_jax.errors import UserError

Patterns: TypeAlias = str | Sequence[str] | None


class ExactName(str):
    """A document's whole name, which matches no other, whatever signs it holds."""


def matcher(patterns: Patterns) -> Callable[[str], bool]:
    """Return a test of whether a glob matches a file's name, the end of its path, or a folder."""
    if isinstance(patterns, ExactName):
        return patterns.__eq__
    globs = [_plain(glob) for glob in _several(patterns) or "*"]

    def matches(file: str) -> bool:
        path = f"/{_plain(file)}/"
        # A file's own name may hold brackets, which a glob would take for a set of letters.
        return any(f"/{g}/" in path or fnmatch.fnmatchcase(path, f"*/{g}/*") for g in globs)

    return matches


def matching(patterns: Patterns, labels: dict[str, str]) -> set[str]:
    """Return the names that the patterns mean. `labels` has the end of each name, under that name.

    What is no glob, and no whole name of a file or folder, is looked for without accents or
    punctuation: in the files' own names, or else in their labels, or else there word by word.
    """
    found: set[str] = set()
    for pattern in _several(patterns):
        is_exact = isinstance(pattern, ExactName)
        glob = f"*{pattern}" if re.fullmatch(r"\.\w+", pattern) and not is_exact else pattern
        names = set(filter(matcher(glob), labels))
        if not (names or is_exact or re.search(r"[*?]", glob)):
            own = {name: _parts(label)[-1] for name, label in labels.items()}
            tries = (([pattern], own), ([pattern], labels), (pattern.split(), labels))
            names = next(filter(None, itertools.starmap(_holding, tries)), set())
        found |= names
    return found


class PathFinder:
    """The documents' names, looked up by a path or by as much of its end as is needed."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_last_part: dict[str, list[str]] = {}
        for name in names:
            self._by_last_part.setdefault(_parts(name)[-1], []).append(name)

    def name_of(self, file: str, place: str) -> str:
        """Return the name of the one document that `file` means. The user wrote it at `place`."""
        parts = _parts(file)
        alike = self._by_last_part.get(parts[-1], [])
        found = [name for name in alike if Path(name).absolute() == Path(file).absolute()]
        found = found or [n for n in alike if _parts(Path(n).absolute())[-len(parts) :] == parts]
        # A path from a drive is another machine's, so only its end can match.
        for length in range(len(parts), 0, -1) if PureWindowsPath(file).drive else ():
            found = found or [n for n in alike if _parts(n)[-length:] == parts[-length:]]
        if len(found) != 1:
            count = "several" if found else "none"
            raise UserError(f"{place}: {file!r} is {count} of the documents")
        return found[0]


def _several(patterns: Patterns) -> Sequence[str]:
    return [patterns] if isinstance(patterns, str) and patterns else patterns or ()


def _holding(pieces: Sequence[str], texts: dict[str, str]) -> set[str]:
    wanted = list(filter(None, map(_letters, pieces)))
    letters = zip(texts, map(_letters, texts.values()), strict=True)
    return {name for name, own in letters if wanted and all(piece in own for piece in wanted)}


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", text.casefold()))


def _parts(path: str | Path) -> list[str]:
    return _plain(path).split("/")


def _plain(path: str | Path) -> str:
    """Return a path in one spelling, whatever its letter case or the system it was typed on."""
    forward = Path(str(path).replace("\\", "/")).as_posix()
    return unicodedata.normalize("NFC", forward.strip("/").casefold())

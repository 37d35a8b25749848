"""What the kernels' trials found, kept in the cache so that each is needed only once."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from qa_jax.files import DamagedFileError, cache_folder, read_record


class Verdict(NamedTuple):
    passed: bool
    reason: str
    is_final: bool = False  # Only these are kept. Any other trouble may have passed by next time.


def verdicts_folder() -> Path:
    return cache_folder() / "trials"


def stored_verdicts() -> Iterator[tuple[dict[str, Any], Verdict]]:
    """Each with the request that it answers, oldest first."""
    for path in sorted(verdicts_folder().glob("*.json"), key=lambda path: path.stat().st_mtime):
        with contextlib.suppress(DamagedFileError):
            record = read_record(path)
            yield record, Verdict(*record["verdict"])


def forget_verdicts() -> int:
    """Returns how many there were."""
    paths = list(verdicts_folder().glob("*.json"))
    for path in paths:
        path.unlink()
    return len(paths)

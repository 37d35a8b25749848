"""Results kept under a fingerprint of all that they depend on."""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from qa_jax.files import FORMAT, DamagedFileError, atomic_write, cache_folder, fingerprint

log = logging.getLogger(__name__)
T = TypeVar("T")

# Raise this when tokenising, tagging or reading changes its results.
REVISION = 3


def cached(
    kind: str, inputs: object, write: Callable[[Path], None], read: Callable[[Path], T]
) -> T:
    """Read the folder that `write` fills, calling it first if the folder is missing or damaged."""
    folder = cache_folder() / kind / fingerprint(REVISION, FORMAT, inputs)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):  # Runs started side by side do the work once.
        if folder.exists():
            try:
                return read(folder)
            except (DamagedFileError, FileNotFoundError) as error:
                log.warning("Rebuilding part of the cache: %s", error)
                shutil.rmtree(folder)
        with atomic_write(folder) as draft:
            draft.mkdir()
            write(draft)
        return read(folder)

"""Stored files: where the cache lives, atomic writes, and the format version each carries."""

import contextlib
import hashlib
import io
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from qa_jax.errors import UserError, first_line

FORMAT = 1


class DamagedFileError(UserError):
    """A file that we wrote no longer reads."""

    def __init__(self, path: Path, cause: BaseException) -> None:
        super().__init__(f"{path} is damaged ({first_line(cause)})")


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("QA_JAX_CACHE") or base / "qa_jax").absolute()


def fingerprint(*parts: object) -> str:
    """A short hash of arrays and JSON values, the same on every machine."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else json.dumps(part).encode())
    return digest.hexdigest()[:20]


@contextlib.contextmanager
def published(path: Path) -> Iterator[Path]:
    """A place to write a file or folder, which becomes `path` only once it is complete."""
    path = path.absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=path.parent))
    try:
        yield scratch / path.name
        (scratch / path.name).replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} already exists; choose a new or empty folder")
    if folder.resolve() == Path.cwd() or folder.is_mount():  # A rename cannot take their place.
        raise UserError(f"{folder} is in use; choose a new folder inside it")


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    with published(path) as draft:
        draft.write_text(json.dumps({"format": FORMAT, **record}, indent=2) + "\n")


def read_record(path: Path) -> dict[str, Any]:
    try:
        return _without_version(path, json.loads(path.read_bytes()))
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedFileError(path, error) from error


def write_arrays(
    path: Path,
    record: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    *,
    compress: bool = True,
) -> None:
    """One .npz of arrays and a JSON record. The zip's checksums reveal any later damage."""
    encoded = np.frombuffer(json.dumps({"format": FORMAT, **record}).encode(), np.uint8)
    with published(path) as draft:
        save: Any = np.savez_compressed if compress else np.savez
        save(draft, record=encoded, **arrays)


def read_arrays(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    content = io.BytesIO(path.read_bytes())
    try:
        with np.lib.npyio.NpzFile(content) as stored:
            arrays = dict(stored)
        return _without_version(path, json.loads(arrays.pop("record").tobytes())), arrays
    except (UserError, MemoryError):
        raise
    except Exception as error:  # A changed byte can fail zipfile, zlib or NumPy in a dozen ways.
        raise DamagedFileError(path, error) from error


def _without_version(path: Path, record: dict[str, Any]) -> dict[str, Any]:
    if record["format"] > FORMAT:
        raise UserError(f"{path} is in format {record['format']}; upgrade qa_jax to open it")
    return {key: value for key, value in record.items() if key != "format"}

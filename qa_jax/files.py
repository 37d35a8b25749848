"""Stored files: where the cache lives, atomic writes, versions and checksums."""

import atexit
import contextlib
import errno
import functools
import hashlib
import io
import json
import logging
import os
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from qa_jax.errors import UserError, first_line

log = logging.getLogger(__name__)

FORMAT = 4
PARTIAL = ".partial-"
_SCRATCH_LETTERS = 8
_CACHE_NAME = "qa_jax"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_WITH_USERS_TEXT = ("corpora", "extractions", "indexes", "rows", "vectors", "vocabularies")


class DamagedFileError(UserError):
    """The error for a file that we wrote and that no longer reads."""

    def __init__(self, path: Path, cause: BaseException) -> None:
        super().__init__(f"{path} is damaged ({first_line(cause)})")


def cache_folder() -> Path:
    """Return the cache's folder. Only its owner can read the parts that hold users' text."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = _usable(Path(os.environ.get("QA_JAX_CACHE") or base / _CACHE_NAME).absolute())
    _make_private(cache)  # Again, since it may be deleted while we run.
    return cache


@functools.cache
def _usable(cache: Path) -> Path:
    """Return the cache if it can be used, or else a folder that lasts as long as this process."""
    try:
        _make_private(cache)
        tempfile.TemporaryFile(dir=cache).close()
    except OSError as error:
        log.warning(
            "Nothing will be cached, as %s cannot be written or kept private (%s); "
            "QA_JAX_CACHE moves it",
            cache,
            error.strerror,
        )
        cache = Path(tempfile.mkdtemp(prefix="qa_jax-"))
        atexit.register(shutil.rmtree, cache, ignore_errors=True)
    return cache


def _make_private(cache: Path) -> None:
    cache.mkdir(0o700, parents=True, exist_ok=True)
    # A folder of the user's choosing, such as /tmp, may have other uses, and keeps its permissions.
    ours = [cache] if cache.name == _CACHE_NAME else [cache / part for part in _WITH_USERS_TEXT]
    for folder in ours:
        folder.mkdir(0o700, exist_ok=True)
        if folder.stat().st_mode & 0o077:
            folder.chmod(0o700)


def shipped_folder(name: str, in_wheel: str) -> Path:
    """Find a folder at the top of the checkout, which a wheel carries inside the package."""
    package = Path(__file__).resolve().parent
    return package / in_wheel if (package / in_wheel).is_dir() else package.parent / name


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a stored record that lacks a key, or has a value of another kind, as damaged."""
    try:
        yield
    except KeyError as error:
        raise DamagedFileError(path, ValueError(f"{error} is missing")) from error
    except (ValueError, TypeError, AttributeError, IndexError) as error:
        raise DamagedFileError(path, error) from error


@contextlib.contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Put `path` in the error of a full disk, which names no file, or only a draft."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM and (not error.filename or PARTIAL in str(error.filename)):
            error.filename = str(path)
        raise


def checksums(folder: Path, names: Iterable[str]) -> dict[str, int]:
    def checksum(path: Path) -> int:
        with path.open("rb") as file:  # In pieces, as a checkpoint's file may have a gigabyte.
            pieces = iter(lambda: file.read(2**20), b"")
            return functools.reduce(lambda total, piece: zlib.crc32(piece, total), pieces, 0)

    return {name: checksum(folder / name) for name in names}


def verify(folder: Path, expected: Mapping[str, int]) -> None:
    for name, checksum in expected.items():
        if not (folder / name).is_file() or checksums(folder, [name])[name] != checksum:
            raise DamagedFileError(folder, ValueError(f"{name} is missing or changed"))


def fingerprint(*parts: object) -> str:
    """Return a short hash of arrays and JSON values, the same on every machine."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else json.dumps(part).encode())
    return digest.hexdigest()[:20]


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a place to write a file or folder, which becomes `path` only once it is complete."""
    path = path.absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(path.parent, "[a-z0-9_]" * _SCRATCH_LETTERS)
    scratch = path.with_name(PARTIAL + secrets.token_hex(_SCRATCH_LETTERS // 2))
    with writing(path), _owning(scratch):
        scratch.mkdir()
        yield scratch / path.name
        (scratch / path.name).replace(path)


@contextlib.contextmanager
def _owning(scratch: Path) -> Iterator[None]:
    """Lock a scratch folder, and remove it after. A killed writer's lock is released."""
    lock = scratch.with_name(f"{scratch.name}.lock")
    with FileLock(lock).acquire(blocking=False):
        try:
            yield
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            lock.unlink(missing_ok=True)


def remove_abandoned(folder: Path, pattern: str = "*") -> None:
    """Clear away what killed writers left. In a folder of the user's, give a narrow pattern."""
    for scratch in filter(Path.is_dir, folder.glob(PARTIAL + pattern)):
        with contextlib.suppress(Timeout, PermissionError), _owning(scratch):
            pass


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} already exists; choose a new or empty folder")
    if folder.resolve() == Path.cwd() or folder.is_mount():  # A rename cannot take their place.
        raise UserError(f"{folder} is in use; choose a new folder inside it")


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    content = json.loads(json.dumps({"format": FORMAT, **record}))
    with atomic_write(path) as draft:
        draft.write_text(json.dumps(content | {"checksum": fingerprint(content)}, indent=2) + "\n")


def read_record(path: Path) -> dict[str, Any]:
    return read_versioned_record(path)[1]


def read_versioned_record(path: Path) -> tuple[int, dict[str, Any]]:
    with reading(path):
        content = json.loads(path.read_bytes())
        checksum, record = content.pop("checksum", None), _without_version(path, content)
        # Format 1 had no checksum.
        if (checksum or content["format"] > 1) and checksum != fingerprint(content):
            raise ValueError("it does not match its checksum")
        return content["format"], record


def write_arrays(
    path: Path,
    record: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    *,
    compress: bool = True,
) -> None:
    """Write arrays and a JSON record as one .npz, whose checksums reveal any later damage."""
    encoded = np.frombuffer(json.dumps({"format": FORMAT, **record}).encode(), np.uint8)
    with atomic_write(path) as draft:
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

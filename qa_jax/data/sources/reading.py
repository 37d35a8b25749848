"""Readers of users' files as text and JSON values, within stated limits."""

import contextlib
import gzip
import io
import json
import re
import zlib
from collections import Counter
from pathlib import Path
from typing import Any, BinaryIO

from qa_jax.errors import UserError, first_line

MAX_FILE_BYTES = 2**30
_BLOCK_BYTES = 2**18
_MOST_BROKEN_LINES = 100
_NEXT_ROW = re.compile(r"\{[^\n]+\n\s*(?=\{)")
_GZIP_MAGIC = b"\x1f\x8b"
_SPACE = re.compile(r"[ \t\r\n]*")


def read_text(path: str | Path) -> str:
    """Read a UTF-8 file, gzipped or not, with its line ends as they are."""
    return decode(read_bytes(path), path)


def read_bytes(path: str | Path) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            if Path(path).expanduser().stat().st_size > MAX_FILE_BYTES:
                raise _too_large(path)
            is_gzipped = file.peek(2).startswith(_GZIP_MAGIC)
            return read_stream(gzip.GzipFile(fileobj=file) if is_gzipped else file, path)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise UserError(f"{path} is a cut or damaged gzip file ({first_line(error)})") from error
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error


def read_stream(stream: BinaryIO | gzip.GzipFile, name: str | Path) -> bytes:
    # In blocks, since `read` sets aside as much memory as it is asked for.
    content = io.BytesIO()
    while block := stream.read(_BLOCK_BYTES):
        content.write(block)
        if content.tell() > MAX_FILE_BYTES:
            raise _too_large(name)
    return content.getvalue()


def decode(
    content: bytes, name: str | Path, encoding: str | None = None, remedy: str = "save it as UTF-8"
) -> str:
    """Decode a file. `encoding` is for text that is not UTF-8, so that a folder may hold both."""
    if encoding and b"\0" not in content:
        with contextlib.suppress(UnicodeDecodeError):
            return content.decode("utf-8-sig")
    try:
        text = content.decode(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError as error:
        place = f" (byte {error.start})" if isinstance(error, UnicodeDecodeError) else ""
        raise UserError(f"{name} is not {encoding or 'UTF-8'}{place}; {remedy}") from error
    except LookupError as error:
        raise UserError(f"{name}: {encoding!r} is not the name of a text encoding") from error
    if "\0" in text:
        raise UserError(f"{name} holds NUL bytes, as UTF-16 and binary files do; {remedy}")
    return text


def json_values(text: str, name: str) -> list[tuple[int, Any]]:
    """Parse each top-level value, with its first line: one for JSON, one a row for JSON Lines.

    A value that does not parse is given as a UserError, and JSON Lines go on at the next line.
    """
    # pandas writes an empty cell as NaN.
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_constant=lambda _: None)
    values: list[tuple[int, Any]] = []
    line, counted, at, broken = 1, 0, 0, 0
    while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            value, broken = UserError(f"{name}, {_describe(error, line)}"), broken + 1
            following = _NEXT_ROW.match(text, at) if broken < _MOST_BROKEN_LINES else None
            at = following.end() if following else len(text)
        values.append((line, value))
    if not values:
        raise UserError(f"{name} is empty")
    return values


def _describe(error: Exception, line: int) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"line {error.lineno}, column {error.colno}: broken or cut JSON ({error.msg})"
    problem = (
        "the JSON is nested too deeply" if isinstance(error, RecursionError) else first_line(error)
    )
    return f"line {line}: {problem}"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key[:80]!r} is repeated")
    return record


def _too_large(name: str | Path) -> UserError:
    return UserError(f"{name} is over the limit of {MAX_FILE_BYTES // 2**20} MiB; split it")

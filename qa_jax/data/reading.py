"""Users' files to text and JSON values, within stated limits."""

import gzip
import json
import re
import zlib
from collections import Counter
from pathlib import Path
from typing import Any, BinaryIO

from qa_jax.errors import UserError, first_line

MAX_FILE_BYTES = 2**30
_GZIP_MAGIC = b"\x1f\x8b"
_SPACE = re.compile(r"[ \t\r\n]*")


def read_text(path: str | Path) -> str:
    """A UTF-8 file, gzipped or not, with its line ends as they are."""
    try:
        with Path(path).expanduser().open("rb") as file:
            if Path(path).expanduser().stat().st_size > MAX_FILE_BYTES:
                raise _too_large(path)
            if file.peek(2).startswith(_GZIP_MAGIC):
                return read_stream(gzip.GzipFile(fileobj=file), path)
            return read_stream(file, path)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise UserError(f"{path} is a cut or damaged gzip file ({first_line(error)})") from error
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error


def read_stream(stream: BinaryIO | gzip.GzipFile, name: str | Path) -> str:
    content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise _too_large(name)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{name} is not UTF-8 (byte {error.start}); save it as UTF-8") from error
    if "\0" in text:
        raise UserError(f"{name} holds NUL bytes, as UTF-16 and binary files do; save it as UTF-8")
    return text


def read_json_values(path: str | Path) -> list[tuple[int, Any]]:
    """Each top-level value and its first line: one for JSON, one a row for JSON Lines."""
    text, decoder = read_text(path), json.JSONDecoder(object_pairs_hook=_without_repeats)
    values, line, counted, at = [], 1, 0, 0
    while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            raise UserError(f"{path}, {place}: broken or cut JSON ({error.msg})") from error
        except RecursionError as error:
            raise UserError(f"{path}, line {line}: the JSON is nested too deeply") from error
        except ValueError as error:
            raise UserError(f"{path}, line {line}: {first_line(error)}") from error
        values.append((line, value))
    if not values:
        raise UserError(f"{path} is empty")
    return values


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key[:80]!r} is repeated")
    return record


def _too_large(name: str | Path) -> UserError:
    return UserError(f"{name} is over the limit of {MAX_FILE_BYTES // 2**20} MiB; split it")

"""The default vectors, downloaded once. A cut download carries on where it stopped."""

import contextlib
import hashlib
import http.client
import logging
import os
import urllib.error
import urllib.request
import zipfile
import zlib
from pathlib import Path

from filelock import FileLock

from qa_jax.data.progress import progress_bar
from qa_jax.errors import UserError, first_line
from qa_jax.files import cache_folder, writing

log = logging.getLogger(__name__)

_NAME = "glove.840B.300d.zip"
# GloVe's authors publish the vectors in both places.
URLS = (
    f"{os.environ.get('HF_ENDPOINT', 'https://huggingface.co')}/stanfordnlp/glove/resolve/main/{_NAME}",
    f"https://nlp.stanford.edu/data/{_NAME}",
)
SHA256 = "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f"
TEXT_SHA256 = "9641ef45628fd8c5c0bc555c8944f7bad7bce36ae7be3cafff0bb109fe60883e"


def glove_archive() -> Path:
    return cache_folder() / "downloads" / _NAME


def download_glove() -> None:
    archive, problems = glove_archive(), []
    archive.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(archive.with_suffix(".lock")):
        for number, url in enumerate(URLS):
            if archive.exists():
                return
            # A file for each host, so that one's bytes can never spoil another's.
            unfinished = archive.with_suffix(f".unfinished-{number}")
            try:
                _fetch_the_rest(url, unfinished)
                _require_checksum(unfinished)
            except (OSError, http.client.HTTPException, ValueError) as error:
                problems.append(f"{url}: {first_line(error)}")
                continue
            unfinished.replace(archive)
            for other in archive.parent.glob(f"{archive.stem}.unfinished-*"):
                other.unlink()
            return
    raise UserError(
        f"could not download GloVe ({'; '.join(problems)}); the same command carries on from "
        "there, or give a local file with data.vectors=FILE"
    )


def _fetch_the_rest(url: str, path: Path) -> None:
    """Fetch what a file lacks, asking again for as long as each cut connection brings more."""
    log.info("Downloading %s", url)
    path.touch()
    while True:
        before = path.stat().st_size
        try:
            return _fetch_from(url, path, before)
        except (OSError, http.client.HTTPException):
            if path.stat().st_size <= before:
                raise


def _fetch_from(url: str, path: Path, offset: int) -> None:
    request = urllib.request.Request(url, headers={"Range": f"bytes={offset}-"} if offset else {})
    try:
        response = urllib.request.urlopen(request, timeout=60)
    except urllib.error.HTTPError as error:
        if error.code == http.client.REQUESTED_RANGE_NOT_SATISFIABLE:  # It is all here already.
            return
        raise
    with (
        response,
        writing(path),
        path.open("ab" if response.status == http.client.PARTIAL_CONTENT else "wb") as file,
        progress_bar(None, "GloVe", total=response.length, unit="B", unit_scale=True) as bar,
    ):
        while block := response.read(2**20):
            bar.update(file.write(block))
        if response.length:  # What was promised and has not come.
            raise ConnectionError(f"the download was cut after {file.tell():,} bytes")


def _require_checksum(path: Path) -> None:
    """Check the archive's hash or, since a mirror may have packed it again, that of its text."""
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() == SHA256:
            return
    with (
        contextlib.suppress(zipfile.BadZipFile, zlib.error, IndexError),
        zipfile.ZipFile(path) as archive,
        archive.open(archive.namelist()[0]) as text,
    ):
        if hashlib.file_digest(text, "sha256").hexdigest() == TEXT_SHA256:  # type: ignore[call-overload]
            return
    path.unlink()
    raise ValueError("the file has the wrong checksum")

"""The default vectors, downloaded once."""

import hashlib
import http.client
import logging
import urllib.request
from pathlib import Path

from qa_jax.data.progress import progress_bar
from qa_jax.errors import UserError, first_line
from qa_jax.files import atomic_write, cache_folder

log = logging.getLogger(__name__)

URL = "https://nlp.stanford.edu/data/glove.840B.300d.zip"
SHA256 = "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f"
_REMEDY = "give a local file with data.vectors=FILE"


def glove_archive() -> Path:
    return cache_folder() / "downloads" / "glove.840B.300d.zip"


def download_glove() -> None:
    if glove_archive().exists():
        return
    log.info("Downloading %s", URL)
    digest = hashlib.sha256()
    with atomic_write(glove_archive()) as draft:
        try:
            with (
                urllib.request.urlopen(URL, timeout=60) as response,
                draft.open("wb") as file,
                progress_bar(
                    None, "GloVe", total=response.length, unit="B", unit_scale=True
                ) as bar,
            ):
                while block := response.read(2**20):
                    digest.update(block)
                    bar.update(file.write(block))
        except (OSError, http.client.HTTPException) as error:
            raise UserError(f"could not download {URL} ({first_line(error)}); {_REMEDY}") from error
        if digest.hexdigest() != SHA256:
            raise UserError(f"the download of {URL} has the wrong checksum; retry, or {_REMEDY}")

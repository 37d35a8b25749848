"""SQuAD 2.0 through tensorflow-datasets, without TensorFlow."""

import contextlib
import logging
import sys
from typing import Any

from qa_jax.data.sources.examples import Example, Gold
from qa_jax.errors import UserError, first_line
from qa_jax.files import cache_folder

log = logging.getLogger(__name__)

SPLITS = {"squad:train": "train", "squad:dev": "validation"}


def read_squad(source: str) -> list[Example]:
    """Read one split in order of id. It is downloaded and checked on first use."""
    import tensorflow_datasets as tfds

    log.info("Reading %s through tensorflow-datasets", source)
    try:
        # The default file format needs TensorFlow.
        builder = tfds.builder(
            "squad/v2.0", data_dir=cache_folder() / "tfds", file_format="array_record"
        )
        with contextlib.redirect_stdout(sys.stderr):  # Standard output may be carrying scores.
            builder.download_and_prepare(
                download_config=tfds.download.DownloadConfig(try_download_gcs=False)
            )
    except Exception as error:  # TFDS lets many kinds through: requests', its own, the system's.
        raise UserError(
            f"could not download SQuAD ({first_line(error)}); "
            "give local files with data.train=FILE data.dev=FILE"
        ) from error
    return sorted(_example(row) for row in builder.as_data_source(split=SPLITS[source]))


def _example(row: dict[str, Any]) -> Example:
    # Text arrives as bytes, while offsets count characters.
    answers = zip(row["answers"]["text"], row["answers"]["answer_start"], strict=True)
    return Example(
        id=row["id"].decode(),
        question=row["question"].decode(),
        context=row["context"].decode(),
        answers=tuple(Gold(text.decode(), int(start)) for text, start in answers),
    )

"""Output to the terminal, where users' text stays text."""

import contextlib
import logging
import re
import sys
from collections.abc import Iterator
from typing import TextIO

from tqdm import tqdm

# Control characters, lone surrogates, and the marks that reorder a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class _AboveTheBar(logging.Handler):
    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream

    def emit(self, record: logging.LogRecord) -> None:
        prefix, stream = (
            ("warning: ", sys.stderr) if record.levelno > logging.INFO else ("", self._stream)
        )
        tqdm.write(prefix + printable(record.getMessage()), file=stream)
        stream.flush()


@contextlib.contextmanager
def show_logs(stream: TextIO, least: int) -> Iterator[None]:
    logger, handler = logging.getLogger("qa_jax"), _AboveTheBar(stream)
    level, propagate = logger.level, logger.propagate
    logger.setLevel(least)
    logger.propagate = False  # Libraries add a root handler, which would repeat every line.
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate

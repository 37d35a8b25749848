"""Keeping the index of a served folder current."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator

from qa_jax.errors import first_line

log = logging.getLogger(__name__)

_SECONDS_BETWEEN = 5
_SECONDS_TO_FINISH = 5  # Indexing commits file by file, so stopping it loses little.


@contextlib.contextmanager
def kept_current(refresh: Callable[[], bool]) -> Iterator[None]:
    """Calls `refresh`, which says whether anything changed, from a thread of its own."""
    stopping = threading.Event()

    def repeat() -> None:
        last_problem = None
        while not stopping.wait(_SECONDS_BETWEEN):
            problem = None
            try:
                if refresh():
                    log.info("The documents changed, and are indexed again")
            except Exception as error:  # Whatever it is, the next try may succeed.
                if (problem := first_line(error)) != last_problem:
                    log.warning("Cannot bring the index up to date: %s", problem)
            last_problem = problem

    (thread := threading.Thread(target=repeat, daemon=True)).start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(_SECONDS_TO_FINISH)

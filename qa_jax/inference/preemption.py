"""A way to do other work between the batches of a long reading, or to give it up."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

pause: ContextVar[Callable[[], None] | None] = ContextVar("pause", default=None)


@contextlib.contextmanager
def between_batches(call: Callable[[], None]) -> Iterator[None]:
    """Run `call` whenever the device is idle within this block. It may read too, or raise."""
    token = pause.set(call)
    try:
        yield
    finally:
        pause.reset(token)

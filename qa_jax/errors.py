"""The one exception that users are meant to see."""

import contextlib
from collections.abc import Iterator


class UserError(Exception):
    """A problem that the user can mend. Its message is one line that names the cause."""


class MissingExtraError(UserError):
    """The refusal to go on without an optional library."""


def first_line(error: BaseException) -> str:
    """Cut a library's error down to fit inside one of our messages."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether memory ran out, other than a kernel's shared memory, which no batch affects."""
    text = str(error).lower()
    is_exhausted = "resource_exhausted" in text or "out of memory" in text
    return isinstance(error, MemoryError) or (is_exhausted and "shared memory" not in text)


@contextlib.contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn the failure to import a library into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{purpose} needs {error.name}; in the checkout, run: pip install ".[{extra}]"'
        ) from error

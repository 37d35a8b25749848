"""The one exception that users are meant to see."""


class UserError(Exception):
    """A problem that the user can mend. Its message is one line that names the cause."""


def first_line(error: BaseException) -> str:
    """A library's error, cut down to fit inside one of our messages."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]


def is_out_of_memory(error: BaseException) -> bool:
    """XLA also says RESOURCE_EXHAUSTED of a kernel's shared memory, which no batch size affects."""
    text = str(error).lower()
    is_exhausted = "resource_exhausted" in text or "out of memory" in text
    return isinstance(error, MemoryError) or (is_exhausted and "shared memory" not in text)

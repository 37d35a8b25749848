"""The one exception that users are meant to see."""


class UserError(Exception):
    """A problem that the user can mend. Its message is one line that names the cause."""


def first_line(error: BaseException) -> str:
    """A library's error, cut down to fit inside one of our messages."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]

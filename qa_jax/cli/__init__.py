"""Arguments, messages and exit codes. Each command imports what it needs only once it runs."""

from qa_jax.cli.main import main

__all__ = ["main"]

"""Arguments, messages and exit codes. JAX is imported only once a command needs it."""

from qa_jax.cli.main import main

__all__ = ["main"]

"""The `main` that the measuring scripts share."""

import argparse
import json
import logging
from collections.abc import Callable
from typing import Any

from qa_jax.errors import UserError
from qa_jax.runtime import configure_jax


def run_script(
    parser: argparse.ArgumentParser,
    measure: Callable[[argparse.Namespace], dict[str, Any]],
    describe: Callable[[dict[str, Any]], str] | None = None,
) -> None:
    """Print the results as JSON, or as `describe` has them unless --json is given."""
    if describe:
        parser.add_argument("--json", action="store_true", help="print only JSON")
    options = parser.parse_intermixed_args()
    configure_jax()
    logging.getLogger("qa_jax").addHandler(logging.StreamHandler())
    logging.getLogger("qa_jax.ops.autotuning").setLevel(logging.INFO)  # Each trial's verdict.
    try:
        results = measure(options)
    except UserError as error:
        raise SystemExit(f"error: {error}") from error
    print(describe(results) if describe and not options.json else json.dumps(results, indent=2))

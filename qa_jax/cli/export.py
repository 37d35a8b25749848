"""Write a run's best reader as one self-contained folder."""

import argparse
import logging
from pathlib import Path

from qa_jax.cli.arguments import add_checkpoint
from qa_jax.errors import UserError
from qa_jax.files import require_empty

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="a new folder")
    parser.add_argument(
        "--common-words",
        type=int,
        default=100_000,
        metavar="N",
        help="also carry the vectors of the source's N commonest words (default: 100000)",
    )


def run(options: argparse.Namespace) -> None:
    from qa_jax.runs.export import export
    from qa_jax.runs.trained import load_trained

    if options.common_words < 0:
        raise UserError(f"--common-words must be from 0; got {options.common_words}")
    require_empty(options.out)
    trained = load_trained(options.checkpoint)
    export(trained, options.out, options.common_words)
    step = f"step {trained.progress.step}" if trained.progress.step else options.checkpoint
    log.info("Exported %s to %s", step, options.out)

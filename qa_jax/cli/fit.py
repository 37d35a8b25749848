"""Teach a reader the fields of `extract`, from a sheet of their values in some documents."""

import argparse
import sys

from qa_jax.cli.arguments import (
    add_checkpoint,
    add_encoding,
    add_fields,
    add_settings,
    add_workdir,
    included,
)
from qa_jax.documents.extraction.review import PRECISION
from qa_jax.runtime import configure_jax


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint(parser)
    add_fields(parser)
    parser.add_argument(
        "--labels",
        required=True,
        metavar="FILE",
        help="a table with a column file, and the right values under each field's name",
    )
    add_workdir(parser)
    parser.add_argument(
        "--precision",
        type=float,
        default=PRECISION,
        metavar="P",
        help=f"the share of unmarked cells that should be right (default: {PRECISION})",
    )
    add_settings(parser)
    add_encoding(parser)


def run(options: argparse.Namespace) -> None:
    configure_jax()
    included(options)

    from qa_jax.fitting.api import fit

    fit(
        *(options.checkpoint, options.documents, options.fields, options.labels, options.workdir),
        precision=options.precision,
        overrides=options.set,
        encoding=options.encoding,
        progress=sys.stdout.isatty(),
    )

"""Ask the same questions of each document, and write the answers as a table."""

import argparse

from qa_jax.cli.arguments import (
    add_checkpoints,
    add_fields,
    add_search,
    add_settings,
    add_threshold,
    expanded_path,
    load_reader,
)
from qa_jax.cli.terminal import printable
from qa_jax.documents.extraction.table import Extraction
from qa_jax.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoints(parser)
    add_fields(parser)
    parser.add_argument(
        "--out",
        required=True,
        type=expanded_path,
        metavar="FILE",
        help="the table: .csv, .xlsx or .jsonl; give the same one again to resume",
    )
    reviewing = parser.add_mutually_exclusive_group()
    reviewing.add_argument(
        "--cut-off", type=float, metavar="SCORE", help="mark cells with a lower score for review"
    )
    reviewing.add_argument(
        "--labels",
        metavar="FILE",
        help="right values to score by and choose a cut-off by, in a table like the one written",
    )
    parser.add_argument(
        "--precision",
        type=float,
        metavar="P",
        help="with --labels, the share of unmarked cells that should be right (default: 0.95)",
    )
    add_search(parser)
    add_settings(parser)
    add_threshold(parser)


def run(options: argparse.Namespace) -> None:
    if options.precision is not None and options.labels is None:
        raise UserError("--precision needs --labels")
    extraction = Extraction(
        *(options.documents, options.fields, options.out, options.labels),
        *(options.precision, options.cut_off, options.encoding),
    )
    reader = load_reader(options, options.set)
    table = extraction.run(reader, options.passages, options.threshold)
    for name, share in table.accuracy.items():
        print(printable(f"{share:4.0%} right: {name}"))
    if options.labels is not None:
        print(printable(f"Mismatches in {extraction.mismatches}: {len(table.mismatches):,}."))
    marked = "" if table.review is None else f" Cells marked for review: {table.review:.0%}."
    print(printable(f"Rows in {options.out}: {len(table.rows):,}.{marked}"))

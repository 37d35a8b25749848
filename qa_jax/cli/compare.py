"""Print a table of readers: the settings that differ, scores, minutes and parameters."""

import argparse

from qa_jax.cli.arguments import add_include, expanded_path, included
from qa_jax.cli.terminal import printable
from qa_jax.data.sources.names import require_known_kind
from qa_jax.errors import UserError
from qa_jax.runtime import configure_jax


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", metavar="READER", help="runs, exports or published models"
    )
    parser.add_argument(
        "--data",
        metavar="FILE",
        help="score each on these questions, with 95%% intervals for their differences",
    )
    parser.add_argument(
        "--out",
        type=expanded_path,
        metavar="FILE.csv",
        help="write the questions that one reader got right and another wrong",
    )
    add_include(parser)


def run(options: argparse.Namespace) -> None:
    require_known_kind(options.data or "")
    questions = options.data and expanded_path(options.data).resolve()
    if options.out and options.out.resolve() == questions:
        raise UserError("--out would overwrite the questions; give another name")
    configure_jax()
    included(options)

    from qa_jax.report.readers import table_of_readers

    cells = table_of_readers(options.runs, options.data, options.out)
    table = [[printable(cell).replace("|", r"\|") for cell in line] for line in cells]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for line in table:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")

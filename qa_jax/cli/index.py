"""Index files and folders for `ask`, `serve` and `eval`, or bring an index up to date."""

import argparse

from qa_jax.cli.arguments import add_encoding, expanded_path
from qa_jax.cli.terminal import printable
from qa_jax.documents.index import Index, is_index
from qa_jax.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="+", type=expanded_path, metavar="PATH", help="files and folders"
    )
    parser.add_argument(
        "--out", required=True, type=expanded_path, metavar="DIR", help="the index's folder"
    )
    add_encoding(parser)


def run(options: argparse.Namespace) -> None:
    others = (path for path in options.out.glob("*") if not path.name.startswith("."))
    if not is_index(options.out) and any(others):
        raise UserError(f"{options.out} is not an index, and not empty; choose a new folder")
    done = Index(options.out).update(options.sources, options.encoding)
    counts = ", ".join(
        f"{count:,} {what}" for what, count in done._asdict().items() if what != "passages"
    )
    print(printable(f"Files: {counts}. Passages in {options.out}: {done.passages:,}."))

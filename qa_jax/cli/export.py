"""Write a run's best reader as one folder to hand on."""

import argparse
from pathlib import Path

from qa_jax.cli.arguments import add_checkpoint, add_overrides, load_reader
from qa_jax.files import require_empty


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
    parser.add_argument(
        "--no-vectors",
        action="store_true",
        help="carry no word vectors, and take them from their source wherever the export is loaded",
    )
    parser.add_argument(
        "--format",
        choices=["qa_jax", "transformers"],
        default="qa_jax",
        help="transformers writes a fine-tuned encoder as Hugging Face's Transformers loads it",
    )
    add_overrides(parser)


def run(options: argparse.Namespace) -> None:
    require_empty(options.out)
    reader = load_reader(options, options.overrides)
    reader.export(
        options.out,
        common_words=options.common_words,
        vectors=not options.no_vectors,
        format=options.format,
    )

"""Write a run's best reader as one folder to hand on."""

import argparse

from qa_jax.cli.arguments import add_checkpoint, add_overrides, expanded_path, load_reader
from qa_jax.cli.terminal import printable
from qa_jax.data.sources.names import identify
from qa_jax.data.vectors.vocabulary import COMMON_WORDS
from qa_jax.files import require_empty
from qa_jax.inference.reader import Reader, saved_readers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint(parser)
    parser.add_argument(
        "--out", required=True, type=expanded_path, metavar="DIR", help="a new folder"
    )
    parser.add_argument(
        "--common-words",
        type=int,
        default=COMMON_WORDS,
        metavar="N",
        help="also carry the vectors of the source's N commonest words (default: %(default)s)",
    )
    parser.add_argument(
        "--no-vectors",
        action="store_true",
        help="carry no word vectors; loading then needs the same source, by name or data.vectors",
    )
    parser.add_argument(
        "--compact",
        action="store_true",
        help="carry only --common-words vectors in all, at the reader's own width and in 8 bits",
    )
    parser.add_argument(
        "--format",
        choices=["qa_jax", "transformers", "onnx"],
        default="qa_jax",
        help="transformers writes a fine-tuned encoder as Hugging Face's Transformers loads it; "
        "onnx writes a graph that answers without JAX",
    )
    parser.add_argument("--int8", action="store_true", help="with --format onnx, use 8-bit weights")
    parser.add_argument(
        "--data", metavar="FILE", help="score the reader and its export on these questions"
    )
    add_overrides(parser)


def run(options: argparse.Namespace) -> None:
    require_empty(options.out)
    if options.data:
        identify(options.data)  # A wrong path is refused before the slow work.
    reader = load_reader(options, options.overrides)
    reader.export(
        options.out,
        common_words=options.common_words,
        vectors=not options.no_vectors,
        format=options.format,
        int8=options.int8,
        compact=options.compact,
    )
    if options.data:
        # The export names these without their folders.
        needed = ["data.ner_model", *["data.vectors"] * options.no_vectors]
        saved = saved_readers(reader)[0]
        sources = saved.config.settings() | {"data.vectors": saved.vocabulary.source}
        exported = Reader.load(options.out, {key: sources[key] for key in needed})
        for name, one in ((options.checkpoint, reader), (options.out, exported)):
            scores = one.evaluate(options.data, threshold=reader.threshold)
            print(printable(f"{name}: EM {scores['exact']:.2f}, F1 {scores['f1']:.2f}"))

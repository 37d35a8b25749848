"""Score a reader, or a file of predictions, with the official SQuAD 2.0 measures."""

import argparse
import json
import logging

from qa_jax.cli.arguments import (
    add_checkpoints,
    add_overrides,
    add_search,
    add_threshold,
    expanded_path,
    load_collection,
    load_reader,
)
from qa_jax.data.sources.formats import read_predictions
from qa_jax.data.sources.names import read_source, require_known_kind
from qa_jax.errors import UserError
from qa_jax.inference.metrics import official_scores

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoints(parser, required=False)
    parser.add_argument(
        "--data", metavar="FILE", help="labelled questions (default: the run's dev set)"
    )
    parser.add_argument(
        "--predictions", metavar="FILE", help="score these in place of a checkpoint"
    )
    parser.add_argument(
        "--out", type=expanded_path, metavar="DIR", help="write predictions and a report here"
    )
    parser.add_argument(
        "--documents",
        action="append",
        metavar="PATH",
        help="answer by searching this folder or index, in place of each question's context",
    )
    add_search(parser)
    abstaining = parser.add_mutually_exclusive_group()
    abstaining.add_argument("--no-abstain", action="store_true", help="answer every question")
    abstaining.add_argument(
        "--tune-threshold", action="store_true", help="use the threshold that suits this data best"
    )
    add_threshold(abstaining)
    add_overrides(parser)


def run(options: argparse.Namespace) -> None:
    if options.checkpoint and not options.predictions:
        scores = _score_checkpoint(options)
    elif options.predictions and options.data:
        abstaining = options.no_abstain or options.tune_threshold or options.threshold is not None
        if any([options.checkpoint, options.out, options.documents, options.overrides, abstaining]):
            raise UserError("--predictions goes with --data alone")
        scores = _score_predictions(options.data, options.predictions)
    else:
        raise UserError("give --checkpoint DIR, or --data FILE with --predictions FILE")
    print(json.dumps(scores, indent=2))


def _score_predictions(data: str, path: str) -> dict[str, float]:
    examples, predictions = read_source(data), read_predictions(path)
    missing = [example.id for example in examples if example.id not in predictions]
    if len(missing) == len(examples):
        raise UserError(f"{path} answers none of the questions of {data}, such as {missing[0]!r}")
    if missing:
        message = "%d questions have no prediction and count as wrong, such as %r"
        log.warning(message, len(missing), missing[0])
    return official_scores(examples, predictions)


def _score_checkpoint(options: argparse.Namespace) -> dict[str, float]:
    require_known_kind(options.data or "")
    abstaining = {
        "threshold": 1.0 if options.no_abstain else options.threshold,
        "tune_threshold": options.tune_threshold,
    }
    if options.documents and not options.data:
        raise UserError("--documents needs --data")
    reader = (
        load_collection(options, options.documents, options.overrides)
        if options.documents
        else load_reader(options, options.overrides)
    )
    if options.out is None:
        return reader.evaluate(options.data, **abstaining)

    from qa_jax.report.results import write_report

    return write_report(reader, options.out, options.data, **abstaining)

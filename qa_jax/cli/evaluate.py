"""Score a reader, or a file of predictions, with the official SQuAD 2.0 measures."""

import argparse
import json
import logging
from pathlib import Path

from qa_jax.cli.arguments import add_checkpoint, add_overrides
from qa_jax.cli.runtime import configure_jax
from qa_jax.config import Config
from qa_jax.data.corpus import Corpus
from qa_jax.data.formats import read_predictions
from qa_jax.data.prepared import load_corpus
from qa_jax.data.sources import read_source, short_name
from qa_jax.errors import UserError
from qa_jax.inference.metrics import official_scores
from qa_jax.inference.outputs import write_predictions

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint(parser, required=False)
    parser.add_argument(
        "--data", metavar="FILE", help="labelled questions (default: the run's dev set)"
    )
    parser.add_argument(
        "--predictions", metavar="FILE", help="score these in place of a checkpoint"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="write predictions and a report here"
    )
    parser.add_argument("--no-abstain", action="store_true", help="answer every question")
    add_overrides(parser)


def run(options: argparse.Namespace) -> None:
    if options.checkpoint and not options.predictions:
        scores = _score_checkpoint(options)
    elif options.predictions and options.data:
        if options.checkpoint or options.out or options.no_abstain or options.overrides:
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
        log.warning(
            "%d questions have no prediction and count as wrong, such as %r",
            len(missing),
            missing[0],
        )
    return official_scores(examples, predictions)


def _score_checkpoint(options: argparse.Namespace) -> dict[str, float]:
    from qa_jax.inference.evaluation import NEVER_ABSTAIN, Evaluation
    from qa_jax.inference.reader import restore_predictor
    from qa_jax.report.attention import attention_maps
    from qa_jax.report.page import write_report
    from qa_jax.runs.run import Run
    from qa_jax.runs.trained import load_trained

    configure_jax()
    trained = load_trained(options.checkpoint)
    predictor, weights = restore_predictor(trained, options.overrides)
    features = predictor.features(_corpus(options.checkpoint, options.data, predictor.config))
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)  # Fails now, not after the slow part.
    log.info("Scoring step %d on %s questions", trained.progress.step, f"{len(features.corpus):,}")

    evaluation = Evaluation.run(predictor, weights, features)
    threshold = NEVER_ABSTAIN if options.no_abstain else trained.threshold
    if options.out:
        write_predictions(options.out, evaluation.predictions(threshold), evaluation.no_answer)
        data_name = short_name(options.data or trained.record.sets[0][0])
        write_report(
            options.out / "report.html",
            title=f"{Path(options.checkpoint).absolute().name} on {data_name}",
            evaluation=evaluation,
            threshold=threshold,
            history=Run(options.checkpoint).read_log(),
            maps=attention_maps(predictor, weights, features, evaluation),
        )
        log.info("Wrote predictions and report.html in %s", options.out)
    return evaluation.scores(threshold)


def _corpus(checkpoint: str, data: str | None, config: Config) -> Corpus:
    from qa_jax.runs.run import Run

    run = Run(checkpoint)
    if data is None:
        if not run.exists():
            raise UserError("an export carries no dev set; give --data FILE")
        return run.dev_set()
    stored = run.stored_set(data) if run.exists() else None
    return stored or load_corpus([data], config.embedding.tags, config.data.ner_model)

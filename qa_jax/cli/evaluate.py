"""Score a reader, or a file of predictions, with the official SQuAD 2.0 measures."""

import argparse
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from qa_jax.cli.arguments import add_checkpoints, add_overrides, add_threshold
from qa_jax.cli.runtime import configure_jax
from qa_jax.data.corpus import Corpus
from qa_jax.data.formats import read_predictions
from qa_jax.data.prepared import load_corpus
from qa_jax.data.sources import read_source, short_name
from qa_jax.errors import UserError
from qa_jax.inference.metrics import official_scores
from qa_jax.inference.outputs import write_predictions

if TYPE_CHECKING:
    from qa_jax.inference.predictor import Predictor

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
        "--out", type=Path, metavar="DIR", help="write predictions and a report here"
    )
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
        if options.checkpoint or options.out or abstaining or options.overrides:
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
    from qa_jax.inference.ensemble import combine, shared_threshold
    from qa_jax.inference.evaluation import NEVER_ABSTAIN, Evaluation
    from qa_jax.inference.predictor import Predictor
    from qa_jax.inference.reader import checked_threshold, restore_predictor
    from qa_jax.report.attention import attention_maps
    from qa_jax.report.page import write_report
    from qa_jax.runs.run import Run
    from qa_jax.runs.trained import load_trained, overrides_for_each

    configure_jax()
    names = options.checkpoint
    members = [load_trained(name) for name in names]
    stored = (
        NEVER_ABSTAIN if options.no_abstain else shared_threshold([m.threshold for m in members])
    )
    threshold = checked_threshold(options.threshold, stored)
    restored = list(map(restore_predictor, members, overrides_for_each(members, options.overrides)))
    predictors, weights = zip(*restored, strict=True)
    corpora = _corpora(names, options.data, predictors)
    features, examples = list(map(Predictor.features, predictors, corpora)), corpora[0].examples
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)  # Fails now, not after the slow part.
    steps = [m.progress.step for m in members]
    scored = (f"step {n} of {name}" if n else name for name, n in zip(names, steps, strict=True))
    log.info("Scoring %s on %s questions", " and ".join(scored), f"{len(examples):,}")

    views = map(Predictor.candidates, predictors, weights, features)
    evaluation = Evaluation.of(examples, map(combine, zip(*views, strict=True)))
    if options.tune_threshold:
        threshold = evaluation.tuned_threshold()
    if options.out:
        write_predictions(options.out, evaluation.predictions(threshold), evaluation.no_answer)
        title = " + ".join(Path(name).absolute().name for name in names)
        write_report(
            options.out / "report.html",
            title=f"{title} on {short_name(options.data or members[0].record.sets[0][0])}",
            evaluation=evaluation,
            threshold=threshold,
            history=Run(names[0]).read_log() if len(names) == 1 else [],
            maps=attention_maps(predictors[0], weights[0], features[0], evaluation),
        )
        log.info("Wrote predictions and report.html in %s", options.out)
    return evaluation.scores(threshold)


def _corpora(
    checkpoints: Sequence[str], data: str | None, predictors: Sequence["Predictor"]
) -> list[Corpus]:
    """The same questions, in each reader's own tokens."""
    corpora = [_corpus(name, data, p) for name, p in zip(checkpoints, predictors, strict=True)]
    if any(corpus.examples != corpora[0].examples for corpus in corpora):
        raise UserError("these runs have different dev sets; give --data FILE")
    return corpora


def _corpus(checkpoint: str, data: str | None, predictor: "Predictor") -> Corpus:
    from qa_jax.runs.run import Run

    run, config = Run(checkpoint), predictor.config
    if data is None:
        if not run.exists():
            raise UserError(f"{checkpoint} is not a run, so it has no dev set; give --data FILE")
        return run.dev_set()
    stored = run.stored_set(data) if run.exists() else None
    return stored or load_corpus(
        [data], config.embedding.tags, config.data.ner_model, predictor.vocabulary.tokenizer
    )

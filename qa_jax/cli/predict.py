"""Answer every question of a data file, labelled or not, and print one JSON line for each."""

import argparse
import json

from qa_jax.cli.arguments import (
    add_checkpoints,
    add_overrides,
    add_threshold,
    expanded_path,
    load_reader,
)
from qa_jax.data.progress import progress_bar
from qa_jax.data.sources.names import read_source
from qa_jax.inference.outputs import write_predictions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoints(parser)
    parser.add_argument(
        "--data", required=True, metavar="FILE", help="questions and their contexts"
    )
    parser.add_argument(
        "--out", type=expanded_path, metavar="DIR", help="write SQuAD's prediction files here too"
    )
    add_threshold(parser)
    add_overrides(parser)


def run(options: argparse.Namespace) -> None:
    examples = read_source(options.data, labelled=False)
    reader = load_reader(options, options.overrides)
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    pairs = (
        (e.question, e.context) for e in progress_bar(examples, "Predicting", unit=" questions")
    )
    answers = reader.answer_many(pairs, threshold=options.threshold)
    by_id = {example.id: answer for example, answer in zip(examples, answers, strict=True)}
    if options.out:
        texts = {id_: answer.text for id_, answer in by_id.items()}
        write_predictions(options.out, texts, [answer.no_answer_probability for answer in answers])
    for id_, answer in by_id.items():
        fields = {key: value for key, value in answer.to_dict().items() if key != "document"}
        print(json.dumps({"id": id_, **fields}))

"""Asking a folder: recall, F1 and time, on a data file's contexts written out as documents."""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from itertools import repeat
from pathlib import Path
from typing import Any

from benchmarks.command import run_script
from qa_jax.cli.arguments import add_checkpoints, load_reader
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.names import read_source
from qa_jax.documents.collection import Collection
from qa_jax.documents.index import Index
from qa_jax.documents.passages import Passage
from qa_jax.documents.scoring import holds_answer
from qa_jax.inference.metrics import grade


def write_documents(folder: Path, examples: list[Example], copies: int) -> None:
    """Write the documents. Later copies are shuffled, so that they compete but hold no answer."""
    rng = random.Random(0)
    for number, text in enumerate(dict.fromkeys(example.context for example in examples)):
        (folder / f"{number}.txt").write_text(text, "utf-8")
        for copy in range(1, copies):
            rng.shuffle(words := text.split())
            (folder / f"{number}-{copy}.txt").write_text(" ".join(words), "utf-8")


def measure(options: argparse.Namespace) -> dict[str, Any]:
    examples, reader = read_source(options.data), load_reader(options)
    sample = examples[:: max(1, len(examples) // max(1, options.questions))][: options.questions]
    rows = [
        {"question": e.question, "context": e.context, "answers": [g.text for g in e.answers]}
        for e in sample
    ]
    results: dict[str, Any] = {"checkpoint": options.checkpoint, "questions": len(sample)}
    for copies in options.copies:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "documents")).mkdir()
            write_documents(folder, examples, copies)
            index, searched = Index(Path(scratch, "index")), examples[:: options.search_every]
            _, indexing = with_cpu_seconds(index.update, [folder])
            found, searching = with_cpu_seconds(
                list, map(index.search, (e.question for e in searched), repeat(10))
            )
            results[f"{copies} times"] = figures = {
                "indexing_cpu_seconds": round(indexing, 1),
                "searches": len(searched),
                "search_cpu_milliseconds": round(1000 * searching / len(searched), 1),
                **{f"recall_at_{k}": recall(found, searched, k) for k in (1, 3, 10)},
            }
            if rows:
                collection = Collection(reader, index, passages=options.passages)
                scores, reading = with_cpu_seconds(collection.evaluate, rows, threshold=1.0)
                figures["f1"] = round(scores["f1"], 1)
                figures["cpu_seconds_a_question"] = round(reading / len(rows), 2)
                if options.all_passages:
                    figures["f1_reading_all_passages"] = f1_reading_all(collection, sample)
    if options.whole:
        results["f1_reading_the_right_document"] = round(
            reader.evaluate(rows, threshold=1.0)["f1"], 1
        )
    return results


def f1_reading_all(collection: Collection, examples: list[Example]) -> float:
    """Score by `top_answers`, which does not stop at an answer that it is sure of."""
    tops = (collection.top_answers(example.question, 1) for example in examples)
    scores = (
        grade(e, top[0].text if top else "")[1] for e, top in zip(examples, tops, strict=True)
    )
    return round(100 * statistics.mean(scores), 1)


def recall(found: list[list[Passage]], examples: list[Example], k: int) -> float:
    hits = map(holds_answer, (passages[:k] for passages in found), examples)
    return round(100 * statistics.mean(hits), 1)


def with_cpu_seconds(
    function: Callable[..., Any], *arguments: Any, **options: Any
) -> tuple[Any, float]:
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_checkpoints(parser)
    parser.add_argument("--data", required=True, help="answerable questions on whole documents")
    parser.add_argument("--questions", type=int, default=100, help="how many are read and scored")
    parser.add_argument("--search-every", type=int, default=1, help="search for every Nth question")
    parser.add_argument("--passages", type=int, default=10)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 100], help="collection sizes")
    parser.add_argument("--all-passages", action="store_true", help="also read every passage found")
    parser.add_argument("--whole", action="store_true", help="also read each right document whole")
    run_script(parser, measure)

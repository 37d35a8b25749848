"""Asking a folder: recall, F1 and time, on a data file's contexts written out as documents."""

import argparse
import random
import statistics
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.command import run_script
from benchmarks.workload import seconds
from qa_jax.cli.arguments import add_checkpoints, load_reader
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.names import read_source
from qa_jax.documents.collection import Collection, holds_answer
from qa_jax.documents.index import Index


def write_documents(folder: Path, examples: list[Example], copies: int) -> None:
    """Each copy after the first has its words shuffled, so that it competes but holds no answer."""
    rng = random.Random(0)
    for number, text in enumerate(dict.fromkeys(example.context for example in examples)):
        (folder / f"{number}.txt").write_text(text, "utf-8")
        for copy in range(1, copies):
            rng.shuffle(words := text.split())
            (folder / f"{number}-{copy}.txt").write_text(" ".join(words), "utf-8")


def measure(options: argparse.Namespace) -> dict[str, Any]:
    examples, reader = read_source(options.data), load_reader(options)
    sample = examples[:: max(1, len(examples) // options.questions)][: options.questions]
    rows = [
        {"question": e.question, "context": e.context, "answers": [g.text for g in e.answers]}
        for e in sample
    ]
    results: dict[str, Any] = {"checkpoint": options.checkpoint, "questions": len(sample)}
    for copies in options.copies:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "documents")).mkdir()
            write_documents(folder, examples, copies)
            index, found, times = Index(Path(scratch, "index")), [], []
            indexing = seconds(index.update, [folder])
            collection = Collection(reader, index.search, passages=options.passages)

            def search(
                example: Example, collection: Collection = collection, found: list = found
            ) -> None:
                found.append(holds_answer(collection.search(example.question), example))

            searched = examples[:: options.search_every if copies > 1 else 1]
            searching = statistics.mean(seconds(search, example) for example in searched)
            f1 = collection.evaluate(rows, threshold=1.0)["f1"]  # This also compiles.
            times = [seconds(collection.answer, e.question) for e in sample[: options.timed]]
        results[f"{copies} times"] = {
            "indexing_seconds": round(indexing, 1),
            "searches": len(searched),
            "recall": round(100 * statistics.mean(found), 1),
            "search_milliseconds": round(1000 * searching, 1),
            "f1": round(f1, 1),
            "seconds_a_question": round(statistics.mean(times), 2),
        }
    if options.whole:
        results["f1_reading_the_right_document"] = round(
            reader.evaluate(rows, threshold=1.0)["f1"], 1
        )
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_checkpoints(parser)
    parser.add_argument("--data", required=True, help="answerable questions on whole documents")
    parser.add_argument("--questions", type=int, default=100, help="how many are read and scored")
    parser.add_argument("--timed", type=int, default=10, help="how many of those are timed")
    parser.add_argument("--search-every", type=int, default=1, help="on the larger collections")
    parser.add_argument("--passages", type=int, default=10)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 100], help="collection sizes")
    parser.add_argument("--whole", action="store_true", help="also read each right document whole")
    run_script(parser, measure)

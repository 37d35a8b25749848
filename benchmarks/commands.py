"""Time each command on a small and a large input, with an empty cache and then with its own."""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.command import run_script
from benchmarks.timing import cost_of
from qa_jax.data.sources.names import read_source

_EXAMPLES = Path(__file__).parent.parent / "examples"
_PARAGRAPHS_IN_A_FILE = 30
_READING = "--checkpoint {reader}"
_DATA = "data.train={data} data.dev={data}"
COMMANDS = {
    "check": "{data}",
    "prepare": f"--config bidaf_small --out {{out}} data.vectors=none {_DATA}",
    "train": f"--config fine_tune --workdir {{out}} train.init_from={{reader}} {_DATA} "
    "train.steps=20 train.evaluations=1",
    "distill": "--teacher {reader} --student {reader} --workdir {out} --questions 200 {folder}",
    "export": f"{_READING} --out {{out}}",
    "eval": f"{_READING} --data {{data}} --out {{out}}",
    "predict": f"{_READING} --data {{data}}",
    "compare": "{reader} {reader} --data {data}",
    "ask": f"{_READING} -q {{question}} {{text}}",
    "index": "--out {out} {folder}",
    "extract": f"{_READING} --fields {{fields}} --out {{out}}.csv {{folder}}",
    "serve": f"{_READING} --port 0 {{folder}}",  # Until it listens.
}


def large_inputs(source: str, folder: Path) -> dict[str, object]:
    """Write the contexts of some questions as one text, and as a folder of files."""
    contexts = list(dict.fromkeys(example.context for example in read_source(source)))
    (documents := folder / "documents").mkdir()
    for first in range(0, len(contexts), _PARAGRAPHS_IN_A_FILE):
        part = contexts[first : first + _PARAGRAPHS_IN_A_FILE]
        (documents / f"{first}.txt").write_text("\n\n".join(part), "utf-8")
    (text := folder / "all.txt").write_text("\n\n".join(contexts), "utf-8")
    return {"data": source, "folder": documents, "text": text}


def measure(options: argparse.Namespace) -> dict[str, Any]:
    shared = {"reader": options.checkpoint, "question": "Where are bicycles kept?"}
    shared["fields"] = _EXAMPLES / "company" / "fields.csv"
    small = {"data": _EXAMPLES / "labels" / "train.csv", "folder": _EXAMPLES / "handbook"}
    small["text"] = _EXAMPLES / "handbook" / "building.txt"
    costs: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as scratch:
        inputs = {"small": small, "large": large_inputs(options.data, Path(scratch))}
        for command, size in itertools.product(options.only or COMMANDS, inputs):
            own = Path(scratch, f"{command}-{size}")
            for cache in ("cold", "warm"):
                values = shared | inputs[size] | {"out": own / cache}
                words = [word.format_map(values) for word in COMMANDS[command].split()]
                cost = cost_of("qa_jax", [command, *words], own / "cache", until="Serving on")
                costs.setdefault(command, {})[f"{size}, {cache}"] = cost
            print(command, costs[command], file=sys.stderr)
    return {"checkpoint": options.checkpoint, "data": options.data, "costs": costs}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", default="squad2-small")
    parser.add_argument("--data", default="squad:dev", help="the questions of the large input")
    parser.add_argument("--only", action="append", choices=COMMANDS, help="repeatable")
    run_script(parser, measure)

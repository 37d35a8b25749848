"""Time a fine-tuning from the command to the scored reader, beside Transformers' Trainer."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.command import run_script
from benchmarks.timing import cost_of
from qa_jax.storage.run import Run


def measure(options: argparse.Namespace) -> dict[str, Any]:
    """Each side starts with no cache but the hub's. Theirs takes its settings from our run."""
    with tempfile.TemporaryDirectory() as scratch:
        run, theirs, cache = (Path(scratch, name) for name in ("ours", "theirs", "cache"))
        arguments = ["train", "--config", "fine_tune", "--workdir", run, "train.evaluations=1"]
        arguments += [f"train.init_from={options.model}", f"data.train={options.train}"]
        ours = cost_of("qa_jax", [*arguments, f"data.dev={options.dev}", *options.overrides], cache)
        ours["f1"] = Run(run).checkpoints.ranked()[0].scores["f1"]
        trainer = cost_of("benchmarks.torch_trainer", [options.model, run, theirs], cache)
        trainer["f1"] = json.loads((theirs / "scores.json").read_text())["f1"]
    speedup = trainer["seconds"] / ours["seconds"]
    return vars(options) | {"qa_jax": ours, "transformers": trainer, "speedup": speedup}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="deepset/tinyroberta-squad2")
    parser.add_argument("--train", required=True, metavar="FILE")
    parser.add_argument("--dev", required=True, metavar="FILE")
    parser.add_argument("overrides", nargs="*", default=[], metavar="section.key=value")
    run_script(parser, measure)

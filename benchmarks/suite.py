"""Every GPU check and measurement, in one command that stops at its time limit.

Each job writes a file in --out. A second call takes up whatever the first did not finish.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

from qa_jax.storage.run import Run

# The references run with three seeds, whose spread is the yardstick for the fast forms.
_PARITY = {
    "qanet": [
        ("reference", 0),
        ("reference", 1),
        ("reference", 2),
        ("auto", 0),
        ("experimental", 0),
    ],
    "bidaf": [("reference", 0), ("reference", 1), ("reference", 2), ("auto", 0)],
}
_TINY = ["model.width=16", "train.batch_size=2", "embedding.character_width=4"]
_TINY_ENCODER = [
    "model.heads=1",
    "model.blocks=1",
    "model.convolutions=0",
    "model.embedding_convolutions=1",
]


class Suite:
    def __init__(self, options: argparse.Namespace) -> None:
        self.out, self.rehearsal = options.out.absolute(), options.rehearse
        self.prepared = f"data.prepared={options.prepared.absolute()}"
        self.deadline = time.monotonic() + options.time_limit
        self.out.mkdir(parents=True, exist_ok=True)

    def run(self) -> dict[str, Any]:
        marker = "not gpu" if self.rehearsal else "gpu"
        checks = {"kernel_tests": ["pytest", "-q", "-m", marker, "tests/ops/test_kernels.py"]}
        timings = self._timings()
        # Compiling takes most of the time, so all that is not timed goes first, side by side.
        warming = (
            {} if self.rehearsal else {f"warm_{k}": [*v, "--rounds=1"] for k, v in timings.items()}
        )
        first = checks | self._trainings() | warming
        with ThreadPoolExecutor(1 if self.rehearsal else len(first)) as pool:
            states = dict(zip(first, pool.map(self._job, first, first.values()), strict=True))
        timings["answering"] = [
            "benchmarks.answering",
            "--checkpoint",
            self._workdir("qanet", "auto", 0),
        ]
        short = ["train.steps=20", "data.buckets=1"] * self.rehearsal
        timings["epoch"] = ["benchmarks.epoch", *self._recipe("qanet"), self.prepared, *short]
        states |= {name: self._job(name, command) for name, command in timings.items()}
        results = {
            name: json.loads((self.out / f"{name}.out").read_text())
            for name in timings
            if states[name] == "done"
        }
        return {"jobs": states, "same_loss": self._parity(states), **results}

    def _timings(self) -> dict[str, list[str]]:
        quick = ["--rounds=1", "--context=32"] * self.rehearsal
        form = "eager" if self.rehearsal else "compiled, CUDA graph"
        compare = ["benchmarks.compare", "--json", "--form=eager", f"--form={form}", *quick]
        step = ["benchmarks.step", *quick]
        return {
            "compare_qanet": [*compare, *self._recipe("qanet")],
            "compare_bidaf": [*compare, "--form=eager, packed", *self._recipe("bidaf")],
            "step_qanet": [*step, *self._recipe("qanet")],
            "step_qanet_experimental": [
                *step,
                *self._recipe("qanet"),
                "train.kernels=experimental",
            ],
            "step_qanet_xl": [*step, *self._recipe("qanet_xl")],
        }

    def _trainings(self) -> dict[str, list[str]]:
        # One small bucket: a single compilation, and room on the card for all at once.
        shared = [
            self.prepared,
            "data.buckets=1",
            "data.window=160",
            "data.overlap=32",
            "train.batch_size=32",
        ]
        shared += [f"train.steps={20 if self.rehearsal else 400}", "train.evaluations=1"]
        return {
            f"train_{recipe}_{kernels}_{seed}": [
                *("qa_jax", "train", *shared, *self._recipe(recipe)),
                *(f"train.kernels={kernels}", f"train.seed={seed}"),
                *("--workdir", self._workdir(recipe, kernels, seed)),
            ]
            for recipe, variants in _PARITY.items()
            for kernels, seed in variants
        }

    def _parity(self, states: dict[str, str]) -> dict[str, Any]:
        """Each run's mean loss over its last quarter, and whether the fast forms' is in range."""
        report = {}
        for recipe, variants in _PARITY.items():
            if any(
                states[f"train_{recipe}_{kernels}_{seed}"] != "done" for kernels, seed in variants
            ):
                continue
            losses: dict[str, list[float]] = {}
            for kernels, seed in variants:
                curve = [
                    e["loss"]
                    for e in Run(self._workdir(recipe, kernels, seed)).read_log()
                    if "loss" in e
                ]
                losses.setdefault(kernels, []).append(statistics.mean(curve[len(curve) * 3 // 4 :]))
            seeds = losses["reference"]
            within = all(
                abs(found[0] - seeds[0]) <= max(seeds) - min(seeds) for found in losses.values()
            )
            report[recipe] = {"losses": losses, "within_the_spread_between_seeds": within}
        return report

    def _recipe(self, name: str) -> list[str]:
        tiny = _TINY + _TINY_ENCODER * name.startswith("qanet")
        return ["--config", name, *(tiny if self.rehearsal else [])]

    def _workdir(self, recipe: str, kernels: str, seed: int) -> str:
        return str(self.out / "runs" / f"{recipe}_{kernels}_{seed}")

    def _job(self, name: str, arguments: list[str]) -> str:
        result, draft, errors = (
            self.out / f"{name}.{suffix}" for suffix in ("out", "unfinished", "err")
        )
        if result.exists():
            return "done"
        if (left := self.deadline - time.monotonic()) <= 0:
            return "out of time"
        print(f"Starting {name}", file=sys.stderr)
        with draft.open("w") as stdout, errors.open("w") as stderr:
            process = subprocess.Popen(
                [sys.executable, "-m", *arguments],
                stdout=stdout,
                stderr=stderr,
                cwd=Path(__file__).parent.parent,
                env=os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
            )
        try:
            if process.wait(left):
                return f"failed: see {errors.name} and {draft.name}"
        except subprocess.TimeoutExpired:
            for victim in (*psutil.Process(process.pid).children(recursive=True), process):
                with contextlib.suppress(psutil.NoSuchProcess):
                    victim.kill()
            process.wait()
            return "out of time"
        draft.rename(result)
        return "done"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prepared", required=True, type=Path, help="a folder from qa-jax prepare")
    parser.add_argument("--out", required=True, type=Path, help="where results and logs go")
    parser.add_argument("--time-limit", type=float, default=570, help="seconds (default: 570)")
    parser.add_argument("--rehearse", action="store_true", help="with tiny models, for a CPU")
    suite = Suite(parser.parse_args())
    summary = suite.run()
    (suite.out / "summary.json").write_text(json.dumps(summary, indent=2))
    print(json.dumps(summary, indent=2))
    agreed = all(
        check["within_the_spread_between_seeds"] for check in summary["same_loss"].values()
    )
    sys.exit(not agreed or set(summary["jobs"].values()) != {"done"})

"""Every GPU check and measurement, in one command that stops at its time limit.

The headline comes first: QANet's step beside PyTorch's, one real QANet training, and BiDAF's
step. Then it tests the kernels, checks that training with them gives a loss within the spread of
three seeds without them, and times an epoch and answering. No timing shares the card. A second call
takes up whatever the first did not finish.
"""

import argparse
import dataclasses
import json
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from experiments.results import COMPARED_RECIPES, RESULTS, ROOT, plan_path, speed_path
from qa_jax.errors import UserError
from qa_jax.files import atomic_write
from qa_jax.storage.run import Run
from qa_jax.sweeps.jobs import Jobs
from qa_jax.sweeps.plan import read_plan
from qa_jax.sweeps.results import code_version, write_result
from qa_jax.sweeps.sweep import Sweep
from qa_jax.sweeps.table import plan_table

# The references run with three seeds, whose spread is the yardstick for the kernels.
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
        self.results = options.results or (self.out / "results" if self.rehearsal else RESULTS)
        self.prepared = f"data.prepared={self.out / 'prepared'}"
        self.jobs, self.states = Jobs(options.time_limit), {}
        self.out.mkdir(parents=True, exist_ok=True)
        link, source = self.out / "prepared", options.prepared.resolve()
        if link.resolve() != source:  # The plan knows the data by this name.
            link.unlink(missing_ok=True)
            link.symlink_to(source)

    def headline(self) -> None:
        """One job at a time, since each is timed, and so are the trials that it begins with."""
        (planned,) = read_plan(plan_path("suite"))
        if self.rehearsal:
            shrunk = (*self._recipe("qanet")[2:], "train.time_limit=2", "data.buckets=1")
            planned = dataclasses.replace(planned, overrides=(*planned.overrides, *shrunk))
        first, *others = COMPARED_RECIPES
        self._compare(first)
        print("Starting train_qanet", file=sys.stderr)
        sweep = Sweep(self.out, self.out / "runs", self.results, code_version(), self.jobs)
        self.states["train_qanet"] = sweep.attempt(planned)
        print(plan_table([planned], self.results), file=sys.stderr)
        for recipe in others:
            self._compare(recipe)

    def the_rest(self) -> None:
        marker, trainings = "not gpu" if self.rehearsal else "gpu", self._trainings()
        for name in [name for name in trainings if "_auto_" in name]:  # Their trials are timed.
            self._job(name, trainings.pop(name))
        # Verbose, so that the log names any failure even if time runs out before the summary.
        checks = {"kernel_tests": ["pytest", "-v", "-m", marker, "tests/ops/test_kernels.py"]}
        self._side_by_side(checks | trainings)
        for name, job in self._timings().items():
            self._job(name, job)

    def _compare(self, recipe: str) -> None:
        if self._job(name := f"compare_{recipe}", self._comparison(recipe)) == "done":
            result = self._output(name) | {"commit": code_version()}
            write_result(speed_path(self.results, recipe), result)
            print(f"{recipe}: {result['speedup']:.2f}x PyTorch's step", file=sys.stderr)

    def summary(self) -> dict[str, Any]:
        timed = [*(f"compare_{recipe}" for recipe in COMPARED_RECIPES), *self._timings()]
        results = {name: self._output(name) for name in timed if self.states.get(name) == "done"}
        return {"jobs": self.states, "same_loss": self._parity(), **results}

    def _comparison(self, recipe: str) -> list[str]:
        forms = ["eager"] if self.rehearsal else ["eager", "compiled, CUDA graph", "eager, packed"]
        chosen = (f"--form={form}" for form in forms)
        return ["benchmarks.compare", "--json", *chosen, *self._quick(), *self._recipe(recipe)]

    def _timings(self) -> dict[str, list[str]]:
        step = ["benchmarks.step", *self._quick()]
        short = ["train.steps=20", "data.buckets=1"] * self.rehearsal
        return {
            "step_qanet": [*step, *self._recipe("qanet")],
            "step_qanet_reference": [*step, *self._recipe("qanet"), "train.kernels=reference"],
            "step_qanet_xl": [*step, *self._recipe("qanet_xl")],
            "answering": [
                "benchmarks.answering",
                "--checkpoint",
                self._workdir("qanet", "auto", 0),
            ],
            "epoch": ["benchmarks.epoch", *self._recipe("qanet"), self.prepared, *short],
        }

    def _quick(self) -> list[str]:
        return ["--rounds=1", "--context=32"] * self.rehearsal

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

    def _parity(self) -> dict[str, Any]:
        """Each run's mean loss over its last quarter, and whether the kernels' is in range."""
        report = {}
        for recipe, variants in _PARITY.items():
            if any(
                self.states.get(f"train_{recipe}_{kernels}_{seed}") != "done"
                for kernels, seed in variants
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

    def _side_by_side(self, jobs: dict[str, list[str]]) -> None:
        with ThreadPoolExecutor(1 if self.rehearsal else len(jobs)) as pool:
            list(pool.map(self._job, jobs, jobs.values()))

    def _job(self, name: str, arguments: list[str]) -> str:
        self.states[name] = "done"
        if not (result := self.out / f"{name}.out").exists():
            print(f"Starting {name}", file=sys.stderr)
            try:
                is_json = arguments[0].startswith("benchmarks.")
                output = self.jobs.run(arguments, ROOT, self.out / f"{name}.log", capture=is_json)
                with atomic_write(result) as draft:
                    draft.write_text(output)
            except UserError as error:
                self.states[name] = str(error)
        return self.states[name]

    def _output(self, name: str) -> dict[str, Any]:
        return json.loads((self.out / f"{name}.out").read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prepared", required=True, type=Path, help="a folder from qa-jax prepare")
    parser.add_argument("--out", required=True, type=Path, help="where results and logs go")
    parser.add_argument("--time-limit", type=float, default=570, help="seconds (default: 570)")
    parser.add_argument("--rehearse", action="store_true", help="with tiny models, for a CPU")
    parser.add_argument(
        "--results", type=Path, help="for the headline (default: experiments/results)"
    )
    parser.add_argument("--headline", action="store_true", help="stop after the headline")
    suite = Suite(options := parser.parse_args())
    with suite.jobs.stopping_on_signals():
        suite.headline()
        if not options.headline:
            suite.the_rest()
    summary = suite.summary()
    (suite.out / "summary.json").write_text(json.dumps(summary, indent=2))
    print(json.dumps(summary, indent=2))
    agreed = all(
        check["within_the_spread_between_seeds"] for check in summary["same_loss"].values()
    )
    sys.exit(not agreed or set(summary["jobs"].values()) != {"done"})

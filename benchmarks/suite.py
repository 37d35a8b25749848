"""Every GPU check and measurement, in parts that need nothing from each other.

Each figure is written to its part's file in --out as soon as it is known, and a later call takes up
those that are missing, if it is on the same commit. One job runs at a time, so no timing shares the
card. In a comparison, both sides are timed with the recipe's optimiser and with AdamW.

headline  QANet's and BiDAF's steps beside PyTorch's, and the recipe qanet, trained and scored
tests     the outcome of each kernel's test
kernels   each reader's step with and without each of our kernels
flags     QANet's and BiDAF's steps with and without each of four XLA flags
profile   where QANet's step spends its time, the wait for a first step, and a real epoch's speed
readers   the steps of Transformer-XL and QANet-XL, with their profiles
bert      BERT-base's step beside that of Transformers
"""

import argparse
import json
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from experiments.results import ROOT
from qa_jax.config import load_recipe
from qa_jax.data.prepared import read_description
from qa_jax.errors import UserError
from qa_jax.storage.run import Run
from qa_jax.sweeps.jobs import Jobs, OutOfTimeError
from qa_jax.sweeps.results import code_version, read_result, write_result

Figure: TypeAlias = dict[str, Any]
Measure: TypeAlias = Callable[[], Iterator[Figure]]  # It yields each piece as soon as it is known.

PARTS = ("headline", "tests", "kernels", "flags", "profile", "readers", "bert")
_PARTS_THAT_TRAIN = {"headline", "profile"}
_SECONDS_TO_COMPILE = 180  # A contender that takes longer is reported, and the rest go on.
_TEST_OUTCOME = re.compile(r"::(.+?) (PASSED|FAILED|ERROR|SKIPPED)\b")
_TINY = {
    "model.width": 16,
    "model.heads": 1,
    "model.blocks": 1,
    "model.layers": 1,
    "model.convolutions": 0,
    "model.embedding_convolutions": 1,
    "embedding.character_width": 4,
    "data.buckets": 1,
    "train.batch_size": 2,
    "train.steps": 20,
}


class Suite:
    def __init__(
        self, out: Path, work: Path, prepared: Path | None, jobs: Jobs, *, rehearsal: bool
    ) -> None:
        self._out, self._work, self._prepared, self._jobs = out, work, prepared, jobs
        self._log, self._rehearsal = out / "suite.log", rehearsal
        self._origin = {"commit": code_version(), "rehearsal": rehearsal}
        out.mkdir(parents=True, exist_ok=True)

    def run(self, part: str) -> bool:
        """Measure the figures that the part's file lacks. Return whether it now has them all."""
        path = self._out / f"{part}.json"
        figures = read_result(path) if path.exists() else {}
        if not self._origin.items() <= figures.items():
            figures = dict(self._origin)
        measures = self._measures(part)
        for name, measure in measures.items():
            if "suite_seconds" in figures.get(name, {}):
                print(f"{name}: already in {path}", file=sys.stderr)
                continue
            print(f"{name}: starting", file=sys.stderr)
            figure, began = {}, time.monotonic()
            try:
                for piece in measure():
                    write_result(path, figures | {name: (figure := figure | piece)})
                figure["suite_seconds"] = round(time.monotonic() - began)
            except UserError as error:
                late = isinstance(error, OutOfTimeError)
                figure["failed"] = str(error) if late else f"see {self._log.name}"
            write_result(path, figures := figures | {name: figure})
            print(json.dumps({name: figure}), flush=True)
        return all("suite_seconds" in figures[name] for name in measures)

    def _measures(self, part: str) -> dict[str, Measure]:
        return {
            "headline": {
                "qanet_step": partial(self._compare, "qanet"),
                "qanet_training": partial(self._train, "qanet"),
                "bidaf_step": partial(self._compare, "bidaf"),
            },
            "tests": {"kernel_tests": self._test_kernels},
            "kernels": {
                "kernels": partial(self._ablate, "kernels", "qanet", "bidaf", "transformer_xl")
            },
            "flags": {"flags": partial(self._ablate, "flags", "qanet", "bidaf")},
            "profile": {
                "qanet_profile": partial(self._profile, "qanet"),
                "qanet_epoch": partial(self._time_an_epoch, "qanet"),
            },
            "readers": {
                f"{name}_profile": partial(self._profile, name)
                for name in ("transformer_xl", "qanet_xl")
            },
            "bert": {"bert_step": partial(self._compare, "bert")},
        }[part]

    def _compare(self, recipe: str) -> Iterator[Figure]:
        options = ["--json", "--adamw-too", *self._racing(), *["--form=eager"] * self._rehearsal]
        yield self._json_of("benchmarks.compare", "--config", self._recipe(recipe), *options)

    def _ablate(self, of: str, *recipes: str) -> Iterator[Figure]:
        yield self._json_of("benchmarks.ablation", of, *map(self._recipe, recipes), *self._racing())

    def _profile(self, recipe: str) -> Iterator[Figure]:
        yield self._json_of("benchmarks.step", "--config", self._recipe(recipe), *self._timing())

    def _time_an_epoch(self, recipe: str) -> Iterator[Figure]:
        data = f"data.prepared={self._prepared}"
        yield self._json_of("benchmarks.epoch", "--config", self._recipe(recipe), data)

    def _train(self, recipe: str) -> Iterator[Figure]:
        """Train to the end of the recipe's own schedule, and score each further prepared set."""
        run, began = Run(self._work / recipe), time.monotonic()
        command = ["qa_jax", "train", "--config", self._recipe(recipe), "--workdir", run.folder]
        self._jobs.run(
            [*command, f"data.prepared={self._prepared}"], ROOT, self._log, capture=False
        )
        seconds, record = time.monotonic() - began, run.record()
        last = run.checkpoints.progress(run.checkpoints.steps()[-1])
        dev, *held_out = (name for name, *_ in record.sets)
        scores = {dev: run.checkpoints.ranked()[0].scores}
        yield {
            "recipe": recipe,
            "hardware": record.device,
            "train_data": record.train_data,
            "steps": last.step,
            "seconds": seconds,
            "seconds_from_first_step": last.clock,
            "scores": scores,
        }
        for name in held_out:
            found = self._json_of("qa_jax", "eval", "--checkpoint", run.folder, "--data", name)
            yield {"scores": (scores := scores | {name: found})}

    def _test_kernels(self) -> Iterator[Figure]:
        # A rehearsal makes the same check in Pallas's interpreter.
        chosen = ["-m", "slow", "-k", "bfloat16"] if self._rehearsal else ["-m", "gpu"]
        self._log.touch()
        start, command = self._log.stat().st_size, ["pytest", "-v", "tests/ops/test_kernels.py"]
        try:
            self._jobs.run([*command, *chosen], ROOT, self._log, capture=False)
        finally:
            output = self._log.read_bytes()[start:].decode(errors="replace")
            yield {"outcomes": dict(_TEST_OUTCOME.findall(output))}

    def _timing(self) -> list[str]:
        return ["--rounds=1", "--context=32"] if self._rehearsal else ["--rounds=3"]

    def _racing(self) -> list[str]:
        return [*self._timing(), *[f"--patience={_SECONDS_TO_COMPILE}"] * (not self._rehearsal)]

    def _recipe(self, name: str) -> str | Path:
        """Name a shipped recipe, or in a rehearsal a file that shrinks it."""
        if not self._rehearsal:
            return name
        tiny = {key: value for key, value in _TINY.items() if key in load_recipe(name).settings()}
        (path := self._work / f"{name}.py").write_text(
            "from qa_jax.config import load_recipe\n"
            f"config = load_recipe({name!r}).with_settings({tiny})\n"
        )
        return path

    def _json_of(self, *command: str | Path) -> Figure:
        return json.loads(self._jobs.run(command, ROOT, self._log, capture=True))


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; or all")
    parser.add_argument("--headline", action="store_true", help="the same as the part of that name")
    parser.add_argument("--prepared", type=Path, help="a folder from qa-jax prepare")
    parser.add_argument("--out", required=True, type=Path, help="for the figures and one log")
    parser.add_argument("--time-limit", type=float, default=570, help="seconds (default: 570)")
    parser.add_argument("--rehearse", action="store_true", help="with tiny models, for a CPU")
    options = parser.parse_intermixed_args(arguments)
    parts = ["headline"] * options.headline + options.parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no part is named {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    if training := _PARTS_THAT_TRAIN.intersection(parts):
        if not options.prepared:
            parser.error(f"the part {min(training)} needs --prepared")
        try:
            read_description(options.prepared)  # Now, and not once minutes have been spent.
        except UserError as error:
            parser.error(str(error))

    jobs, prepared = Jobs(options.time_limit), options.prepared and options.prepared.absolute()
    with tempfile.TemporaryDirectory() as work, jobs.stopping_on_signals():
        suite = Suite(
            options.out.absolute(), Path(work), prepared, jobs, rehearsal=options.rehearse
        )
        missing = [part for part in parts if not suite.run(part)]
    if missing:
        print(f"Unfinished: {', '.join(missing)}", file=sys.stderr)
    return int(bool(missing))


if __name__ == "__main__":
    sys.exit(main())

"""Train the runs of some plans, several at a time, and write a JSON result for each.

It stops at its time limit. A second call resumes whatever the first did not finish.
"""

import argparse
import contextlib
import fnmatch
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.plan import Trial, read_plan
from benchmarks.results import Result, is_result_of, result_path, results_of
from qa_jax.config import load_recipe
from qa_jax.data.sources.names import short_name
from qa_jax.errors import UserError
from qa_jax.files import write_record

ROOT = Path(__file__).parent.parent
_SECONDS_TO_SAVE = 20  # Between asking a trainer to stop and killing it.


class OutOfTimeError(Exception):
    pass


@dataclass
class Sweep:
    data: Path
    work: Path
    out: Path
    commit: str
    deadline: float  # By time.monotonic. A signal brings it forward.

    def attempt(self, trial: Trial) -> str:
        try:
            self._complete(trial)
            state = "done"
        except OutOfTimeError:
            state = "out of time"
        except subprocess.CalledProcessError:
            state = f"failed, see {self._log(trial)}"
        except UserError as error:
            state = f"failed, as {error}"
        print(f"{trial.name}: {state}", flush=True)
        return state

    def _complete(self, trial: Trial) -> None:
        paths = {source: result_path(self.out, trial, source) for source in trial.sets}
        if not all(is_result_of(trial, result) for result in results_of(self.out, trial).values()):
            raise UserError(f"{self.out} has its result under other settings; remove that")
        missing = {source: path for source, path in paths.items() if not path.exists()}
        if not missing:
            return
        folder = self.work / trial.name
        self._call(trial, "train", "--config", trial.recipe, "--workdir", folder, *trial.overrides)
        for source, path in missing.items():
            description, scores = self._describe(trial, folder, source)
            if source or trial.no_abstain:
                flags = [f"--data={source}"] if source else []
                flags += ["--no-abstain"] if trial.no_abstain else []
                scores = json.loads(self._call(trial, "eval", "--checkpoint", folder, *flags))
            write_record(path, description | scores)

    def _describe(self, trial: Trial, folder: Path, source: str) -> tuple[Result, Result]:
        """The run, and its best scores on its dev set."""
        from qa_jax.storage.run import Run  # Only now, since it brings in JAX.

        run = Run(folder)
        record, last = run.record(), run.checkpoints.progress(run.checkpoints.steps()[-1])
        vectors = record.settings["data.vectors"]
        description = {
            "recipe": trial.recipe,
            "overrides": trial.overrides,
            "train_data": record.train_data,
            "dev_data": short_name(source) or record.sets[0][0],
            "tuned_on": record.sets[0][0],
            "vectors": vectors and short_name(vectors),
            "no_abstain": trial.no_abstain,
            "device": record.device,
            "minutes": round(last.minutes, 2),
            "steps": last.step,
            "parameters": record.parameters,
            "seed": trial.seed,
            "commit": self.commit,
        }
        return description, run.checkpoints.ranked()[0].scores or {}

    def _call(self, trial: Trial, command: str, *arguments: str | Path) -> bytes:
        """What eval prints. All else goes to the trial's log."""
        if self._is_late():
            raise OutOfTimeError
        # Each process takes only the GPU memory that it needs, so that several fit.
        environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ}
        with (
            self._log(trial).open("ab") as log,
            subprocess.Popen(
                [sys.executable, ROOT / f"{command}.py", *arguments],
                cwd=self.data,
                env=environment,
                stdout=subprocess.PIPE if command == "eval" else log,
                stderr=log,
                process_group=0,  # Or Ctrl-C would reach it twice, and it would not save.
            ) as process,
        ):
            while process.poll() is None and not self._is_late():
                time.sleep(0.2)
            if process.poll() is None:
                process.terminate()  # A trainer saves a checkpoint first.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_SECONDS_TO_SAVE)
                process.kill()
                raise OutOfTimeError
            if process.returncode:
                raise subprocess.CalledProcessError(process.returncode, command)
            return process.communicate()[0]

    def _is_late(self) -> bool:
        return time.monotonic() > self.deadline - _SECONDS_TO_SAVE

    def _log(self, trial: Trial) -> Path:
        return self.work / f"{trial.name}.log"


def current_commit() -> str:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    try:
        return subprocess.check_output(command, cwd=ROOT, stderr=subprocess.PIPE, text=True).strip()
    except (OSError, subprocess.CalledProcessError) as error:
        raise UserError("git cannot tell which commit this is, so give --commit") from error


def main(options: argparse.Namespace) -> int:
    deadline = time.monotonic() + 60 * options.minutes
    trials = [
        trial
        for plan in options.plans
        for trial in read_plan(plan)
        if any(
            fnmatch.fnmatch(name, only) for only in options.only for name in (trial.row, trial.name)
        )
    ]
    if not trials:
        raise UserError("--only matches no run; give its name in the plan, or PLAN.NAME.SEED")
    with contextlib.chdir(options.data):
        for trial in trials:  # A mistake is refused before any time is spent.
            if not any(override.startswith("train.init_from=") for override in trial.overrides):
                load_recipe(trial.recipe).with_overrides(trial.overrides)
    folders = (path.absolute() for path in (options.data, options.work, options.out))
    sweep = Sweep(*folders, options.commit or current_commit(), deadline)
    sweep.work.mkdir(parents=True, exist_ok=True)
    for kind in (signal.SIGINT, signal.SIGTERM):
        signal.signal(kind, lambda *_: setattr(sweep, "deadline", 0))
    with ThreadPoolExecutor(max(1, options.jobs)) as pool:
        return int(set(pool.map(sweep.attempt, trials)) != {"done"})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plans", nargs="+", metavar="PLAN", help="a TOML file, or a plan's name")
    parser.add_argument("--data", type=Path, default=Path(), help="where a plan's paths start")
    parser.add_argument("--work", type=Path, default=Path("runs"), help="for runs and their logs")
    parser.add_argument("--out", type=Path, default=Path("docs/results"), help="for results")
    parser.add_argument("--jobs", type=int, default=1, help="how many runs share the device")
    parser.add_argument("--minutes", type=float, default=24 * 60, help="the time limit")
    parser.add_argument(
        "--only", nargs="+", default=["*"], metavar="RUN", help="names, or patterns such as '*.0'"
    )
    parser.add_argument("--commit", help="what to record where git cannot tell")
    try:
        raise SystemExit(main(parser.parse_args()))
    except (UserError, OSError) as error:
        raise SystemExit(f"error: {error}") from error

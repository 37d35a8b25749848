"""Train the runs of some plans, several at a time, and print a table of their results."""

import argparse
import contextlib
import fnmatch
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from qa_jax.cli.arguments import add_include, expanded_path, included
from qa_jax.cli.terminal import printable
from qa_jax.errors import UserError
from qa_jax.sweeps.jobs import Jobs
from qa_jax.sweeps.plan import PlannedRun, read_plan
from qa_jax.sweeps.results import USUAL_FOLDER, code_version, results_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("plans", nargs="+", metavar="PLAN", help="a TOML file that lists runs")
    parser.add_argument(
        "--data", type=expanded_path, default=Path(), help="where a plan's paths start"
    )
    parser.add_argument(
        "--work", type=expanded_path, default=Path("runs"), help="for runs and their logs"
    )
    parser.add_argument(
        "--out", type=expanded_path, default=USUAL_FOLDER, help="for the result files"
    )
    parser.add_argument("--jobs", type=int, default=1, help="how many runs share the device")
    parser.add_argument(
        "--minutes", type=float, default=24 * 60, help="the time limit; a second call resumes"
    )
    parser.add_argument(
        "--only", nargs="+", default=["*"], metavar="RUN", help="names, or patterns such as '*.0'"
    )
    parser.add_argument("--commit", help="the version of the code to record in each result")
    add_include(parser)


def run(options: argparse.Namespace) -> int:
    jobs = Jobs(60 * options.minutes)
    plans = [read_plan(Path(plan)) for plan in options.plans]
    runs = [
        planned
        for plan in plans
        for planned in plan
        if any(fnmatch.filter([planned.row, planned.name], only) for only in options.only)
    ]
    if not runs:
        raise UserError("--only matches no run; give its name in the plan, or PLAN.NAME.SEED")
    from qa_jax.sweeps.sweep import Sweep, refuse_mistakes
    from qa_jax.sweeps.table import plan_table

    data, work, out = (path.absolute() for path in (options.data, options.work, options.out))
    with contextlib.chdir(data):
        included(options)
        refuse_mistakes([one for one in runs if len(results_of(out, one)) < len(one.sets)])
    sweep = Sweep(data, work, out, options.commit or code_version(), jobs, options.include)

    def attempt(planned: PlannedRun) -> str:
        state = sweep.attempt(planned)
        print(printable(f"{planned.name}: {state}"), flush=True)
        return state

    with jobs.stopping_on_signals(), ThreadPoolExecutor(max(1, options.jobs)) as pool:
        states = set(pool.map(attempt, runs))
    for plan in plans:
        print(*map(printable, ["", *plan_table(plan, out).splitlines()]), sep="\n")
    return int(states != {"done"})

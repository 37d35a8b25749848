"""`qa-jax sweep`, with this project's plans by name, whose results go to experiments/results."""

import argparse
import sys

from experiments.results import plan_path, results_folder
from qa_jax import UserError
from qa_jax.cli import sweep

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    sweep.add_arguments(parser)
    parser.set_defaults(out=None)
    options = parser.parse_args()
    options.out = options.out or results_folder(options.plans[0])
    options.plans = list(map(plan_path, options.plans))
    try:
        sys.exit(sweep.run(options))
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")

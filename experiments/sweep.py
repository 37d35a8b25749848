"""`qa-jax sweep`, with this project's plans by name, and docs/results as the default for --out."""

import argparse
import sys
from pathlib import Path

from experiments.results import plan_path
from qa_jax import UserError
from qa_jax.cli import sweep

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    sweep.add_arguments(parser)
    parser.set_defaults(out=Path("docs/results"))
    options = parser.parse_args()
    options.plans = list(map(plan_path, options.plans))
    try:
        sys.exit(sweep.run(options))
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")

"""Do a recipe's text work, and write it as a portable folder for data.prepared."""

import argparse
import logging
from pathlib import Path

from qa_jax.cli.arguments import add_recipe
from qa_jax.config import load_recipe
from qa_jax.files import require_empty

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recipe(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="a new folder")


def run(options: argparse.Namespace) -> None:
    from qa_jax.training.fine_tuning import prepare_for, resolve

    require_empty(options.out)
    config, base = resolve(load_recipe(options.config), options.overrides)
    prepare_for(config, base).save(options.out)
    megabytes = sum(path.stat().st_size for path in options.out.rglob("*.*")) / 1e6
    log.info("Wrote %.1f MB. Train on it with data.prepared=%s", megabytes, options.out)

"""Tokenise a recipe's data, and write it as a portable folder for data.prepared."""

import argparse
import logging

from qa_jax.cli.arguments import (
    add_include,
    add_recipe,
    expanded_path,
    included,
    require_known_kinds,
)
from qa_jax.config import load_recipe
from qa_jax.config.resolve import require_preparable
from qa_jax.config.values import parse_overrides
from qa_jax.files import require_empty
from qa_jax.runtime import configure_jax

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recipe(parser)
    add_include(parser)
    parser.add_argument(
        "--out", required=True, type=expanded_path, metavar="DIR", help="a new folder"
    )


def run(options: argparse.Namespace) -> None:
    require_empty(options.out)
    require_known_kinds(changes := parse_overrides(options.overrides))
    configure_jax()
    included(options)

    from qa_jax.training.run_setup import held_out_of, new_settings, prepare_for

    config, base = new_settings(load_recipe(options.config), changes)
    require_preparable(config)
    prepare_for(config, base, held_out_of(config)).save(options.out)
    megabytes = sum(path.stat().st_size for path in options.out.rglob("*.*")) / 1e6
    log.info("Wrote %.1f MB. Train on it with data.prepared=%s", megabytes, options.out)

"""Train a reader, or resume a run."""

import argparse
import atexit
import logging
import os
import re
from pathlib import Path

from qa_jax.cli.arguments import add_include, add_recipe, included, require_known_kinds
from qa_jax.config import load_recipe
from qa_jax.config.values import parse_overrides
from qa_jax.errors import UserError, first_line
from qa_jax.runtime import configure_jax


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recipe(parser)
    add_include(parser)
    parser.add_argument("--workdir", metavar="DIR", help="the run's folder (default: runs/RECIPE)")
    hosts = parser.add_argument_group("several hosts")
    hosts.add_argument(
        "--distributed",
        action="store_true",
        help="find the others through Slurm or MPI; start a process for each GPU",
    )
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="or name the address of host 0")
    hosts.add_argument("--hosts", type=int, metavar="N", help="how many there are")
    hosts.add_argument("--host-id", type=int, metavar="I", help="which this is, from 0")


def run(options: argparse.Namespace) -> None:
    changes = parse_overrides(options.overrides)
    require_known_kinds(changes)
    configure_jax(reserve_gpu_memory=True)
    included(options)
    recipe = load_recipe(options.config)
    distributed = options.distributed or options.coordinator or options.hosts or options.host_id
    if distributed:
        _join_hosts(options)

    from qa_jax.training.api import run_training

    name = Path(options.config).stem
    try:
        run_training(recipe, changes, options.workdir or Path("runs") / name, name)
    except Exception as error:
        if distributed:
            # Or JAX would wait minutes at exit, for hosts that are dead or waiting for this one.
            atexit.register(os._exit, 1)
            if re.search("gloo|nccl", str(error), re.IGNORECASE):
                raise UserError(
                    f"lost contact with another host ({first_line(error)}); "
                    "the same commands resume from the last checkpoint"
                ) from error
        raise


def _join_hosts(options: argparse.Namespace) -> None:
    import jax

    try:
        jax.distributed.initialize(options.coordinator, options.hosts, options.host_id)
    except ValueError as error:
        raise UserError(
            f"give --coordinator, --hosts and --host-id ({first_line(error)})"
        ) from error
    # Only host 0 writes the cache. Where it loads a step that the others compile, nothing is
    # saved, and on JAX 0.12 CPU hosts then wait for each other for ever.
    if jax.process_count() > 1 and "JAX_ENABLE_COMPILATION_CACHE" not in os.environ:
        jax.config.update("jax_enable_compilation_cache", False)
    if jax.process_index():
        logging.getLogger("qa_jax").setLevel(logging.WARNING)

"""Arguments that several commands take."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

from qa_jax.config.recipes import include
from qa_jax.config.values import Changes
from qa_jax.data.sources.names import require_known_kind, split_sources
from qa_jax.runtime import configure_jax

if TYPE_CHECKING:
    from qa_jax.inference.reader import Reader

_CHECKPOINT = "a run's folder, an export, squad2-small, or a published model's hub name or folder"


def add_recipe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", required=True, metavar="FILE", help="a recipe file, or a shipped recipe's name"
    )
    add_overrides(parser)


def add_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides", nargs="*", default=[], metavar="section.key=value", help="settings to change"
    )


def add_checkpoint(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--checkpoint", required=True, metavar="DIR", help=_CHECKPOINT)
    add_include(parser)


def add_checkpoints(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "--checkpoint",
        action="append",
        required=required,
        metavar="DIR",
        help=f"{_CHECKPOINT}; repeat it for an ensemble",
    )
    add_include(parser)


def add_include(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--include",
        action="append",
        default=[],
        metavar="FILE_OR_MODULE",
        help="Python code to import first, because it defines a reader of your own; repeatable",
    )


def included(options: argparse.Namespace) -> None:
    for name in options.include:
        include(name)


def load_reader(options: argparse.Namespace, overrides: Sequence[str] = ()) -> "Reader":
    """The reader or ensemble of --checkpoint. This is where a command first waits for JAX."""
    configure_jax()
    included(options)

    from qa_jax.inference.reader import Reader

    return Reader.load(options.checkpoint, overrides)


def require_known_kinds(changes: Changes) -> None:
    """Of the data files named on the command line, before a recipe brings in JAX."""
    for key in ("data.train", "data.dev", "data.extra"):
        require_known_kind(*split_sources(changes.get(key)))


def add_threshold(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="P",
        help="abstain above this no-answer probability; 1 never abstains",
    )

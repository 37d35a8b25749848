"""Arguments that several commands take."""

import argparse

_CHECKPOINT = "a run's folder, an export, or a published model's hub name or folder"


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


def add_checkpoints(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "--checkpoint",
        action="append",
        required=required,
        metavar="DIR",
        help=f"{_CHECKPOINT}; repeat it for an ensemble",
    )


def add_threshold(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="P",
        help="abstain above this no-answer probability; 1 never abstains",
    )

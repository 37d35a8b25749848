"""Arguments that several commands take."""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

from qa_jax.config.recipes import include
from qa_jax.config.values import Changes
from qa_jax.data.sources.names import require_known_kind, split_sources
from qa_jax.documents.collection import Collection
from qa_jax.documents.index import Index
from qa_jax.inference.reader import Reader
from qa_jax.runtime import configure_jax
from qa_jax.storage.export import is_onnx_export

DEFAULT_READER = "deepset/tinyroberta-squad2"
_CHECKPOINT = "a run's folder, an export, squad2-qanet, squad2-small, or a published model"


def expanded_path(text: str) -> Path:
    """Expand a leading ~, which a shell leaves as it is in --out=~/name."""
    return Path(text).expanduser()


def add_recipe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        required=True,
        metavar="FILE",
        help="a recipe file, or the name of one in configs/, such as qanet",
    )
    add_overrides(parser)


def add_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides",
        nargs="*",
        default=[],
        metavar="section.key=value",
        help="settings to change, which docs/configuration.md lists",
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


def add_checkpoints_or_default(parser: argparse.ArgumentParser) -> None:
    add_checkpoints(parser, required=False)
    parser.epilog = f"Without --checkpoint, the reader is {DEFAULT_READER}."


def add_include(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--include",
        action="append",
        default=[],
        metavar="FILE_OR_MODULE",
        help="Python code to import first, because it defines a reader of your own; repeatable",
    )


def included(options: argparse.Namespace) -> None:
    with contextlib.redirect_stdout(sys.stderr):  # Standard output is for results.
        for name in options.include:
            include(name)


def load_reader(options: argparse.Namespace, overrides: Sequence[str] = ()) -> Reader:
    """Load the reader or ensemble of --checkpoint. This is where a command first waits for JAX."""
    if not options.checkpoint:
        options.checkpoint = [DEFAULT_READER]
        print(
            f"Using {DEFAULT_READER}, a 330 MB download the first time; --checkpoint names another",
            file=sys.stderr,
        )
    names = [options.checkpoint] if isinstance(options.checkpoint, str) else options.checkpoint
    if not all(is_onnx_export(Path(name).expanduser()) for name in names):
        configure_jax()
    included(options)
    return Reader.load(options.checkpoint, overrides)


def require_known_kinds(changes: Changes) -> None:
    """Refuse an unreadable data file on the command line, before a recipe brings in JAX."""
    for key in ("data.train", "data.dev", "data.extra"):
        require_known_kind(*split_sources(changes.get(key)))


def add_threshold(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="P",
        help="abstain above this no-answer probability; 1 never abstains",
    )


def add_settings(parser: argparse.ArgumentParser) -> None:
    """Add --set, for a command whose positional arguments are files."""
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="section.key=value",
        help="a setting to change",
    )


def add_encoding(parser: argparse.ArgumentParser) -> None:
    def text_encoding(name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise argparse.ArgumentTypeError(f"{name!r} is not a text encoding") from None
        return name

    parser.add_argument(
        "--encoding", type=text_encoding, help="of text that is not UTF-8, such as cp1252"
    )


def add_search(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--passages",
        type=int,
        default=10,
        metavar="N",
        help="the most passages to read for a question (default: 10)",
    )
    add_encoding(parser)


def add_fields(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("documents", nargs="+", metavar="PATH", help="files and folders")
    parser.add_argument(
        "--fields",
        required=True,
        metavar="FILE",
        help="a table with columns name, question and, optionally, type",
    )


def add_workdir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workdir", required=True, type=expanded_path, metavar="DIR", help="the run's folder"
    )


def load_collection(
    options: argparse.Namespace, documents: Sequence[str], overrides: Sequence[str]
) -> Collection:
    """Index the documents and then load the reader, so that a wrong path is refused first."""
    index = Index.of([Path(path).expanduser() for path in documents], options.encoding)
    return Collection(load_reader(options, overrides), index, passages=options.passages)

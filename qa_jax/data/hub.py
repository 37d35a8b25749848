"""Published models: a folder of their files, or a name on the Hugging Face hub."""

import difflib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qa_jax.data.sources.reading import read_text
from qa_jax.errors import UserError, first_line
from qa_jax.files import writing

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@\w[\w./-]*)?", re.ASCII)
_commits: dict[str, str] = {}  # Where each name first led, so that no two files differ in age.


def is_hub_name(source: str) -> bool:
    """Tell whether it reads as [owner/]name[@revision], and is no path here nor among runs."""
    if not _HUB_NAME.fullmatch(source) or Path(source).exists():
        return False
    # A mistyped run's name must not leave this machine, nor fetch a stranger's model.
    owner = Path(source).parent
    return not (owner.name == "runs" or (owner.name and any(owner.glob("*/run.json"))))


def public_name(source: str) -> str:
    """Name a model without any path on this machine."""
    return source if is_hub_name(source) else Path(source).absolute().name


def model_folder(source: str, files: Sequence[str]) -> Path:
    """Find or download a folder with those of `files` that the model has."""
    if not is_hub_name(source):
        if not (folder := Path(source).expanduser()).is_dir():
            raise UserError(f"{source} is not a folder here; a hub model is named as owner/name")
        return folder
    from huggingface_hub import constants, errors, snapshot_download

    name, _, revision = source.partition("@")
    try:
        commit = _commits.get(source, revision or None)
        with writing(constants.HF_HUB_CACHE):
            folder = Path(snapshot_download(name, revision=commit, allow_patterns=list(files)))
    except errors.RevisionNotFoundError as error:
        raise UserError(f"{name} has no revision {revision!r} on the Hugging Face hub") from error
    except errors.GatedRepoError as error:
        raise UserError(
            f"{name} is a gated model; accept its terms on the Hugging Face hub, "
            "and set HF_TOKEN to an access token of that account"
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise UserError(
            f"{_not_here(source)}, or as an open model on the Hugging Face hub "
            "(a private one needs HF_TOKEN)"
        ) from error
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        raise UserError(
            f"{_not_here(source)}, and could not be had from the Hugging Face hub "
            f"({first_line(error)})"
        ) from error
    _commits[source] = folder.name
    return folder


def did_you_mean(source: str) -> str:
    """Name any folder that a missing one nearly is, as the end of a message."""
    folders = [str(path) for path in Path(source).parent.glob("*/")]
    close = difflib.get_close_matches(source, folders, n=1, cutoff=0.8)
    return f" (did you mean {close[0]}?)" if close else ""


def _not_here(source: str) -> str:
    return f"{source} does not exist as a path here{did_you_mean(source)}"


def read_options(path: Path) -> dict[str, Any]:
    """Read one of a model's JSON files. A missing one is empty."""
    try:
        return dict(json.loads(read_text(str(path)))) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is not a JSON object ({first_line(error)})") from error

"""Published models: a folder of their files, or a name on the Hugging Face hub."""

import difflib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qa_jax.data.sources.reading import read_text
from qa_jax.errors import UserError, first_line

_HUB_NAME = re.compile(r"(\w[\w.-]*)/(\w[\w.-]*)", re.ASCII)
_DEFAULT_WORKDIR = "runs"


def is_hub_name(source: str) -> bool:
    """Whether it reads as owner/name, and not as a path, even a mistyped one."""
    if not (match := _HUB_NAME.fullmatch(source)) or Path(match[1]).exists():
        return False
    holders = [_DEFAULT_WORKDIR, *(path.parts[0] for path in Path().glob(f"*/{match[2]}"))]
    return not difflib.get_close_matches(match[1], holders, cutoff=0.75)


def model_folder(source: str, files: Sequence[str]) -> Path:
    """A folder with those of `files` that the model has."""
    if not is_hub_name(source):
        if not (folder := Path(source).expanduser()).is_dir():
            raise UserError(f"{source} is not a folder here; a hub model is named as owner/name")
        return folder

    from huggingface_hub import errors, snapshot_download

    try:
        return Path(snapshot_download(source, allow_patterns=list(files)))
    except errors.RepositoryNotFoundError as error:
        raise UserError(f"{source} does not exist, as a folder or as an open model") from error
    except errors.LocalEntryNotFoundError as error:
        raise UserError(
            f"{source} does not exist as a folder; if it is a published model, it cannot be reached"
        ) from error
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        raise UserError(f"could not download {source} ({first_line(error)})") from error


def read_options(path: Path) -> dict[str, Any]:
    """One of a model's JSON files. A missing one is empty."""
    try:
        return dict(json.loads(read_text(str(path)))) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is not a JSON object ({first_line(error)})") from error

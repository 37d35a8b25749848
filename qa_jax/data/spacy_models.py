"""spaCy models, by package name or folder."""

from pathlib import Path
from typing import Any

from qa_jax.errors import UserError, first_line


def spacy_model_folder(name: str, key: str) -> Path:
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser().resolve()
    import spacy

    if not name.isidentifier():
        raise UserError(f"{key}: no such file or folder: {name}")
    if not spacy.util.is_package(name):
        raise UserError(
            f"{key}: {name} is not a path or an installed spaCy model; "
            f"install it with: python -m spacy download {name}, "
            f"or name its folder with {key}=PATH"
        )
    return spacy.util.get_package_path(name)


def spacy_model_identity(name: str, key: str) -> list[object]:
    """Return a value that changes when the model does."""
    folder = spacy_model_folder(name, key)
    return [str(folder), *(path.stat().st_mtime_ns for path in folder.glob("meta.json"))]


def load_spacy_model(name: str, key: str) -> Any:
    import spacy

    folder = spacy_model_folder(name, key)
    try:
        return spacy.load(folder if Path(name).expanduser().is_dir() else name)
    except (OSError, ValueError, AttributeError) as error:
        raise UserError(f"{key}: cannot load {name} with spaCy ({first_line(error)})") from error

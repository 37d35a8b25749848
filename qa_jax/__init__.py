"""Extractive question answering in JAX and Flax."""

import importlib
from typing import TYPE_CHECKING, Any

from qa_jax.errors import UserError

if TYPE_CHECKING:
    from qa_jax.distilling.api import distill
    from qa_jax.documents.collection import Collection
    from qa_jax.documents.extraction.table import extract
    from qa_jax.documents.passages import Passage
    from qa_jax.inference.answers import Answer
    from qa_jax.inference.pipelines import pipeline
    from qa_jax.inference.reader import Reader
    from qa_jax.report.results import write_report
    from qa_jax.training.api import train

__version__ = "0.4.0"
__all__ = [
    "Answer",
    "Collection",
    "Passage",
    "Reader",
    "UserError",
    "__version__",
    "distill",
    "extract",
    "pipeline",
    "train",
    "write_report",
]

# Imported on first use, so that `import qa_jax` does not wait for JAX.
_HOMES = {
    "Answer": "qa_jax.inference.answers",
    "Collection": "qa_jax.documents.collection",
    "Passage": "qa_jax.documents.passages",
    "Reader": "qa_jax.inference.reader",
    "distill": "qa_jax.distilling.api",
    "extract": "qa_jax.documents.extraction.table",
    "pipeline": "qa_jax.inference.pipelines",
    "train": "qa_jax.training.api",
    "write_report": "qa_jax.report.results",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__

"""Extractive question answering in JAX and Flax."""

import importlib
from typing import TYPE_CHECKING, Any

from qa_jax.errors import UserError

if TYPE_CHECKING:
    from qa_jax.distilling.api import distill as distill
    from qa_jax.documents.collection import Collection as Collection
    from qa_jax.documents.extraction.table import extract as extract
    from qa_jax.documents.passages import Passage as Passage
    from qa_jax.fitting.api import fit as fit
    from qa_jax.inference.answers import Answer as Answer
    from qa_jax.inference.pipelines import pipeline as pipeline
    from qa_jax.inference.reader import Reader as Reader
    from qa_jax.report.results import write_report as write_report
    from qa_jax.training.api import train as train

__version__ = "0.4.0"
# Imported on first use, so that `import qa_jax` does not wait for JAX.
_HOMES = {
    "Answer": "qa_jax.inference.answers",
    "Collection": "qa_jax.documents.collection",
    "Passage": "qa_jax.documents.passages",
    "Reader": "qa_jax.inference.reader",
    "distill": "qa_jax.distilling.api",
    "extract": "qa_jax.documents.extraction.table",
    "fit": "qa_jax.fitting.api",
    "pipeline": "qa_jax.inference.pipelines",
    "train": "qa_jax.training.api",
    "write_report": "qa_jax.report.results",
}
__all__ = ["UserError", "__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__

"""Starting from a trained reader."""

import dataclasses
from collections.abc import Sequence

from qa_jax.config import Config
from qa_jax.data.prepared import Prepared
from qa_jax.data.vectors import source_identity
from qa_jax.errors import UserError
from qa_jax.models.contract import Weights
from qa_jax.runs.trained import Trained
from qa_jax.runs.trees import unflatten


def inherit_settings(config: Config, overrides: Sequence[str], base: Trained) -> Config:
    """The base's reader, features and vectors in place of the recipe's. Overrides still win."""
    theirs = base.record.config
    data = dataclasses.replace(
        config.data, vectors=_source_at_hand(base), ner_model=theirs.data.ner_model
    )
    inherited = dataclasses.replace(
        config, model=theirs.model, embedding=theirs.embedding, data=data
    )
    return inherited.with_overrides(overrides)


def inherit_vocabulary(prepared: Prepared, base: Trained) -> Prepared:
    """The base's words, and the vectors of any new ones."""
    old, new = base.vocabulary, prepared.vocabulary
    if new.table.width not in (0, old.table.width):
        raise UserError(
            f"train.init_from was trained with {old.table.width}-wide pretrained vectors, "
            f"but these are {new.table.width} wide"
        )
    return dataclasses.replace(prepared, vocabulary=old.extended(new) if new.table.width else old)


def inherit_weights(base: Trained, shapes: Weights) -> Weights:
    try:
        return unflatten(base.weights, shapes)
    except ValueError as error:
        raise UserError(
            f"the weights of train.init_from do not fit these overrides: {error}"
        ) from error


def _source_at_hand(base: Trained) -> str | None:
    """None where the base came from another machine; its vocabulary then warns of new words."""
    try:
        return (
            base.vocabulary.source
            if base.vocabulary.source and source_identity(base.vocabulary.source)
            else None
        )
    except (UserError, ImportError):
        return None

"""Starting from a trained reader, or from a pretrained encoder."""

import contextlib
import dataclasses
import logging
from collections.abc import Sequence

from qa_jax.config import Config, WordTable
from qa_jax.data.encoders import tokenizer_for
from qa_jax.data.prepared import Prepared, prepare
from qa_jax.data.squad import SPLITS
from qa_jax.data.vectors import source_identity
from qa_jax.errors import UserError
from qa_jax.models import BertConfig
from qa_jax.models.contract import FROZEN, Weights, forward_function, initial_weights
from qa_jax.runs.published import published_weights
from qa_jax.runs.trained import Trained, load_trained
from qa_jax.runs.trees import flatten, unflatten

log = logging.getLogger(__name__)


def resolve(
    recipe: Config, overrides: Sequence[str], begun: Config | None = None
) -> tuple[Config, Trained | None]:
    """The settings to use, and the reader to fine-tune unless a run has `begun` on that."""
    naming = [override for override in overrides if override.startswith("train.init_from=")]
    if (source := recipe.with_overrides(naming).train.init_from) is None:
        return recipe.with_overrides(overrides), None
    if begun:
        return inherit_settings(recipe, overrides, begun, begun.data.vectors), None
    base = load_trained(source)
    return inherit_settings(recipe, overrides, base.record.config, source_at_hand(base)), base


def prepare_for(config: Config, base: Trained | None) -> Prepared:
    """In the tokens of the base, whose encoder may not be at hand, or else of the reader."""
    tokenizer = base.vocabulary.tokenizer if base else tokenizer_for(config.model)
    return prepare(config.data, config.embedding.tags, tokenizer)


def inherit_settings(
    recipe: Config, overrides: Sequence[str], base: Config, vectors: str | None
) -> Config:
    """The base's reader, features and vectors in place of the recipe's. Overrides still win."""
    data = dataclasses.replace(recipe.data, vectors=vectors, ner_model=base.data.ner_model)
    inherited = dataclasses.replace(recipe, model=base.model, embedding=base.embedding, data=data)
    if isinstance(base.model, BertConfig) and not isinstance(recipe.model, BertConfig):
        # The rate that suits a small reader would undo an encoder's pretraining.
        rate = min(recipe.train.learning_rate, base.train.learning_rate)
        inherited = inherited.with_settings({"train.learning_rate": rate})
    config = inherited.with_overrides(overrides)
    if config.model.pretrained != base.model.pretrained:
        raise UserError("train.init_from brings its own encoder; leave out model.encoder")
    if config.data.dev in SPLITS and config.data.train not in SPLITS and not config.data.prepared:
        log.warning(
            "SQuAD will choose the checkpoint and threshold; give your own with data.dev=FILE"
        )
    return config


def inherit_vocabulary(prepared: Prepared, base: Trained) -> Prepared:
    """The base's words, and the vectors of any new ones."""
    old, new = base.vocabulary, prepared.vocabulary
    if new.table.width not in (0, old.table.width):
        raise UserError(
            f"train.init_from was trained with {old.table.width}-wide pretrained vectors, "
            f"but these are {new.table.width} wide"
        )
    return dataclasses.replace(prepared, vocabulary=old.extended(new) if new.table.width else old)


def starting_weights(config: Config, words: WordTable, base: Trained | None) -> Weights:
    """The base's; or else random ones, but for those of any pretrained encoder."""
    _, shapes = forward_function(config, words)
    if base:
        arrays, misfit = base.weights, "train.init_from do not fit these overrides"
    elif config.model.pretrained and words.encoder:
        held_as = FROZEN if FROZEN in shapes else "encoder"
        published = published_weights(config.model.pretrained, words.encoder.layers, held_as)
        fresh = flatten(initial_weights(config, words))
        arrays = {name: published.get(name, array) for name, array in fresh.items()}
        misfit = f"{config.model.pretrained} do not fit its config.json"
    else:
        return initial_weights(config, words)
    try:
        return unflatten(arrays, shapes)
    except ValueError as error:
        raise UserError(f"the weights of {misfit}: {error}") from error


def source_at_hand(base: Trained) -> str | None:
    """The base's source of vectors, unless that is a file or model on another machine."""
    if source := base.vocabulary.source:
        with contextlib.suppress(UserError, ImportError):
            source_identity(source)
            return source
    return None

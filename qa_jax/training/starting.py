"""Where a new run starts: its settings, its data, its weights, and how it will abstain."""

import contextlib
import dataclasses
import logging
from pathlib import Path

from qa_jax.config import Config
from qa_jax.config.resolve import requested, resolve
from qa_jax.config.values import Changes
from qa_jax.data.prepared import Prepared, prepare, read_description
from qa_jax.data.sources.squad import SPLITS
from qa_jax.data.text.corpus import UNANSWERABLE
from qa_jax.data.text.tokenizer import WORDS, Tokenizer
from qa_jax.data.vectors.index import source_identity
from qa_jax.errors import UserError
from qa_jax.models.pure import PureReader, Weights
from qa_jax.storage.loading import load_saved
from qa_jax.storage.published import published_weights, read_encoder
from qa_jax.storage.saved import NEVER_ABSTAIN, UNTUNED_THRESHOLD, SavedReader

log = logging.getLogger(__name__)


def new_settings(recipe: Config, changes: Changes) -> tuple[Config, SavedReader | None]:
    """The settings of a new run, and the reader that it fine-tunes, if any."""
    start, folder = (
        requested(recipe, changes, key) for key in ("train.init_from", "data.prepared")
    )
    base = load_saved(start) if start else None
    sources = read_description(Path(folder).expanduser())[0] if folder else {}
    inherited = (
        base.config.with_settings({"data.vectors": _vectors_at_hand(base)}) if base else None
    )
    config = resolve(recipe, changes, base=inherited, prepared=sources)
    for key, value in sources.items():
        if key in changes and requested(recipe, changes, key) != value:
            log.warning("%s is ignored: data.prepared was made with %s=%s", key, key, value)
    if base and config.data.dev in SPLITS and config.data.train not in SPLITS and not folder:
        log.warning("SQuAD will choose the checkpoint; give your own dev set with data.dev=FILE")
    return config, base


def prepare_for(config: Config, base: SavedReader | None) -> Prepared:
    """In the tokens of the base, whose encoder may not be at hand, or else of the reader."""
    tokenizer: Tokenizer = WORDS
    if base:
        tokenizer = base.vocabulary.tokenizer
    elif config.model.pretrained:
        tokenizer = read_encoder(config.model.pretrained)
    return prepare(config.data, config.embedding.tags, tokenizer)


def inherit_vocabulary(prepared: Prepared, base: SavedReader) -> Prepared:
    """The base's words, and the vectors of any new ones."""
    old, new = base.vocabulary, prepared.vocabulary
    if new.table.width != old.table.width and (new.table.width or old.signature):
        raise UserError(
            f"train.init_from was trained with {old.table.width}-wide pretrained vectors, "
            f"but these are {new.table.width} wide"
        )
    vocabulary = old.extended(new) if new.table.width else old
    vocabulary.require_source()
    return dataclasses.replace(prepared, vocabulary=vocabulary)


def starting_weights(reader: PureReader, config: Config, base: SavedReader | None) -> Weights:
    """The base's; or else random ones, but for those of any pretrained encoder."""
    if base:
        reader.require_fit(
            base.weights, "the weights of train.init_from do not fit these overrides"
        )
        return base.weights
    weights = reader.initial_weights()
    if source := config.model.pretrained:
        weights |= published_weights(source, reader)
        reader.require_fit(weights, f"the weights of {source} do not fit its config.json")
    return weights


def fixed_threshold(prepared: Prepared, config: Config, base: SavedReader | None) -> float | None:
    """None where the dev set can tune one: both it and training need both kinds of question."""
    unanswerable = prepared.train.spans[:, 0] == UNANSWERABLE
    teaches = unanswerable.any() or config.data.mismatched > 0
    dev_kinds = {bool(example.answers) for example in next(iter(prepared.scored.values())).examples}
    if teaches and not unanswerable.all() and len(dev_kinds) == 2:
        log.info("The dev set will tune the no-answer threshold")
        return None
    lacking = "dev set" if teaches and not unanswerable.all() else "training data"
    reason = (
        f"The {lacking} does not have both answerable and unanswerable questions, so the reader"
    )
    if base and base.provenance.learned_to_abstain:
        log.info("%s keeps the no-answer threshold that it inherits, %.4g", reason, base.threshold)
        return base.threshold
    if teaches:
        log.info("%s keeps the untuned no-answer threshold, %g", reason, UNTUNED_THRESHOLD)
        return UNTUNED_THRESHOLD
    log.info("%s will never abstain", reason)
    return NEVER_ABSTAIN


def _vectors_at_hand(base: SavedReader) -> str | None:
    """The base's source of vectors, unless that is on another machine and it can do without."""
    source = base.vocabulary.source
    if source and not base.vocabulary.signature:
        with contextlib.suppress(UserError, ImportError):
            source_identity(source)
            return source
        return None
    return source

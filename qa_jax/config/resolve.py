"""The resolving of a recipe and the user's changes into settings. Nothing here reads a file."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from qa_jax.config.base_classes import ModelConfig
from qa_jax.config.config import OPTIONAL_PARTS, SOURCE_SETTINGS, Config, is_adjustable, stated
from qa_jax.config.values import Changes, Unset
from qa_jax.errors import UserError

# What a trained reader may change without being trained again.
INFERENCE_SETTINGS = (
    "data.window",
    "data.overlap",
    "data.pair_length",
    "data.max_question",
    "data.max_answer",
    "data.respell",
    "data.vectors",
    "data.ner_model",
    "model.memory",
    "train.precision",
    "train.kernels",
)
# These change neither the reader nor its schedule, so a resumed run may change them. The training
# data and the teacher are known by their content, and the batch is the run's however it is split.
_FREE_SETTINGS = (
    "train.checkpoint_every",
    "train.profile",
    "train.kernels",
    "train.precision",
    "data.train",
    "data.prepared",
    "train.teacher",
)
_BATCH_SETTINGS = ("train.batch_size", "train.accumulate")
_LENGTH_SETTINGS = ("train.epochs", "train.steps", "train.time_limit")  # Each overrides the last.


class Begun(NamedTuple):
    """A run that is being resumed."""

    folder: str
    config: Config
    based_on: str | None  # The shipped recipe that its own recipe was, or started from.
    own_settings: Mapping[str, Any]  # What that own recipe set for itself.


def resolve(
    recipe: Config,
    changes: Changes,
    *,
    base: Config | None = None,
    prepared: Mapping[str, Any] | None = None,
    begun: Begun | None = None,
) -> Config:
    """Combine, from weakest to strongest, the recipe, the base, the changes and prepared data.

    `base` is the reader of `train.init_from`, and `prepared` the sources of `data.prepared`. A run
    that has begun keeps its own settings, and refuses only those that the user has since changed.
    """
    if begun:
        return _resumed(recipe, changes, begun)
    if base:
        _require_same_reader(recipe, base, changes)
    config = _inheriting(recipe, base) if base else recipe
    config = config.with_settings({**_displaced_lengths(recipe, changes), **changes})
    if base and config.model.pretrained != base.model.pretrained:
        raise UserError("train.init_from brings its own encoder; leave out model.encoder")
    if type(config.model).build is ModelConfig.build:
        raise UserError(
            f"the recipe's model is a {type(config.model).__name__}, which has no `build`; "
            "use a reader's own config, such as QANetConfig()"
        )
    if config.model.pretrained and any(one.data.perturbed for one in config.by_stage()):
        raise UserError("a pretrained encoder reads pieces of words, so it needs data.perturbed=0")
    if prepared:
        require_preparable(config)
    if prepared and any("data.train" in own for own in config.stages.values()):
        raise UserError("data.prepared has one training set, but the stages name their own")
    if "data.dev" not in changes and _lacks_dev_set(config):
        config = config.with_settings({"data.dev": None})
    return config.with_settings(prepared or {})


def _displaced_lengths(recipe: Config, changes: Changes) -> dict[str, None]:
    """Unset the recipe's measures of a run's length that would override the user's own."""
    for at, key in enumerate(_LENGTH_SETTINGS):
        if key in changes and requested(recipe, changes, key):
            return dict.fromkeys(_LENGTH_SETTINGS[at + 1 :])
    return {}


def _lacks_dev_set(config: Config) -> bool:
    """Say whether it has the default dev set, or the demo's, but other data to train on."""
    trained_on = {stage.data.train for stage in config.by_stage()}
    if isinstance(config.data.dev, Unset):
        return trained_on != {"squad:train"}
    return config.data.dev == "synthetic:dev" and trained_on != {"synthetic:train"}


def require_preparable(config: Config) -> None:
    if any(one.train.teacher or one.data.varied for one in config.by_stage()):
        raise UserError(
            "train.teacher and data.varied need text, which data.prepared does not keep"
        )


def requested(recipe: Config, changes: Changes, key: str) -> Any:
    """Return one setting, for the caller to load what it names before resolving the rest."""
    return recipe.with_settings({key: changes[key]} if key in changes else {}).settings()[key]


def own_settings(recipe: Config) -> dict[str, Any]:
    """Return, as JSON values, the settings that a recipe does not take from a shipped one."""
    shipped = recipe.origin.settings if recipe.origin else {}
    return {k: v for k, v in stated(recipe).items() if k not in shipped or shipped[k] != v}


def fitted_to_answers(config: Config, tokens: int) -> Config:
    """Raise any unset answer limit to `tokens`, and any unset overlap to hold such an answer."""
    stages = [one.data for one in (config, *config.by_stage())]
    free = [data for data in stages if isinstance(data.overlap, Unset)]
    widest = min(data.widest_overlap for data in free or stages)
    if isinstance(limit := config.data.max_answer, Unset):
        limit = max(int(limit), min(tokens, widest + 1))
    if isinstance(overlap := config.data.overlap, Unset):
        longest = max(limit, *(data.max_answer for data in free))
        overlap = max(int(overlap), min(longest - 1, widest))
    return _with_shared(config, {"data.max_answer": limit, "data.overlap": overlap})


def for_inference(config: Config, changes: Changes) -> Config:
    """Apply changes to a trained reader's settings, and forget the kernels that training chose."""
    changed = config.with_settings({"train.kernels": "auto", **changes})
    if fixed := [key for key in changes if key not in INFERENCE_SETTINGS]:
        allowed = ", ".join(key for key in INFERENCE_SETTINGS if key in config.settings())
        raise UserError(f"{fixed[0]} is fixed by training; what may change is {allowed}")
    if "data.max_answer" in changes and "data.overlap" not in changes:
        needed = min(changed.data.max_answer - 1, changed.data.widest_overlap)
        return changed.with_settings({"data.overlap": max(changed.data.overlap, needed)})
    return changed


def _inheriting(recipe: Config, base: Config) -> Config:
    """Put the base's reader, features and vectors in the recipe, which keeps its own dropout."""
    data = dataclasses.replace(
        recipe.data,
        vectors=base.data.vectors,
        ner_model=base.data.ner_model,
        respell=recipe.data.respell or base.data.respell,
    )
    config = dataclasses.replace(recipe, model=base.model, embedding=base.embedding, data=data)
    adjusted = {k: v for k, v in _asked_of(base, recipe).items() if is_adjustable(k)}
    config = _with_shared(config, adjusted)
    if base.model.trains_encoder and not recipe.model.trains_encoder:
        # The learning rate that suits a small reader would undo an encoder's pretraining.
        rate = min(recipe.train.learning_rate, base.train.learning_rate)
        return config.with_settings({"train.learning_rate": rate})
    return config


def _asked_of(base: Config, recipe: Config) -> dict[str, Any]:
    """Return the settings in which a recipe's reader differs from the base's.

    Every recipe has to name a reader. Unless that is the base's, its defaults ask for nothing.
    """
    theirs, defaults = base.settings(), _reader_defaults(recipe)
    differing = {
        key: value
        for key, value in recipe.settings().items()
        if key in defaults and theirs.get(key, value) != value
    }
    if type(recipe.model) is type(base.model) and all(map(is_adjustable, differing)):
        return differing
    return {key: value for key, value in differing.items() if value != defaults[key]}


def _reader_defaults(config: Config) -> dict[str, Any]:
    return {
        f"{section.prefix}.{field.name}": field.default
        for section in (config.model, config.embedding)
        for field in dataclasses.fields(section)
    }


def _require_same_reader(recipe: Config, base: Config, changes: Changes) -> None:
    for key, value in _asked_of(base, recipe).items():
        if not is_adjustable(key) and key not in changes:
            raise UserError(
                f"train.init_from is a {base.model.stored_name} with {key}={base.settings()[key]}, "
                f"which the recipe cannot change to {value}; use --config fine_tune"
            )


def _with_shared(config: Config, changes: Changes) -> Config:
    """Apply changes as if the recipe itself had them, so that a stage's own values still stand."""
    changed = dataclasses.replace(config, stages={}).with_settings(changes)
    return dataclasses.replace(changed, stages=config.stages)


def _resumed(recipe: Config, changes: Changes, begun: Begun) -> Config:
    stored, edited = begun.config, _edited_keys(recipe, begun)
    if stored.train.init_from:
        recipe = _inheriting(recipe, stored)
    for kind in ("model", *OPTIONAL_PARTS):
        was, now = (getattr(getattr(one, kind), "stored_name", None) for one in (stored, recipe))
        if was != now:
            raise _refusal(begun, {kind: (was, now)})
    edits = {key: value for key, value in recipe.settings().items() if key in edited}
    if "data.train" in {*edits, *changes}:
        edits["data.prepared"] = recipe.data.prepared
    config = _with_shared(stored, {k: v for k, v in edits.items() if k not in changes})
    if "stages" in edited:
        config = dataclasses.replace(config, stages=recipe.stages)
    config = config.with_settings(changes)

    if list(stored.stages) != list(config.stages):
        raise _refusal(begun, {"stages": (list(stored.stages), list(config.stages))})
    ignored = SOURCE_SETTINGS if config.data.prepared else ()
    for stage in zip(stored.by_stage(), config.by_stage(), strict=True):
        before, after, free = stage[0].settings(), stage[1].settings(), {*_FREE_SETTINGS, *ignored}
        if len({math.prod(side[key] for key in _BATCH_SETTINGS) for side in (before, after)}) == 1:
            free.update(_BATCH_SETTINGS)
        if differing := [key for key in after if key not in free and before[key] != after[key]]:
            raise _refusal(begun, {key: (before[key], after[key]) for key in differing})
    return config.with_settings({key: stored.settings()[key] for key in ignored})


def _edited_keys(recipe: Config, begun: Begun) -> set[str]:
    """Find the user's edits to the recipe since the run began. Retuning a shipped one is none."""
    # Before format 3, a run recorded only its recipe's name.
    if recipe.origin and begun.based_on not in (None, recipe.origin.path, recipe.origin.name):
        return {*recipe.settings(), "stages"}
    now, then = own_settings(recipe), begun.own_settings
    return {
        key for key in {*now, *then} if key not in now or key not in then or now[key] != then[key]
    }


def _refusal(begun: Begun, differences: Mapping[str, tuple[Any, Any]]) -> UserError:
    listed = "; ".join(f"{key} was {a!r} and is now {b!r}" for key, (a, b) in differences.items())
    remedy = "repeat its settings, or use another --workdir"
    if set(differences) <= set(_LENGTH_SETTINGS):
        remedy = (
            "its learning rate schedule is fixed, so to train on from its best weights, "
            f"add train.init_from={begun.folder} and use another --workdir"
        )
    return UserError(f"{begun.folder} holds a run with other settings ({listed}); {remedy}")

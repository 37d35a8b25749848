"""Optimisers and learning-rate schedules."""

import functools
from typing import Any, cast

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from qa_jax.config import Config, TrainConfig
from qa_jax.training.stacking import Stacked

_LOGARITHMIC_WARMUP_STEPS = 1000


def optimizer_at(config: Config, rate: Float[Array, ""]) -> optax.GradientTransformationExtraArgs:
    """Build the optimiser of `Stacked` weights in the step, as a schedule may follow the clock."""
    if config.optimizer:
        rule = _one_by_one(config.optimizer.build(rate))
        return optax.chain(_clipping(config.train.clip_norm), rule)
    ours = optax.with_extra_args_support(make_optimizer(config.train))

    def update(*arguments: Any, **extras: Any) -> tuple[Any, Any]:
        updates, state = ours.update(*arguments, **extras)
        return optax.tree.scale(rate, updates), state

    return optax.GradientTransformationExtraArgs(ours.init, update)


def make_optimizer(config: TrainConfig) -> optax.GradientTransformation:
    """Build a rule at learning rate 1. Each acts on lone elements or matrices, so suits stacks."""
    b1, b2, eps, decay = config.beta1, config.beta2, config.epsilon, config.weight_decay
    l2 = optax.add_decayed_weights(decay)
    match config.optimizer:
        case "adamw":
            matrices: Any = functools.partial(Stacked.label, matrices=True, others=False)
            rule = optax.adamw(1.0, b1, b2, eps, weight_decay=decay, mask=matrices)
        case "adam":
            rule = optax.chain(l2, optax.adam(1.0, b1, b2, eps))
        case "adadelta":
            rule = optax.chain(l2, optax.adadelta(1.0, rho=0.9, eps=1e-6))
        case "muon":
            last_two = optax.contrib.MuonDimensionNumbers(-2, -1)
            rule = optax.contrib.muon(
                1.0,
                weight_decay=decay,
                adam_b1=b1,
                adam_b2=b2,
                eps=eps,
                consistent_rms=0.2,  # Adam's size of update, so one learning rate suits both.
                muon_weight_dimension_numbers=lambda weights: weights.label(last_two, None),
            )
    return optax.chain(_clipping(config.clip_norm), rule)


def learning_rate(
    config: TrainConfig, step: Int[Array, ""], done: Float[Array, ""]
) -> Float[Array, ""]:
    """Return the rate of update `step`, counted from 1, when a share `done` of the run is over."""
    if config.schedule == "logarithmic":
        warmed = jnp.log(step + 1.0) / jnp.log(float(_LOGARITHMIC_WARMUP_STEPS))
        return config.learning_rate * jnp.minimum(1, warmed)
    factor = jnp.minimum(1, done / config.warmup) if config.warmup else jnp.ones(())
    if config.schedule == "cosine":
        decayed = jnp.clip((done - config.warmup) / (1 - config.warmup), 0, 1)
        factor *= (1 + jnp.cos(jnp.pi * decayed)) / 2
    return config.learning_rate * factor


def _clipping(most: float) -> optax.GradientTransformation:
    """Clip the global norm by one factor, which XLA fuses. Optax's own form costs a pass."""
    return optax.stateless(
        lambda tree, _: optax.tree.scale(most / jnp.maximum(optax.tree.norm(tree), most), tree)
    )


def _one_by_one(rule: optax.GradientTransformation) -> optax.GradientTransformationExtraArgs:
    """Unstack the weights for a user's rule, which like LAMB might mix the layers of a stack."""
    rule = optax.with_extra_args_support(rule)

    def update(
        gradients: Any, state: Any, weights: Any = None, **extras: Any
    ) -> tuple[Stacked, Any]:
        like = jax.eval_shape(rule.init, weights.unstack())
        state = jax.tree.map(
            lambda x, k: jax.random.wrap_key_data(x) if _is_key(k) else x, state, like
        )
        updates, state = rule.update(gradients.unstack(), state, weights.unstack(), **extras)
        return gradients.restack(cast(dict, updates)), _storable(state)

    def init(weights: Any) -> Any:
        return _storable(rule.init(weights.unstack()))

    return optax.GradientTransformationExtraArgs(init, update)


def _storable(state: Any) -> Any:
    """Turn any random keys into plain integers."""
    return jax.tree.map(lambda x: jax.random.key_data(x) if _is_key(x) else x, state)


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(getattr(leaf, "dtype", float), jax.dtypes.prng_key)

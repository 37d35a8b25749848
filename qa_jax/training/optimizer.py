"""Optimisers and learning-rate schedules."""

from typing import Any

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from qa_jax.config import TrainConfig

_LOGARITHMIC_WARMUP_STEPS = 1000


def make_optimizer(config: TrainConfig) -> optax.GradientTransformation:
    """For `Stacked` weights, at a learning rate of 1.

    The step scales its updates, since a schedule may follow the clock.
    """
    b1, b2, eps, decay = config.beta1, config.beta2, config.epsilon, config.weight_decay
    l2 = optax.add_decayed_weights(decay)
    match config.optimizer:
        case "adamw":
            rule = optax.adamw(1.0, b1, b2, eps, weight_decay=decay, mask=_matrices)
        case "adam":
            rule = optax.chain(l2, optax.adam(1.0, b1, b2, eps))
        case "adadelta":
            rule = optax.chain(l2, optax.adadelta(1.0, rho=0.9, eps=1e-6))
        case "muon":
            rule = optax.contrib.muon(
                1.0,
                weight_decay=decay,
                adam_b1=b1,
                adam_b2=b2,
                eps=eps,
                consistent_rms=0.2,  # Adam's size of update, so one learning rate suits both.
                muon_weight_dimension_numbers=_muon_axes,
            )
    return optax.chain(optax.clip_by_global_norm(config.clip_norm), rule)


def learning_rate(
    config: TrainConfig, step: Int[Array, ""], done: Float[Array, ""]
) -> Float[Array, ""]:
    """For update number `step`, counted from 1, when a share `done` of the run is over."""
    if config.schedule == "logarithmic":
        warmed = jnp.log(step + 1.0) / jnp.log(float(_LOGARITHMIC_WARMUP_STEPS))
        return config.learning_rate * jnp.minimum(1, warmed)
    factor = jnp.minimum(1, done / config.warmup) if config.warmup else jnp.ones(())
    if config.schedule == "cosine":
        decayed = jnp.clip((done - config.warmup) / (1 - config.warmup), 0, 1)
        factor *= (1 + jnp.cos(jnp.pi * decayed)) / 2
    return config.learning_rate * factor


def _matrices(weights: Any) -> Any:
    return weights.label(lambda group: group.is_matrix)


def _muon_axes(weights: Any) -> Any:
    last_two = optax.contrib.MuonDimensionNumbers(-2, -1)
    return weights.label(lambda group: last_two if group.is_matrix else None)

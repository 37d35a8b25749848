"""The state that a step carries to the next, on the device and in a checkpoint."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int

from qa_jax.config import Config
from qa_jax.models.pure import PureReader, Weights
from qa_jax.storage.checkpoints import Arrays
from qa_jax.storage.trees import flatten, unflatten
from qa_jax.training.optimizer import optimizer_at
from qa_jax.training.stacking import Stacked, restack_all, unstack_all


class TrainState(NamedTuple):
    step: Int[Array, ""]
    params: Stacked  # The weights that are trained.
    ema_params: Stacked  # Their exponential moving average.
    untrained: Weights  # Frozen weights and batch statistics.
    opt_state: optax.OptState


def initial_state(reader: PureReader, weights: Weights, config: Config) -> TrainState:
    trained = Stacked.of({name: weights[name] for name in reader.trained})
    untrained = {name: array for name, array in weights.items() if name not in reader.trained}
    opt_state = optimizer_at(config, jnp.float32(config.train.learning_rate)).init(trained)
    return TrainState(jnp.zeros((), jnp.int32), trained, trained, untrained, opt_state)


def state_shapes(reader: PureReader, config: Config) -> TrainState:
    return jax.eval_shape(lambda weights: initial_state(reader, weights, config), reader.shapes)


def to_arrays(state: TrainState) -> tuple[Arrays, Arrays]:
    """Copy a checkpoint's two parts to the host: all that answering needs, and the rest."""
    named = unstack_all(jax.device_get(state))
    return flatten(named.ema_params | named.untrained), flatten(_training_part(named))


def from_arrays(average: Arrays, training: Arrays, like: TrainState) -> TrainState:
    outline = jax.eval_shape(unstack_all, like)
    rest = unflatten(training, _training_part(outline))
    ema_params, untrained = (unflatten(average, x) for x in (outline.ema_params, outline.untrained))
    named = TrainState(rest["step"], rest["weights"], ema_params, untrained, rest["optimizer"])
    return restack_all(named, like)


def _training_part(state: TrainState) -> dict[str, Any]:
    """Name these as checkpoints do."""
    return {"step": state.step, "weights": state.params, "optimizer": state.opt_state}

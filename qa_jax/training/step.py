"""One update, as each device computes it."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, UInt32

from qa_jax.config import TrainConfig
from qa_jax.data.batch import Batch, Labels, Tensor
from qa_jax.models.contract import Forward, Logits, Mode, Weights, trainable
from qa_jax.ops.forms import compute_dtype
from qa_jax.training.optimizer import learning_rate, make_optimizer

AXIS = "devices"


class TrainState(NamedTuple):
    step: Int[Array, ""]
    weights: Weights  # Those that are trained.
    average: Weights  # Their moving average, and any frozen ones: all that answering needs.
    optimizer: optax.OptState


class Inputs(NamedTuple):
    """A device's rows. Every array leads with an axis of parts, whose gradients are summed."""

    batch: Batch
    labels: Labels
    seeds: UInt32[Tensor, "part batch"]


class Signals(NamedTuple):
    """What each host sees for itself. The step takes their maximum, so that all hosts act alike."""

    done: Float[Tensor, ""]  # The share of the run that is over.
    clock: Float[Tensor, ""]
    interrupt: Float[Tensor, ""]  # A signal's number, or 0.


class Metrics(NamedTuple):
    loss: Float[Array, ""]
    gradient_norm: Float[Array, ""]
    learning_rate: Float[Array, ""]
    rows: Float[Array, ""]
    signals: Signals


Step: TypeAlias = Callable[[TrainState, Array, Inputs, Signals], tuple[TrainState, Metrics]]


def initial_state(weights: Weights, config: TrainConfig) -> TrainState:
    trained = trainable(weights)
    return TrainState(
        jnp.zeros((), jnp.int32), trained, weights, make_optimizer(config).init(trained)
    )


def summed_loss(logits: Logits, labels: Labels) -> Float[Array, ""]:
    cross_entropy = optax.softmax_cross_entropy_with_integer_labels
    by_row = cross_entropy(logits.start, labels.start) + cross_entropy(logits.end, labels.end)
    return (by_row * labels.weight).sum()


def make_step(forward: Forward, config: TrainConfig) -> Step:
    optimizer, dtype = make_optimizer(config), compute_dtype(config.precision)

    def train_step(
        state: TrainState, vectors: Float[Array, "row width"], inputs: Inputs, signals: Signals
    ) -> tuple[TrainState, Metrics]:
        @jax.value_and_grad
        def loss_of(weights: Weights, part: Inputs) -> Float[Array, ""]:
            mode = Mode(part.seeds, dtype, config.kernels)
            logits = forward(state.average | weights, part.batch.with_vectors(vectors), mode)
            return summed_loss(logits, part.labels)

        totals = _sum_over_parts(lambda part: loss_of(state.weights, part), inputs)
        totals, rows = jax.lax.psum((totals, inputs.labels.weight.sum()), AXIS)
        loss, gradients = jax.tree.map(lambda total: total / rows, totals)
        signals = jax.lax.pmax(signals, AXIS)

        step = state.step + 1
        rate = learning_rate(config, step, signals.done)
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.weights)
        weights = optax.tree.add_scale(state.weights, rate, updates)
        # Ramped, or a short run's average would be mostly its initial weights.
        decay = jnp.minimum(config.average_decay, (1 + step) / (10 + step))
        average = optax.incremental_update(weights, trainable(state.average), 1 - decay)

        metrics = Metrics(loss, optax.tree.norm(gradients), rate, rows, signals)
        return TrainState(step, weights, state.average | average, optimizer_state), metrics

    return train_step


def _sum_over_parts(
    function: Callable[[Inputs], tuple[Array, Weights]], inputs: Inputs
) -> tuple[Array, Weights]:
    first = jax.tree.map(lambda array: array[0], inputs)
    if len(inputs.seeds) == 1:
        return function(first)
    zeros = optax.tree.zeros_like(jax.eval_shape(function, first))
    return jax.lax.scan(
        lambda total, part: (optax.tree.add(total, function(part)), None), zeros, inputs
    )[0]

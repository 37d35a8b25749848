"""One update, as each device computes it."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, UInt32

from qa_jax.config import TrainConfig
from qa_jax.data.batching.batch import Batch, Labels, Tensor
from qa_jax.models.contract import Logits, Mode
from qa_jax.models.pure import PureReader, Weights
from qa_jax.ops.hardware import Hardware
from qa_jax.ops.masking import MASKED
from qa_jax.training.optimizer import learning_rate, make_optimizer
from qa_jax.training.state import TrainState

AXIS = "devices"


class Inputs(NamedTuple):
    """A device's rows. Each array's first axis is of micro-batches, whose gradients add up."""

    batch: Batch
    labels: Labels
    seeds: UInt32[Tensor, "micro batch"]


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


def summed_loss(logits: Logits, labels: Labels) -> Float[Array, ""]:
    left_out = labels.spans_only[:, None] & (jnp.arange(logits.start.shape[1]) == 0)
    start, end = (
        optax.softmax_cross_entropy_with_integer_labels(jnp.where(left_out, MASKED, side), target)
        for side, target in ((logits.start, labels.start), (logits.end, labels.end))
    )
    return ((start + end) * labels.weight).sum()


def training_mode(config: TrainConfig, hardware: Hardware, seeds: UInt32[Array, "batch"]) -> Mode:
    return Mode(seeds, hardware.compute_dtype(config.precision), config.kernels, hardware)


def make_step(reader: PureReader, config: TrainConfig, hardware: Hardware) -> Step:
    optimizer = make_optimizer(config)

    def train_step(
        state: TrainState, vectors: Float[Array, "row width"], inputs: Inputs, signals: Signals
    ) -> tuple[TrainState, Metrics]:
        def loss_of(weights: Weights, part: Inputs) -> tuple[Float[Array, ""], Weights]:
            batch, mode = (
                part.batch.with_vectors(vectors),
                training_mode(config, hardware, part.seeds),
            )
            logits, statistics = reader.with_statistics(state.untrained | weights, batch, mode)
            return summed_loss(logits, part.labels), statistics

        def sums_of(part: Inputs) -> Any:
            differentiate = jax.value_and_grad(loss_of, has_aux=True)
            (loss, statistics), gradients = differentiate(state.weights.unstack(), part)
            rows = part.labels.weight.sum()
            return rows, (
                loss,
                state.weights.restack(gradients),
                optax.tree.scale(rows, statistics),
            )

        rows, totals = jax.lax.psum(_sum_over_micro_batches(sums_of, inputs), AXIS)
        loss, gradients, statistics = jax.tree.map(lambda total: total / rows, totals)
        signals = jax.lax.pmax(signals, AXIS)

        step = state.step + 1
        rate = learning_rate(config, step, signals.done)
        with jax.named_scope("OPTIMISER"):
            updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.weights)
            weights = optax.tree.add_scale(state.weights, rate, updates)
        # Ramped, or a short run's average would be mostly its initial weights.
        decay = jnp.minimum(config.average_decay, (1 + step) / (10 + step))
        average: Any = optax.incremental_update(weights, state.average, 1 - decay)

        metrics = Metrics(loss, optax.tree.norm(gradients), rate, rows, signals)
        untrained = state.untrained | statistics
        return TrainState(step, weights, average, untrained, optimizer_state), metrics

    return train_step


def _sum_over_micro_batches(function: Callable[[Inputs], Any], inputs: Inputs) -> Any:
    first = jax.tree.map(lambda array: array[0], inputs)
    if len(inputs.seeds) == 1:
        return function(first)
    function = jax.jit(function)  # So that it is traced once, and not again for its shapes.
    zeros = optax.tree.zeros_like(jax.eval_shape(function, first))
    return jax.lax.scan(
        lambda total, part: (optax.tree.add(total, function(part)), None), zeros, inputs
    )[0]

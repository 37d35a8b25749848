"""The training step: one update of the weights, as each device computes it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, UInt32

from qa_jax.config import Config, LossConfig, TrainConfig
from qa_jax.data.batching.batch import Batch, Labels, Tensor
from qa_jax.errors import UserError
from qa_jax.models.contract import Logits, Mode
from qa_jax.models.losses import span_losses
from qa_jax.models.pure import PureReader, Weights
from qa_jax.ops.dispatch import Plan
from qa_jax.ops.hardware import Hardware
from qa_jax.training.optimizer import learning_rate, optimizer_at
from qa_jax.training.state import TrainState

AXIS = "devices"


class Inputs(NamedTuple):
    """A device's rows. Each array's first axis is of micro-batches, whose gradients add up."""

    batch: Batch
    labels: Labels
    seeds: UInt32[Tensor, "micro batch"]


class Signals(NamedTuple):
    """Each host's own readings. The step takes their maximum, so that all hosts act alike."""

    done: Float[Tensor, ""]  # The share of the run that is over.
    clock: Float[Tensor, ""]
    interrupt: Float[Tensor, ""]  # A signal's number, or 0.


class Metrics(NamedTuple):
    loss: Float[Array, ""]
    gradient_norm: Float[Array, ""]
    learning_rate: Float[Array, ""]
    rows: Float[Array, ""]
    signals: Signals
    loss_parts: dict[str, Float[Array, ""]]  # Where there are several.


Step: TypeAlias = Callable[[TrainState, Array, Inputs, Signals], tuple[TrainState, Metrics]]


def summed_losses(
    logits: Logits, labels: Labels, loss: LossConfig | None = None
) -> dict[str, Float[Array, ""]]:
    """Sum each part of the loss over the rows that are not filler."""
    parts = (loss or span_losses)(logits, labels)
    shapes = {jnp.shape(part) for part in parts.values()} if isinstance(parts, Mapping) else None
    if shapes != {labels.weight.shape}:
        raise UserError(
            "a loss must return a dict of named parts, each with one number for each row"
        )
    return {name: jnp.where(labels.weight > 0, part, 0).sum() for name, part in parts.items()}


def training_mode(
    config: TrainConfig, hardware: Hardware, plan: Plan = Plan(), seeds: Array | None = None
) -> Mode:
    dtype = hardware.compute_dtype(config.precision)
    rounds = hardware.rounds_products(config.precision, config.kernels)
    return Mode(seeds, dtype, config.kernels, hardware, plan=plan, rounds_products=rounds)


def make_step(reader: PureReader, config: Config, hardware: Hardware, plan: Plan = Plan()) -> Step:
    def train_step(
        state: TrainState, vectors: Float[Array, "row width"], inputs: Inputs, signals: Signals
    ) -> tuple[TrainState, Metrics]:
        rows = _sum_over_devices(inputs.labels.weight.sum())

        def loss_of(params: Weights, part: Inputs) -> tuple[Float[Array, ""], Any]:
            batch = part.batch.with_vectors(vectors)
            mode = training_mode(config.train, hardware, plan, part.seeds)
            logits, statistics = reader.with_statistics(state.untrained | params, batch, mode)
            # Divided here, since dividing the gradients would be another pass over them all.
            losses = optax.tree.scale(1 / rows, summed_losses(logits, part.labels, config.loss))
            share = part.labels.weight.sum() / rows
            return optax.tree.sum(losses), (losses, optax.tree.scale(share, statistics))

        def sums_of(part: Inputs) -> Any:
            differentiate = jax.grad(loss_of, has_aux=True)
            gradients, (losses, statistics) = differentiate(state.params.unstack(), part)
            return losses, state.params.restack(gradients), statistics

        losses, gradients, statistics = _sum_over_devices(_sum_over_micro_batches(sums_of, inputs))
        loss, signals = optax.tree.sum(losses), jax.lax.pmax(signals, AXIS)

        step = state.step + 1
        rate = learning_rate(config.train, step, signals.done)
        with jax.named_scope("OPTIMISER"):
            updates, opt_state = optimizer_at(config, rate).update(
                gradients, state.opt_state, state.params, value=loss
            )
            params: Any = optax.apply_updates(state.params, updates)
        # Ramped, or a short run's average would be mostly its initial weights.
        decay = jnp.minimum(config.train.average_decay, (1 + step) / (10 + step))
        ema_params: Any = optax.incremental_update(params, state.ema_params, 1 - decay)

        parts = losses if len(losses) > 1 else {}
        metrics = Metrics(loss, optax.tree.norm(gradients), rate, rows, signals, parts)
        untrained = state.untrained | statistics
        return TrainState(step, params, ema_params, untrained, opt_state), metrics

    return train_step


def _sum_over_devices(tree: Any) -> Any:
    """Sum a tree over the devices. On a lone CPU, `psum` would copy it."""
    return tree if jax.lax.axis_size(AXIS) == 1 else jax.lax.psum(tree, AXIS)


def _sum_over_micro_batches(function: Callable[[Inputs], Any], inputs: Inputs) -> Any:
    first = jax.tree.map(lambda array: array[0], inputs)
    if len(inputs.seeds) == 1:
        return function(first)
    function = jax.jit(function)  # So that it is traced once, and not again for its shapes.
    zeros = optax.tree.zeros_like(jax.eval_shape(function, first))
    return jax.lax.scan(
        lambda total, part: (optax.tree.add(total, function(part)), None), zeros, inputs
    )[0]

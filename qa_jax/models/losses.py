"""The usual loss: cross-entropy for the answer's start and end."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from qa_jax.data.batching.batch import Labels
from qa_jax.models.contract import Logits
from qa_jax.ops.masking import MASKED


def span_losses(logits: Logits, labels: Labels) -> dict[str, Float[Array, "batch"]]:
    """Return each row's loss on its labels and, if it has a teacher, on that one's targets."""
    left_out = labels.spans_only[:, None] & (jnp.arange(logits.start.shape[1]) == 0)
    start, end = (jnp.where(left_out, MASKED, side) for side in logits[:2])
    gold = _gold_loss(start, end, labels)
    if labels.teacher is None:
        return {"spans": gold}
    # Where the slot is left out, the teacher's other positions make up the whole.
    wanted = jnp.where(left_out[:, None], 0, labels.teacher)
    wanted /= jnp.maximum(wanted.sum(-1, keepdims=True), 1e-6)
    taught = -(wanted * jax.nn.log_softmax(jnp.stack([start, end], 1))).sum((1, 2))
    return {"spans": (1 - labels.teacher_weight) * gold, "teacher": labels.teacher_weight * taught}


def _gold_loss(
    start: Float[Array, "batch ctx"], end: Float[Array, "batch ctx"], labels: Labels
) -> Float[Array, "batch"]:
    """Return the negative log of the summed probability of a row's answers, so any one is right."""
    cross_entropy = optax.softmax_cross_entropy_with_integer_labels
    first = cross_entropy(start, labels.start) + cross_entropy(end, labels.end)
    if labels.others is None:
        return first
    log_p = jax.nn.log_softmax(jnp.stack([start, end], -1), axis=1)
    others = jnp.take_along_axis(log_p, labels.others, axis=1).sum(-1)
    others = jnp.where(labels.others[..., 0] >= 0, others, MASKED)
    return -jax.nn.logsumexp(jnp.column_stack([-first, others]), axis=1)

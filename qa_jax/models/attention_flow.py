"""The attention flow layer, in which the context meets the question."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from qa_jax.data.batching.batch import Batch
from qa_jax.models.layers import random_weights
from qa_jax.ops.masking import length_mask, masked_softmax


class AttentionFlow(nnx.Module):
    """Each context token beside what it attends to in the question, and back (Seo et al. 2016)."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.weights = random_weights(rngs, (3, width), 3 * width)

    @jax.named_scope("ATTENTION FLOW")
    def __call__(
        self,
        context: Float[Array, "batch ctx dim"],
        question: Float[Array, "batch qst dim"],
        batch: Batch,
    ) -> tuple[Float[Array, "batch ctx 4*dim"], Float[Array, "batch ctx qst"]]:
        """Return the joined vectors, and each context token's attention over the question."""
        on_context, on_question, on_product = self.weights[...].astype(context.dtype)
        # w . [c; q; c * q], without building that concatenation for every pair.
        similarity = (
            context @ (question * on_product + on_context).mT + (question @ on_question)[:, None]
        )

        in_context = length_mask(batch.context.lengths, context.shape[1])
        in_question = length_mask(batch.question.lengths, question.shape[1])
        over_question = masked_softmax(similarity, in_question[:, None, :], axis=2)
        over_context = masked_softmax(similarity, in_context[:, :, None], axis=1)
        to_question = over_question @ question
        # Summarising the context first avoids a ctx-by-ctx matrix.
        to_context = over_question @ (over_context.mT @ context)
        flow = [context, to_question, context * to_question, context * to_context]
        return jnp.concatenate(flow, -1), over_question

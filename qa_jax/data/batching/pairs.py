"""A question and a context as one sequence, joined as an encoder's tokenizer joins them."""

from typing import NamedTuple

from jaxtyping import Int

from qa_jax.config import EncoderLayout
from qa_jax.data.batching.batch import RESERVED_WORDS, Batch, Tensor


class Pair(NamedTuple):
    """The one sequence that an encoder reads, with no gap inside it."""

    ids: Int[Tensor, "batch len"]
    segments: Int[Tensor, "batch len"]
    lengths: Int[Tensor, "batch"]
    # Where each text's positions lie in it. The no-answer slot is the opening token.
    context: Int[Tensor, "batch ctx"]
    question: Int[Tensor, "batch qst"]


def join(batch: Batch, layout: EncoderLayout, size: int) -> Pair:
    """Join each row as [CLS] question [SEP] context [SEP]. RoBERTa doubles the middle separator.

    It is computed by whichever of NumPy and JAX holds the batch.
    """
    xp = batch.context.words.__array_namespace__()
    (rows, ctx), qst = batch.context.words.shape, batch.question.words.shape[1]
    at = xp.broadcast_to(xp.arange(size), (rows, size))
    # Context position 1, the first after the slot, lands at shift + 1.
    shift = batch.question.lengths[:, None] + layout.separators_between

    ids = xp.where(at == 0, layout.opening, layout.separator)
    for text, index, first in ((batch.question, at - 1, 0), (batch.context, at - shift, 1)):
        words = xp.take_along_axis(text.words, index.clip(0, text.words.shape[1] - 1), 1)
        inside = (index >= first) & (index < text.lengths[:, None]) & (words >= RESERVED_WORDS)
        ids = xp.where(inside, words - RESERVED_WORDS, ids)
    return Pair(
        ids=ids,
        segments=(at > shift) * layout.context_segment,
        lengths=batch.question.lengths + batch.context.lengths + layout.separators,
        context=(xp.arange(ctx) + shift) * (xp.arange(ctx) > 0),
        question=xp.broadcast_to(xp.arange(qst) + 1, (rows, qst)),
    )

"""QANet (Yu et al. 2018), and QANet-XL: the same with Transformer-XL's attention throughout."""

from dataclasses import dataclass

from flax import nnx

from qa_jax.config import EmbeddingConfig, WordTable
from qa_jax.config.values import Count, Odd, Whole
from qa_jax.data.batching.batch import Batch
from qa_jax.models.attention_flow import AttentionFlow
from qa_jax.models.contract import Logits, Mode
from qa_jax.models.embedding import Embedding
from qa_jax.models.encoder import Encoder, EncoderConfig, SegmentedConfig
from qa_jax.models.layers import Dense, Pointer
from qa_jax.models.pointers import Answerability, StartHint


@dataclass(frozen=True, kw_only=True)
class QANetConfig(EncoderConfig):
    embedding_convolutions: Whole = 4
    embedding_kernel: Odd = 7
    blocks: Count = 7
    convolutions: Whole = 2
    kernel: Odd = 5

    def build(self, embedding: EmbeddingConfig, words: WordTable, rngs: nnx.Rngs) -> "QANet":
        return QANet(self, embedding, words, rngs)


@dataclass(frozen=True, kw_only=True)
class QANetXLConfig(SegmentedConfig, QANetConfig):
    """QANet's settings, with `segment` and `memory`."""


class QANet(nnx.Module):
    def __init__(
        self, config: QANetConfig, embedding: EmbeddingConfig, words: WordTable, rngs: nnx.Rngs
    ) -> None:
        width = config.width
        self.embedding = Embedding(embedding, words, width, config.dropout, rngs)
        self.embedding_encoder = Encoder(
            config, [config.embedding_convolutions], config.embedding_kernel, rngs
        )
        self.flow = AttentionFlow(width, rngs)
        self.projection = Dense(4 * width, width, rngs)
        self.model_encoder = Encoder(
            config, [config.convolutions] * config.blocks, config.kernel, rngs
        )
        self.start = Pointer(2 * width, rngs)
        self.end = Pointer(2 * width, rngs)
        self.start_hint = StartHint(width, rngs) if config.end_sees_start else None
        self.answerability = Answerability(width, rngs) if config.answerability else None
        self.dropout = config.dropout

    def __call__(self, batch: Batch, mode: Mode) -> Logits:
        lengths = batch.context.lengths
        context, question = self.embedding(batch, mode.at("embedding"))
        context = self.embedding_encoder(context, lengths, mode.at("context"))
        question = self.embedding_encoder(question, batch.question.lengths, mode.at("question"))
        flow, attention = self.flow(context, question, batch)

        x = mode.at("flow").dropout(self.projection(flow, mode), self.dropout)
        first = self.model_encoder(x, lengths, mode.at("first"))
        second = self.model_encoder(first, lengths, mode.at("second"))
        start = self.start([first, second], lengths, mode)
        hinted = self.start_hint(second, start) if self.start_hint else second
        third = self.model_encoder(hinted, lengths, mode.at("third"))
        end = self.end([first, third], lengths, mode)
        if self.answerability:
            start, end = self.answerability(third, start, end)
        return Logits(start, end, attention)

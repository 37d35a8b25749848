"""A small reader of your own: an LSTM, attention flow, and a gated layer from stock Flax."""

from dataclasses import dataclass

from flax import nnx

from qa_jax.config import EmbeddingConfig, ModelConfig, WordTable
from qa_jax.models import AttentionFlow, Batch, BiLSTM, Embedding, Logits, Mode, Pointer


@dataclass(frozen=True, kw_only=True)
class GatedConfig(ModelConfig, name="gated"):
    hidden: int = 64

    def build(self, embedding: EmbeddingConfig, words: WordTable, rngs: nnx.Rngs) -> nnx.Module:
        return Gated(self, embedding, words, rngs)


class Gated(nnx.Module):
    def __init__(
        self, config: GatedConfig, embedding: EmbeddingConfig, words: WordTable, rngs: nnx.Rngs
    ) -> None:
        self.embedding = Embedding(embedding, words, config.width, config.dropout, rngs)
        self.flow = AttentionFlow(config.width, rngs)
        self.gate = nnx.Linear(4 * config.width, 2 * config.hidden, rngs=rngs)
        self.dropout = nnx.Dropout(config.dropout, rngs=rngs)
        self.lstm = BiLSTM(config.hidden, config.hidden, config.dropout, rngs)
        self.start = Pointer(2 * config.hidden, rngs)
        self.end = Pointer(2 * config.hidden, rngs)

    def __call__(self, batch: Batch, mode: Mode) -> Logits:
        lengths = batch.context.lengths
        context, question = self.embedding(batch, mode.at("embedding"))
        flow, attention = self.flow(context, question, batch)
        gated = self.dropout(nnx.glu(self.gate(flow))).astype(mode.dtype)
        x = self.lstm(gated, lengths, mode.at("lstm"))
        return Logits(self.start([x], lengths), self.end([x], lengths), attention)

"""BiDAF (Seo et al. 2016)."""

from dataclasses import dataclass

from flax import nnx
from jaxtyping import Array, Float

from qa_jax.config import EmbeddingConfig, WordTable
from qa_jax.data.batching.batch import Batch
from qa_jax.models.attention_flow import AttentionFlow
from qa_jax.models.contract import Logits, Mode
from qa_jax.models.embedding import Embedding
from qa_jax.models.layers import BiLSTM, Pointer
from qa_jax.models.pointers import Answerability, PointersConfig, StartHint


@dataclass(frozen=True, kw_only=True)
class BiDAFConfig(PointersConfig):
    def build(self, embedding: EmbeddingConfig, words: WordTable, rngs: nnx.Rngs) -> "BiDAF":
        return BiDAF(self, embedding, words, rngs)


class BiDAF(nnx.Module):
    def __init__(
        self, config: BiDAFConfig, embedding: EmbeddingConfig, words: WordTable, rngs: nnx.Rngs
    ) -> None:
        self.embedding = Embedding(embedding, words, config.width, config.dropout, rngs)
        self.encoder = BiLSTM(config.width, config.width, config.dropout, rngs)
        self.head = BiDAFHead(2 * config.width, config, rngs)

    def __call__(self, batch: Batch, mode: Mode) -> Logits:
        context, question = self.embedding(batch, mode.at("embedding"))
        context = self.encoder(context, batch.context.lengths, mode.at("context"))
        question = self.encoder(question, batch.question.lengths, mode.at("question"))
        return self.head(context, question, batch, mode.at("head"))


class BiDAFHead(nnx.Module):
    """The layers after the encoder: attention flow, the modelling layers and the pointers."""

    def __init__(self, inputs: int, config: PointersConfig, rngs: nnx.Rngs) -> None:
        width, dropout = config.width, config.dropout
        self.flow = AttentionFlow(inputs, rngs)
        self.lower = BiLSTM(4 * inputs, width, dropout, rngs)
        self.upper = BiLSTM(2 * width, width, dropout, rngs)
        self.ending = BiLSTM(2 * width, width, dropout, rngs)
        self.start = Pointer(4 * inputs + 2 * width, rngs)
        self.end = Pointer(4 * inputs + 2 * width, rngs)
        self.start_hint = StartHint(2 * width, rngs) if config.end_sees_start else None
        self.answerability = Answerability(2 * width, rngs) if config.answerability else None

    def __call__(
        self,
        context: Float[Array, "batch ctx inputs"],
        question: Float[Array, "batch qst inputs"],
        batch: Batch,
        mode: Mode,
    ) -> Logits:
        lengths = batch.context.lengths
        flow, attention = self.flow(context, question, batch)
        modelled = self.upper(
            self.lower(flow, lengths, mode.at("lower")), lengths, mode.at("upper")
        )
        start = self.start([flow, modelled], lengths, mode)
        hinted = self.start_hint(modelled, start) if self.start_hint else modelled
        ending = self.ending(hinted, lengths, mode.at("ending"))
        end = self.end([flow, ending], lengths, mode)
        if self.answerability:
            start, end = self.answerability(ending, start, end)
        return Logits(start, end, attention)

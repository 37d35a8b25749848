"""Hedou and Bougdal-Lambert's reader: BiDAF with Transformer-XL layers as its encoder."""

from dataclasses import dataclass

from flax import nnx

from qa_jax.config import EmbeddingConfig, WordTable
from qa_jax.config.values import Count, Odd, Switch, Whole
from qa_jax.data.batching.batch import Batch
from qa_jax.models.bidaf import BiDAFHead
from qa_jax.models.contract import Logits, Mode
from qa_jax.models.embedding import Embedding
from qa_jax.models.encoder import Encoder, SegmentedConfig


@dataclass(frozen=True, kw_only=True)
class TransformerXLConfig(SegmentedConfig):
    convolutions: Whole = 4
    kernel: Odd = 7
    layers: Count = 6
    share_encoder: Switch = True  # The report gives the question an encoder of its own.

    def build(
        self, embedding: EmbeddingConfig, words: WordTable, rngs: nnx.Rngs
    ) -> "TransformerXL":
        return TransformerXL(self, embedding, words, rngs)


class TransformerXL(nnx.Module):
    def __init__(
        self,
        config: TransformerXLConfig,
        embedding: EmbeddingConfig,
        words: WordTable,
        rngs: nnx.Rngs,
    ) -> None:
        convolutions = [config.convolutions] + [0] * (config.layers - 1)
        self.embedding = Embedding(embedding, words, config.width, config.dropout, rngs)
        self.encoder = Encoder(config, convolutions, config.kernel, rngs)
        self.question_encoder = (
            None if config.share_encoder else Encoder(config, convolutions, config.kernel, rngs)
        )
        self.head = BiDAFHead(config.width, config, rngs)

    def __call__(self, batch: Batch, mode: Mode) -> Logits:
        context, question = self.embedding(batch, mode.at("embedding"))
        context = self.encoder(context, batch.context.lengths, mode.at("context"))
        question_encoder = self.question_encoder or self.encoder
        question = question_encoder(question, batch.question.lengths, mode.at("question"))
        return self.head(context, question, batch, mode.at("head"))

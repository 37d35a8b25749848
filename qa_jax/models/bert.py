"""Readers on a pretrained encoder of any family: fine-tuned whole, or frozen under BiDAF."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from qa_jax.config import EmbeddingConfig, ModelConfig, WordTable
from qa_jax.config.values import Name
from qa_jax.data.batching.batch import Batch
from qa_jax.models.bidaf import BiDAFHead
from qa_jax.models.contract import Logits, Mode, freeze
from qa_jax.models.embedding import TokenFeatures
from qa_jax.models.families import FAMILIES, pretrained_encoder
from qa_jax.models.families.family import Ids
from qa_jax.models.layers import BiLSTM, Dense
from qa_jax.models.pointers import PointersConfig
from qa_jax.ops.masking import MASKED, length_mask

Pointers: TypeAlias = tuple[Float[Array, "batch len"], Float[Array, "batch len"]]


@dataclass(frozen=True, kw_only=True)
class PretrainedConfig(ModelConfig):
    """The config of a reader whose `pretrained_encoder` starts from the published weights."""

    encoder: Name = "google-bert/bert-base-uncased"

    @property
    def pretrained(self) -> str:
        return self.encoder


@dataclass(frozen=True, kw_only=True)
class BertConfig(PretrainedConfig):
    width: ClassVar[int]  # type: ignore[misc]  # Not a setting: the encoder has its own.
    trains_encoder = True

    def build(self, embedding: EmbeddingConfig, words: WordTable, rngs: nnx.Rngs) -> "Bert":
        return Bert(words, self.dropout, rngs)


@dataclass(frozen=True, kw_only=True)
class BertBiDAFConfig(PretrainedConfig, PointersConfig):
    def build(self, embedding: EmbeddingConfig, words: WordTable, rngs: nnx.Rngs) -> "BertBiDAF":
        return BertBiDAF(self, embedding, words, rngs)


class Bert(nnx.Module):
    def __init__(self, words: WordTable, dropout: float, rngs: nnx.Rngs) -> None:
        self.encoder = pretrained_encoder(words, dropout, rngs)
        layout = self.encoder.layout
        self.pointers = Dense(layout.width, 2, rngs)
        build_transform = FAMILIES[layout.family].build_transform
        self.transform = build_transform(layout, rngs) if build_transform else None

    def __call__(self, batch: Batch, mode: Mode) -> Logits:
        context, _, attention = self.encoder(batch, mode)
        return Logits(*self._point(context, batch.context.lengths), attention)

    def on_pairs(
        self, ids: Ids, segments: Ids, lengths: Int[Array, "batch"], mode: Mode
    ) -> Pointers:
        """Find the logits of sequences that are joined already, as Transformers takes them."""
        return self._point(self.encoder.encode(ids, segments, lengths, mode)[0], lengths)

    def _point(self, x: Float[Array, "batch len dim"], lengths: Int[Array, "batch"]) -> Pointers:
        logits = self.pointers((self.transform(x) if self.transform else x).astype(jnp.float32))
        is_real = length_mask(lengths, x.shape[1])[..., None]
        start, end = jnp.unstack(jnp.where(is_real, logits, MASKED), axis=-1)
        return start, end


class BertBiDAF(nnx.Module):
    """BiDAF, with the encoder's last layer in place of word vectors and characters."""

    def __init__(
        self,
        config: BertBiDAFConfig,
        embedding: EmbeddingConfig,
        words: WordTable,
        rngs: nnx.Rngs,
    ) -> None:
        self.frozen = freeze(pretrained_encoder(words, 0.0, rngs))
        self.features = TokenFeatures(embedding, rngs)
        inputs = self.frozen.layout.width + self.features.width
        self.projection = Dense(inputs, config.width, rngs, bias=False)
        self.recurrent = BiLSTM(config.width, config.width, config.dropout, rngs)
        self.head = BiDAFHead(2 * config.width, config, rngs)
        self.dropout = config.dropout

    def __call__(self, batch: Batch, mode: Mode) -> Logits:
        encoded, sides = self.frozen(batch, mode), []
        for side, (text, other) in enumerate((batch, batch[::-1])):
            vectors = mode.at(side).at("vectors").dropout(encoded[side], self.dropout)
            x = jnp.concatenate([vectors, *self.features(text, other, mode)], -1)
            sides.append(self.recurrent(self.projection(x, mode), text.lengths, mode.at(side)))
        context, question = sides
        return self.head(context, question, batch, mode.at("head"))

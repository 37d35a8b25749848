"""A token's word vector, characters and features, brought to the reader's width."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, UInt8

from qa_jax.config import EmbeddingConfig, WordTable
from qa_jax.data.batching.batch import ALPHABET, NO_ANSWER, TAG_BITS, UNKNOWN, Batch, Text
from qa_jax.models.contract import Mode
from qa_jax.models.layers import Dense, Highway, random_weights
from qa_jax.ops.convolution import full_convolution
from qa_jax.ops.linear import dense, look_up, look_up_sorted

CHARACTER_KERNEL = 5
LEARNED_WORD_WIDTH = 64
LEARNED_TAG_WIDTH = 16


def binary_code(ids: Int[Array, "*batch"], bits: int) -> Int[Array, "*batch bits"]:
    return (ids[..., None] >> jnp.arange(bits - 1, -1, -1, dtype=ids.dtype)) & 1


def exact_match(text: Text, other: Text) -> Bool[Array, "batch len 3"]:
    """Say whether each token is in the other text: as written, in lower case, and as a stem."""
    ours, theirs = text.forms.mT[..., None], other.forms.mT[..., None, :]
    return (ours == theirs).any(-1).mT & (text.forms >= 0)


class Words(nnx.Module):
    """Frozen vectors, with trained ones for no answer and unknown words; or else all trained."""

    def __init__(self, table: WordTable, rngs: nnx.Rngs) -> None:
        self.pretrained = table.width > 0
        self.width = table.width or LEARNED_WORD_WIDTH
        rows = UNKNOWN - NO_ANSWER + 1 if self.pretrained else table.rows
        self.table = random_weights(rngs, (rows, self.width), 10)

    def __call__(self, text: Text, mode: Mode) -> Float[Array, "batch len width"]:
        dtype = mode.dtype
        if not self.pretrained:
            return self.table[...][text.words].astype(dtype)
        reserved = jax.nn.one_hot(text.words - NO_ANSWER, len(self.table), dtype=dtype)
        return text.vectors.astype(dtype) + dense(reserved, self.table[...], None, mode.backend)


class Characters(nnx.Module):
    """A convolution over a word's characters, and its maximum (Kim 2014)."""

    def __init__(self, width: int, outputs: int, dropout: float, rngs: nnx.Rngs) -> None:
        self.table = random_weights(rngs, (ALPHABET, width), 10)
        self.filters = Dense(CHARACTER_KERNEL * width, outputs, rngs)
        self.dropout = dropout

    @jax.named_scope("CHARACTERS")
    def __call__(self, text: Text, mode: Mode) -> Float[Array, "batch len outputs"]:
        if (distinct := text.distinct) is None:
            return self.encode(text.characters, mode)
        by_word = mode if mode.seeds is None else dataclasses.replace(mode, seeds=distinct.seeds)
        spelled = self.encode(distinct.characters, by_word)
        return look_up_sorted(spelled, distinct.ids, distinct.order)

    def encode(self, ids: UInt8[Array, "*word char"], mode: Mode) -> Float[Array, "*word outputs"]:
        real = (ids != 0)[..., None]
        vectors = look_up(self.table[...], ids, mode.dtype, mode.hardware)
        x = mode.dropout(jnp.where(real, vectors, 0), self.dropout)
        kernel, bias = jax.tree.leaves((self.filters.kernel, self.filters.bias))
        responses = full_convolution(x, kernel, mode.backend) + bias.astype(x.dtype)
        return jax.nn.relu(jnp.where(real, responses, 0).max(-2))


class TokenFeatures(nnx.Module):
    def __init__(self, config: EmbeddingConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        self.tables = nnx.Dict(
            {
                kind: random_weights(rngs, (2 ** TAG_BITS[kind], LEARNED_TAG_WIDTH), 10)
                for kind in config.tags
                if getattr(config, kind) == "learned"
            }
        )
        tags = sum(LEARNED_TAG_WIDTH if k in self.tables else TAG_BITS[k] for k in config.tags)
        self.width = tags + (config.frequency != "off") + 3 * config.exact_match

    def __call__(self, text: Text, other: Text, mode: Mode) -> list[Float[Array, "batch len _"]]:
        features = [
            look_up(self.tables[kind][...], getattr(text, kind), mode.dtype, mode.hardware)
            if kind in self.tables
            else binary_code(getattr(text, kind), TAG_BITS[kind])
            for kind in self.config.tags
        ]
        if self.config.frequency != "off":
            features.append(text.frequency[..., None])
        if self.config.exact_match:
            features.append(exact_match(text, other))
        return [feature.astype(mode.dtype) for feature in features]


class Embedding(nnx.Module):
    """The input layer, which the context and the question share.

    The parts are joined, projected and passed through highway layers. With `separate_width`, words
    and characters each pass through highway layers of that width first, and are then projected.
    """

    def __init__(
        self, config: EmbeddingConfig, words: WordTable, width: int, dropout: float, rngs: nnx.Rngs
    ) -> None:
        apart = config.separate_width
        filters = (apart or config.character_width) if config.characters else 0
        self.words = Words(words, rngs)
        self.features = TokenFeatures(config, rngs)
        self.characters = (
            Characters(config.character_width, filters, config.character_dropout, rngs)
            if filters
            else None
        )
        inputs = self.words.width + self.features.width + (0 if apart else filters)
        self.projection = Dense(inputs, apart or width, rngs, bias=False)
        self.highway = Highway(apart or width, rngs)
        self.character_highway = Highway(filters, rngs) if apart and filters else None
        self.join = Dense(apart + filters, width, rngs, bias=False) if apart else None
        self.dropout = dropout

    def __call__(
        self, batch: Batch, mode: Mode
    ) -> tuple[Float[Array, "batch ctx dim"], Float[Array, "batch qst dim"]]:
        return (
            self._embed(batch.context, batch.question, mode.at("context")),
            self._embed(batch.question, batch.context, mode.at("question")),
        )

    @jax.named_scope("EMBEDDING")
    def _embed(self, text: Text, other: Text, mode: Mode) -> Float[Array, "batch len dim"]:
        words = mode.at("words").dropout(self.words(text, mode), self.dropout)
        parts = [words, *self.features(text, other, mode)]
        spelling = [self.characters(text, mode.at("characters"))] if self.characters else []
        if self.join is None:
            return self.highway(self.projection(jnp.concatenate(parts + spelling, -1), mode), mode)
        towers = [self.highway(self.projection(jnp.concatenate(parts, -1), mode), mode)]
        if self.character_highway:
            towers.append(self.character_highway(spelling[0], mode))
        return self.join(jnp.concatenate(towers, -1), mode)

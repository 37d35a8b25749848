"""A model's inputs and labels. The arrays are NumPy's on the host and JAX's inside a step."""

from typing import Any, NamedTuple, TypeAlias

from jaxtyping import Bool, Float, Int, UInt8, UInt32

Tensor: TypeAlias = Any

# Word ids. Position 0 of every context holds NO_ANSWER, and its tokens follow.
PADDING, NO_ANSWER, UNKNOWN = range(3)
RESERVED_WORDS = 3
ALPHABET = 128  # Character ids: 0 pads a word.
TAG_BITS = {"pos": 6, "ner": 5}


class DistinctWords(NamedTuple):
    """The distinct words of a batch, so that training encodes each one's characters only once."""

    characters: UInt8[Tensor, "word char"]
    seeds: UInt32[Tensor, "word"]  # For dropout. A word's is the same in any split of the batch.
    ids: Int[Tensor, "batch len"]  # Which of them each token is.
    order: Int[Tensor, "batch*len"]  # Sorts the flattened ids.


class Text(NamedTuple):
    """Padded token sequences. Every length is at least 1, filler rows included."""

    lengths: Int[Tensor, "batch"]
    words: Int[Tensor, "batch len"]
    characters: UInt8[Tensor, "batch len char"]
    forms: Int[Tensor, "batch len 3"]  # Equal where tokens match; -1 where there is no token.
    frequency: Float[Tensor, "batch len"]
    pos: UInt8[Tensor, "batch len"]
    ner: UInt8[Tensor, "batch len"]
    # Rows of the frozen table until `with_vectors` fetches them, on whichever side holds it.
    vectors: Int[Tensor, "batch len"] | Float[Tensor, "batch len width"]
    distinct: DistinctWords | None = None


class Batch(NamedTuple):
    context: Text
    question: Text

    def with_vectors(self, table: Float[Tensor, "row width"]) -> "Batch":
        return Batch(*(text._replace(vectors=table[text.vectors]) for text in self))


def named_arrays(batch: Batch) -> dict[str, Tensor]:
    """List a batch's arrays under an exported graph's input names, such as "context_words"."""
    return {
        f"{name}_{field}": array
        for name, text in batch._asdict().items()
        for field, array in text._asdict().items()
        if array is not None
    }


class Labels(NamedTuple):
    """The targets of a batch. A row's start and end are 0 only if it holds no answer."""

    start: Int[Tensor, "batch"]
    end: Int[Tensor, "batch"]
    weight: Float[Tensor, "batch"]  # 0 on filler rows.
    spans_only: Bool[Tensor, "batch"]  # Where the loss leaves out the no-answer slot.
    # With a teacher: its distributions over starts and ends, and its share of each row's loss.
    teacher: Float[Tensor, "batch 2 ctx"] = None
    teacher_weight: Float[Tensor, "batch"] = None
    # If any row of the data holds several answers: each one's further starts and ends, then -1.
    others: Int[Tensor, "batch other 2"] = None


class Shape(NamedTuple):
    """The padded lengths of one bucket."""

    context: int
    question: int

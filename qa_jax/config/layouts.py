"""The layouts of a reader's vocabulary, and of any pretrained encoder."""

from typing import NamedTuple


class EncoderLayout(NamedTuple):
    """A pretrained encoder's sizes, and how its tokenizer joins a question and a context."""

    tokens: int
    width: int
    layers: int
    heads: int
    feed_forward: int
    positions: int
    first_position: int  # RoBERTa's positions start after its padding token's id.
    segments: int
    context_segment: int
    epsilon: float
    opening: int  # The id of [CLS].
    separator: int
    separators_between: int
    family: str = "bert"  # Which of `qa_jax.models.families` builds it.
    options: str = "{}"  # Its config.json.

    @property
    def separators(self) -> int:
        return self.separators_between + 1

    @property
    def pair_positions(self) -> int:
        """The positions that a whole sequence may have, with its special tokens."""
        return self.positions - self.first_position

    @property
    def capacity(self) -> int:
        """The positions for a question and a window together, whose no-answer slot is [CLS]."""
        return self.pair_positions - self.separators


class WordTable(NamedTuple):
    """The vocabulary's size, and its pretrained vectors' width (0 where there are none)."""

    rows: int
    width: int
    encoder: EncoderLayout | None = None  # Where the words are a pretrained encoder's tokens.

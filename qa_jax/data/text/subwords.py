"""A pretrained encoder's own tokens, with character offsets. The text is never altered."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Int

from qa_jax.config import EncoderLayout
from qa_jax.data.text.tokenizer import Token, without_surrogates
from qa_jax.files import fingerprint

_PROBE = (
    "Zo\u00eb's UNHEARD-of \u6771\u4eac antidisestablishmentarians paid $1,843.50 (\ufb01nally)."
)


@dataclass(frozen=True)
class Subwords:
    """An encoder's tokenizer and layout, which are stored with the vocabulary."""

    definition: str = field(repr=False)  # In the form of a tokenizer.json.
    layout: EncoderLayout

    @functools.cached_property
    def identity(self) -> str:
        """A hash of what it does, since files that tokenise alike are often written differently."""
        return fingerprint(self.words, list(self.split(_PROBE)))

    @functools.cached_property
    def words(self) -> list[str]:
        """The tokens, in order of their ids."""
        return [self._tokenizer.id_to_token(id_) for id_ in range(self._tokenizer.get_vocab_size())]

    def split(self, text: str) -> Iterable[Token]:
        encoding = self._encode(text)
        starts, ends = _within_ink(text, np.array(encoding.offsets, int).reshape(-1, 2))
        words = (self.words[id_] for id_ in encoding.ids)
        return zip(words, starts.tolist(), ends.tolist(), strict=True)

    def word_offsets(self, text: str) -> Int[np.ndarray, "token 2"]:
        """Return, for each token, the characters of the whole word that it is a piece of."""
        encoding = self._encode(text)
        offsets, words = np.array(encoding.offsets, int).reshape(-1, 2), np.array(encoding.word_ids)
        first, last = words.searchsorted(words), words.searchsorted(words, "right") - 1
        return np.stack(_within_ink(text, np.stack([offsets[first, 0], offsets[last, 1]], 1)), 1)

    def stem(self, word: str) -> str:
        """Strip the mark of a word's start or continuation."""
        return word.lstrip("#\u0121\u2581") or word

    def _encode(self, text: str) -> Any:
        return self._tokenizer.encode(without_surrogates(text), add_special_tokens=False)

    @functools.cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import AddedToken, Regex, Tokenizer, normalizers

        tokenizer: Any = Tokenizer.from_str(self.definition)
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # A "[SEP]" in the text is only text.
        added = (token.content for token in tokenizer.get_added_tokens_decoder().values())
        # ModernBERT's tokens for runs of spaces would come to nothing, so they must never match.
        tokenizer.add_special_tokens(
            [AddedToken(t, normalized=False) for t in added if t.isspace()]
        )
        # Byte-level tokens would otherwise change with a file's line endings and wrapping.
        steps = [normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip()]
        own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence(steps + own)
        return tokenizer


def _within_ink(text: str, offsets: Int[np.ndarray, "token 2"]) -> list[Int[np.ndarray, "token"]]:
    """Move starts and ends inwards past white space, so that no answer starts or ends with any.

    A token of white space alone then ends before it starts.
    """
    ink = np.flatnonzero(~np.fromiter(map(str.isspace, text), bool, len(text)))
    starts, ends = ink.searchsorted(offsets).T
    return [np.append(ink, len(text))[starts], np.append(0, ink + 1)[ends]]

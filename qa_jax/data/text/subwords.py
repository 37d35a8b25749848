"""A pretrained encoder's own tokens, with character offsets. The text is never altered."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qa_jax.config import EncoderLayout
from qa_jax.data.text.tokenizer import Token, without_surrogates
from qa_jax.files import fingerprint

_PROBE = (
    "Zo\u00eb's UNHEARD-of \u6771\u4eac antidisestablishmentarians paid $1,843.50 (\ufb01nally)."
)


@dataclass(frozen=True)
class Subwords:
    """All of an encoder but its weights. It is stored with the vocabulary."""

    definition: str = field(repr=False)  # In the form of a tokenizer.json.
    layout: EncoderLayout

    @functools.cached_property
    def identity(self) -> str:
        """By what it does, since files that tokenise alike are often written differently."""
        return fingerprint(self.words, list(self.split(_PROBE)))

    @functools.cached_property
    def words(self) -> list[str]:
        """In order of their ids."""
        return [self._tokenizer.id_to_token(id_) for id_ in range(self._tokenizer.get_vocab_size())]

    def split(self, text: str) -> Iterable[Token]:
        encoding = self._tokenizer.encode(without_surrogates(text), add_special_tokens=False)
        starts, ends = np.array(encoding.offsets, int).reshape(-1, 2).T
        # Offsets move inwards past white space, so that no answer starts or ends with any.
        # A token of white space alone then ends before it starts.
        ink = np.flatnonzero(~np.fromiter(map(str.isspace, text), bool, len(text)))
        starts = np.append(ink, len(text))[ink.searchsorted(starts)]
        ends = np.append(0, ink + 1)[ink.searchsorted(ends)]
        words = (self.words[id_] for id_ in encoding.ids)
        return zip(words, starts.tolist(), ends.tolist(), strict=True)

    def stem(self, word: str) -> str:
        """Without the mark of a word's start or continuation."""
        return word.lstrip("#\u0121\u2581") or word

    @functools.cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Regex, Tokenizer, normalizers

        tokenizer: Any = Tokenizer.from_str(self.definition)
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # A "[SEP]" in the text is only text.
        # Byte-level tokens would otherwise change with a file's line endings and wrapping.
        steps = [normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip()]
        own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence(steps + own)
        return tokenizer

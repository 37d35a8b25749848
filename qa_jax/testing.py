"""The tests that every reader must pass, which pytest collects from a subclass:

class TestMyReader(ReaderContract):
    config = Config(model=MyConfig(width=16))
"""

import functools
from collections.abc import Collection
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import DTypeLike
from jaxtyping import Float, Int

from qa_jax.config import Config, EncoderLayout, WordTable
from qa_jax.data.batching.batch import Batch, Shape
from qa_jax.data.batching.features import FILLER, Features
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.synthetic import generate
from qa_jax.data.text.corpus import build_corpus
from qa_jax.data.vectors.vocabulary import build_vocabulary
from qa_jax.models.contract import Mode
from qa_jax.models.pure import PureReader, Weights
from qa_jax.storage.checkpoints import Checkpoints, Progress
from qa_jax.training.step import summed_losses

__all__ = ["ReaderContract"]

_ROWS = np.array([0, 1, 2, 3, 4, FILLER])
_VECTOR_WIDTH = 8
_TINY_ENCODER = EncoderLayout(
    tokens=200,
    width=16,
    layers=1,
    heads=2,
    feed_forward=32,
    positions=512,
    first_position=2,
    segments=2,
    context_segment=1,
    epsilon=1e-5,
    opening=198,
    separator=199,
    separators_between=2,
)


class ReaderContract:
    """The base of a reader's tests. Set `config` to a small one, since each test compiles it."""

    config: ClassVar[Config]
    # Weights that rightly get no gradient, such as a bias that shifts every logit alike.
    without_gradient: ClassVar[Collection[str]] = ()
    encoder: ClassVar[EncoderLayout] = _TINY_ENCODER  # Stands in for a pretrained one.

    def test_logits_depend_on_neither_padding_nor_other_rows(self) -> None:
        subject = _subject(self.config, self.encoder)
        together = subject.logits()
        for row in _ROWS[:-1]:
            alone = subject.logits(rows=np.array([row]), shape=Shape(59, 21))[:, 0]
            length = subject.features.context_lengths[row]
            np.testing.assert_allclose(alone[:, :length], together[:, row, :length], atol=2e-5)
            assert (alone[:, length:] < -1e9).all(), "padding must get logits far below zero"
        assert np.isfinite(together).all(), "a logit is not finite, perhaps on a filler row"

    def test_finite_gradients_reach_every_parameter(self) -> None:
        subject = _subject(self.config, self.encoder)
        gradients, _ = subject.gradient(subject.trained, np.arange(len(_ROWS), dtype=np.uint32))
        unreached = {name for name, g in gradients.items() if not 1e-6 < np.abs(g).max() < np.inf}
        unreached -= set(self.without_gradient)
        assert not unreached, f"no finite gradient reaches {sorted(unreached)}"

    def test_a_small_batch_is_overfitted(self) -> None:
        subject, rng, steps = _subject(self.config, self.encoder), np.random.default_rng(0), 100
        # As in real training. Unclipped and at a constant rate, a sound LSTM reader can diverge.
        optimizer = optax.chain(
            optax.clip_by_global_norm(1.0), optax.adam(optax.cosine_decay_schedule(1e-2, steps))
        )

        @jax.jit
        def update(weights: Weights, state: Any, gradients: Weights) -> tuple[Any, Any]:
            updates, state = optimizer.update(gradients, state)
            return optax.apply_updates(weights, updates), state

        weights, state = subject.trained, optimizer.init(subject.trained)
        for _ in range(steps):
            seeds = rng.integers(2**32, size=len(_ROWS), dtype=np.uint32)
            gradients, _ = subject.gradient(weights, seeds)
            weights, state = update(weights, state, gradients)
        statistics: Weights = {}
        for _ in range(500 * bool(subject.reader.statistics)):  # Until running means catch up.
            _, statistics = subject.gradient(weights, seeds, statistics)
        found = subject.logits(weights | statistics).argmax(-1)
        np.testing.assert_array_equal(found[:, :-1], subject.features.labels(_ROWS[:-1])[:2])

    def test_restored_weights_give_identical_logits(self, tmp_path: Path) -> None:
        subject, checkpoints = _subject(self.config, self.encoder), Checkpoints(tmp_path)
        checkpoints.save(Progress(step=1), subject.weights, {"step": np.array(1)})
        checkpoints.wait()
        restored = Checkpoints(tmp_path).restore(1, "average")
        subject.reader.require_fit(restored, "the restored weights do not fit")
        np.testing.assert_array_equal(subject.logits(restored), subject.logits())

    def test_bfloat16_is_near_float32(self) -> None:
        subject = _subject(self.config, self.encoder)
        exact, narrow = subject.logits(), subject.logits(dtype=jnp.bfloat16)
        real = exact > -1e9
        assert narrow.dtype == np.float32, "logits must be float32"
        error = np.linalg.norm((narrow - exact)[real]) / np.linalg.norm(exact[real])
        assert error > 0, "the reader ignores mode.dtype"
        assert error < 0.03, f"bfloat16 is {error:.1%} off"


class _Subject:
    """A reader with random weights, and a few generated questions."""

    def __init__(self, config: Config, encoder: EncoderLayout) -> None:
        corpus = build_corpus([*generate("synthetic:dev")[:24:7], Example("short", "", "Hello")])
        vocabulary, rng = build_vocabulary(corpus, [], None), np.random.default_rng(1)
        self.features = Features(corpus, vocabulary, config.data, config.embedding)
        words = WordTable(3, _VECTOR_WIDTH, encoder if config.model.pretrained else None)
        self.reader = PureReader(config, words)
        # Off their initial zeros, since a zero bias hides a leak.
        self.weights: Weights = {
            name: np.float32(np.array(weight) + 0.05 * rng.normal(size=weight.shape))
            for name, weight in self.reader.initial_weights().items()
        }
        self.trained = {name: self.weights[name] for name in self.reader.trained}
        self._vectors = np.float16(rng.normal(size=(len(self.features.vectors), _VECTOR_WIDTH)))
        self._forward = jax.jit(self.reader)
        self.gradient = jax.jit(jax.grad(self._loss, has_aux=True))

    def logits(
        self,
        weights: Weights | None = None,
        rows: Int[np.ndarray, "batch"] = _ROWS,
        shape: Shape | None = None,
        dtype: DTypeLike = jnp.float32,
    ) -> Float[np.ndarray, "2 batch ctx"]:
        weights, batch = self.weights | (weights or {}), self._batch(rows, shape)
        return np.array(self._forward(weights, batch, Mode(dtype=dtype))[:2])

    def _loss(self, trained: Weights, seeds: Any, statistics: Weights | None = None) -> Any:
        weights = self.weights | trained | (statistics or {})
        logits, statistics = self.reader.with_statistics(weights, self._batch(_ROWS), Mode(seeds))
        return summed_losses(logits, self.features.labels(_ROWS))["spans"], statistics

    def _batch(self, rows: Int[np.ndarray, "batch"], shape: Shape | None = None) -> Batch:
        # The longest texts have no padding here, so that any leak from it shows in a wider shape.
        tight = Shape(self.features.context_lengths.max(), self.features.question_lengths.max())
        return self.features.batch(rows, shape or tight).with_vectors(self._vectors)


_subject = functools.lru_cache(maxsize=1)(_Subject)

"""What every reader must do. Add a new reader to READERS."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from qa_jax.config import Config, EmbeddingConfig, EncoderLayout, WordTable
from qa_jax.data.batching.batch import Shape
from qa_jax.data.sources.examples import Example
from qa_jax.data.batching.features import FILLER
from qa_jax.models import (
    BertBiDAFConfig,
    BertConfig,
    BiDAFConfig,
    Mode,
    QANetConfig,
    QANetXLConfig,
    TransformerXLConfig,
)
from qa_jax.models.contract import forward_function, initial_weights, trainable
from qa_jax.storage.checkpoints import Checkpoints, Progress
from qa_jax.storage.trees import flatten, unflatten
from qa_jax.training.step import summed_loss
from tests.samples import features_of, passages

QANET = {
    "width": 16,
    "heads": 2,
    "embedding_convolutions": 1,
    "embedding_kernel": 3,
    "blocks": 1,
    "convolutions": 1,
    "kernel": 3,
}
XL = {"segment": 8, "memory": 8}
EMBEDDING = EmbeddingConfig(
    character_width=4, word_length=6, pos="learned", ner="binary", frequency="log"
)
AIDS = {"end_sees_start": True, "answerability": True}
ENCODER = EncoderLayout(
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
READERS = {
    "bert": Config(model=BertConfig()),
    "bert_bidaf": Config(model=BertBiDAFConfig(width=16), embedding=EMBEDDING),
    "bidaf": Config(model=BiDAFConfig(width=16, **AIDS), embedding=EMBEDDING),
    "qanet": Config(model=QANetConfig(**QANET, **AIDS), embedding=EMBEDDING),
    "qanet_xl": Config(model=QANetXLConfig(**QANET, **XL), embedding=EMBEDDING),
    "transformer_xl": Config(
        model=TransformerXLConfig(
            width=16, heads=2, convolutions=1, kernel=3, layers=1, share_encoder=False, **XL
        ),
        embedding=dataclasses.replace(EMBEDDING, separate_width=8),
    ),
}
# These add the same to every position's logit, which the softmax ignores.
ONLY_SHIFT = {"pointers.bias", "encoder.layers.0.feed_forward_norm.bias"}
ROWS = np.array([0, 1, 2, 3, 4, FILLER])


class Subject:
    def __init__(self, config):
        examples = [*passages()[:24:7], Example("short", "", "Hello")]
        self.features = features_of(examples, config.embedding)
        words = WordTable(3, 8, ENCODER if config.model.pretrained else None)
        # The longest texts have no padding here, so that any leak from it shows in a wider shape.
        self.tight = Shape(
            self.features.context_lengths.max(), self.features.question_lengths.max()
        )
        self.vectors = (
            np.random.default_rng(0).normal(size=(len(self.features.vectors), 8)).astype(np.float16)
        )
        forward, self.shapes = forward_function(config, words)
        # Off their initial zeros, since a zero bias hides a leak.
        noise = np.random.default_rng(1)
        self.weights = jax.tree.map(
            lambda w: np.float32(np.array(w) + 0.05 * noise.normal(size=w.shape)),
            initial_weights(config, words),
        )
        self.forward = jax.jit(forward)
        self.gradient = jax.jit(
            jax.value_and_grad(
                lambda w, seeds: summed_loss(
                    forward(self.weights | w, self.batch(), Mode(seeds)), self.features.labels(ROWS)
                )
            )
        )

    def batch(self, rows=ROWS, shape=None):
        return self.features.batch(rows, shape or self.tight).with_vectors(self.vectors)

    def logits(self, weights=None, rows=ROWS, shape=None, dtype=jnp.float32):
        return np.array(
            self.forward(
                self.weights | (weights or {}), self.batch(rows, shape), Mode(dtype=dtype)
            )[:2]
        )


@pytest.fixture(scope="module", params=READERS)
def subject(request):
    return Subject(READERS[request.param])


def test_logits_depend_on_neither_bucket_nor_batch_nor_earlier_calls(subject):
    together = subject.logits()
    for row in ROWS[:-1]:
        alone, length = (
            subject.logits(rows=np.array([row]), shape=Shape(59, 21))[:, 0],
            subject.features.context_lengths[row],
        )
        np.testing.assert_allclose(alone[:, :length], together[:, row, :length], atol=2e-5)
        assert (alone[:, length:] < -1e9).all()
    assert np.isfinite(together).all()


def test_finite_gradients_reach_every_parameter(subject):
    _, gradients = subject.gradient(
        trainable(subject.weights), np.arange(len(ROWS), dtype=np.uint32)
    )
    sizes = {name: np.abs(gradient).max() for name, gradient in flatten(gradients).items()}
    assert {name for name, size in sizes.items() if not 1e-6 < size < np.inf} <= ONLY_SHIFT


def test_a_small_batch_is_overfitted(subject):
    optimizer, weights, rng = optax.adam(1e-2), trainable(subject.weights), np.random.default_rng(0)

    @jax.jit
    def update(weights, state, gradients):
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(weights, updates), state

    state = optimizer.init(weights)
    for _ in range(60):
        _, gradients = subject.gradient(
            weights, rng.integers(2**32, size=len(ROWS), dtype=np.uint32)
        )
        weights, state = update(weights, state, gradients)
    np.testing.assert_array_equal(
        subject.logits(weights).argmax(-1), subject.features.labels(ROWS)[:2]
    )


def test_restored_weights_give_identical_logits(subject, tmp_path):
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save(Progress(step=1), flatten(subject.weights), {"step": np.array(1)})
    checkpoints.wait()
    restored = unflatten(Checkpoints(tmp_path).restore(1, "average"), subject.shapes)
    np.testing.assert_array_equal(subject.logits(restored), subject.logits())


def test_bfloat16_is_near_float32(subject):
    exact, narrow = subject.logits(), subject.logits(dtype=jnp.bfloat16)
    real = exact > -1e9
    assert narrow.dtype == np.float32
    assert 0 < np.linalg.norm((narrow - exact)[real]) < 0.03 * np.linalg.norm(exact[real])

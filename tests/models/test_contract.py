"""Every shipped reader, and one made of Flax's stock layers, against the contract."""

import dataclasses
import json

import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import qa_jax
from qa_jax import UserError, models
from qa_jax.config import Config, EmbeddingConfig, ModelConfig
from qa_jax.models import Embedding, Frozen, Logits, Pointer, freeze
from qa_jax.storage.loading import load_saved
from qa_jax.storage.run import Run
from qa_jax.testing import ReaderContract
from tests.published import write_published
from tests.samples import tiny_data

QANET = {"width": 16, "heads": 2, "blocks": 1, "convolutions": 1, "kernel": 3}
QANET |= {"embedding_convolutions": 1, "embedding_kernel": 3}
XL = {"segment": 8, "memory": 8}
HEADS = {"end_sees_start": True, "answerability": True}
EMBEDDING = EmbeddingConfig(
    character_width=4, word_length=6, pos="learned", ner="binary", frequency="log"
)


class TestBert(ReaderContract):
    config = Config(model=models.BertConfig())
    without_gradient = ("pointers.bias", "encoder.layers.0.feed_forward_norm.bias")


def encoder_of(family, **options):
    layout = ReaderContract.encoder._replace(family=family, options=json.dumps(options))
    return layout._replace(segments=2 * (family == "electra"))


@pytest.mark.slow
class TestDistilBert(TestBert):
    encoder = encoder_of("distilbert")


@pytest.mark.slow
class TestElectra(TestBert):
    encoder = encoder_of("electra", embedding_size=8)


@pytest.mark.slow
class TestDeberta(TestBert):
    encoder = encoder_of("deberta-v2", position_buckets=8, conv_kernel_size=3)
    without_gradient = ("pointers.bias", "encoder.convolution.norm.bias")


@pytest.mark.slow
class TestModernBert(TestBert):
    encoder = encoder_of("modernbert", num_hidden_layers=2, local_attention=8)


@pytest.mark.slow
class TestBertBiDAF(ReaderContract):
    config = Config(model=models.BertBiDAFConfig(width=16), embedding=EMBEDDING)


class TestBiDAF(ReaderContract):
    config = Config(model=models.BiDAFConfig(width=16, **HEADS), embedding=EMBEDDING)


@pytest.mark.slow
class TestQANet(ReaderContract):
    config = Config(model=models.QANetConfig(**QANET, **HEADS), embedding=EMBEDDING)


@pytest.mark.slow
class TestQANetXL(ReaderContract):
    config = Config(model=models.QANetXLConfig(**QANET, **XL), embedding=EMBEDDING)


@pytest.mark.slow
class TestTransformerXL(ReaderContract):
    config = Config(
        model=models.TransformerXLConfig(
            width=16, heads=2, convolutions=1, kernel=3, layers=1, share_encoder=False, **XL
        ),
        embedding=dataclasses.replace(EMBEDDING, separate_width=8),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class StockConfig(ModelConfig, name="stock"):
    counts_calls: bool = False

    def build(self, embedding, words, rngs):
        return Stock(self, embedding, words, rngs)


class Stock(nnx.Module):
    def __init__(self, config, embedding, words, rngs):
        width = config.width
        self.embedding = Embedding(embedding, words, width, 0.0, rngs)
        self.flow = models.AttentionFlow(width, rngs)
        self.fixed = freeze(nnx.Linear(4 * width, 4 * width, rngs=rngs))
        self.norm = nnx.BatchNorm(4 * width, momentum=0.5, rngs=rngs)
        self.drop = nnx.Dropout(0.1, rngs=rngs)
        self.start, self.end = Pointer(4 * width, rngs), Pointer(4 * width, rngs)
        self.calls = nnx.Variable(jnp.zeros(())) if config.counts_calls else None

    def __call__(self, batch, mode):
        if self.calls is not None:
            self.calls[...] += 1
        flow, attention = self.flow(*self.embedding(batch, mode), batch)
        x, lengths = self.drop(nnx.relu(self.norm(self.fixed(flow)))), batch.context.lengths
        return Logits(self.start([x], lengths), self.end([x], lengths), attention)


@pytest.mark.slow
class TestStockLayers(ReaderContract):
    config = Config(model=StockConfig(width=16), embedding=EmbeddingConfig(characters=False))


def train(model, tmp_path, *overrides):
    config = Config(model=model, embedding=EmbeddingConfig(characters=False))
    overrides = [*tiny_data(tmp_path), "train.steps=2", "train.batch_size=4", *overrides]
    return qa_jax.train(config, tmp_path / "run", overrides=overrides, progress=False)


@pytest.mark.slow
def test_batch_statistics_are_carried_and_frozen_weights_are_kept_and_neither_is_trained(tmp_path):
    train(StockConfig(width=8), tmp_path, "train.weight_decay=0.5", "train.checkpoint_every=1")
    checkpoints = Run(tmp_path / "run").checkpoints
    first, second = (checkpoints.restore(step, "average") for step in (1, 2))
    np.testing.assert_array_equal(first["fixed.kernel"], second["fixed.kernel"])
    assert np.abs(second["norm.mean"] - first["norm.mean"]).max() > 0.01
    trained = " ".join(checkpoints.restore(2, "training"))
    assert "norm.scale" in trained
    assert not any(name in trained for name in ("fixed", "norm.mean", "norm.var"))


def test_other_state_that_a_call_changes_is_refused_by_name(tmp_path):
    with pytest.raises(UserError, match="changes calls"):
        train(StockConfig(width=8, counts_calls=True), tmp_path)


def test_freezing_changes_the_type_of_each_weight():
    assert type(freeze(nnx.Linear(2, 2, rngs=nnx.Rngs(0))).kernel) is Frozen


def test_a_users_class_with_a_shipped_name_captures_no_stored_run(demo_run):
    class QANetConfig(StockConfig):
        pass

    assert QANetConfig.stored_name == "custom.QANet"
    assert type(load_saved(demo_run).config.model) is models.QANetConfig


@dataclasses.dataclass(frozen=True, kw_only=True)
class RenamedConfig(models.PretrainedConfig):
    def build(self, embedding, words, rngs):
        return Renamed(words, rngs)


class Renamed(nnx.Module):
    def __init__(self, words, rngs):
        self.backbone = models.pretrained_encoder(words, 0.0, rngs)
        self.start, self.end = (Pointer(words.encoder.width, rngs) for _ in range(2))

    def __call__(self, batch, mode):
        (x, _, attention), lengths = self.backbone(batch, mode), batch.context.lengths
        return Logits(self.start([x], lengths), self.end([x], lengths), attention)


@pytest.mark.slow
def test_an_encoder_under_any_name_starts_from_the_published_weights(tmp_path):
    model = write_published(tmp_path / "model")
    config = RenamedConfig(encoder=str(model))
    train(config, tmp_path, "data.vectors=none", "train.learning_rate=1e-6")
    trained = load_saved(tmp_path / "run").weights
    for name, array in load_saved(model).weights.items():
        if name.startswith("encoder."):
            np.testing.assert_allclose(
                trained[name.replace("encoder", "backbone")], array, atol=1e-5
            )

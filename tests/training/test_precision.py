"""Each reader learns in bfloat16 as it does in float32."""

import numpy as np
import pytest

from qa_jax.config import Config, EmbeddingConfig, TrainConfig
from qa_jax.data.batching.buckets import Sampler
from qa_jax.data.sources.synthetic import generate
from qa_jax.data.vectors.vocabulary import build_vocabulary
from qa_jax.models.pure import PureReader
from qa_jax.ops.hardware import Hardware
from qa_jax.training.compilation import ParallelStep
from qa_jax.training.devices import replicate
from qa_jax.training.loader import Loader, MicroBatches
from qa_jax.training.state import initial_state
from qa_jax.training.step import Signals, make_step
from tests.models import test_contract as contract
from tests.samples import features_of

STEPS, ROWS = 100, 4


def losses(model, precision):
    embedding = EmbeddingConfig(characters=False)
    features = features_of(generate("synthetic:train")[: 7 * ROWS : 7], embedding)
    train = TrainConfig(learning_rate=2.5e-3, precision=precision)
    config = Config(model=model, embedding=embedding, train=train)
    reader = PureReader(config, build_vocabulary(features.corpus, [], None).table)
    loader = Loader(features, Sampler(features, 1, ROWS, seed=0), seed=0)
    step = ParallelStep(make_step(reader, config, Hardware()))
    state = replicate(reader.initial_weights(), lambda w: initial_state(reader, w, config))
    vectors, splits = replicate(features.vectors), {loader.sampler.shapes[0]: MicroBatches(1, ROWS)}
    for number in range(STEPS):
        signals = Signals((number + 0.5) / STEPS, 0, 0)
        state, metrics = step(state, vectors, loader.at(number, splits), signals)
        yield float(metrics.loss)


@pytest.mark.slow
@pytest.mark.parametrize("reader", ["BiDAF", "QANet", "TransformerXL", "QANetXL"])
def test_the_loss_falls_as_far(reader):
    config = getattr(contract, f"Test{reader}").config
    calm = {"model.dropout": 0, "model.layer_drop": 0}
    model = config.with_settings({k: v for k, v in calm.items() if k in config.settings()}).model
    wide, narrow = (np.array(list(losses(model, name))) for name in ("float32", "bfloat16"))
    assert (narrow != wide).any()
    # Step by step at first, and at the end. In between, rounding decides where a spike comes.
    np.testing.assert_allclose(narrow[:10], wide[:10], rtol=0.015)
    assert np.max([narrow[-10:], wide[-10:]]) < 0.05 * wide[0]
    wide, narrow = np.minimum.accumulate([wide, narrow], axis=1)
    assert narrow.mean() == pytest.approx(wide.mean(), rel=0.15)

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy.special import softmax

from qa_jax.config import EmbeddingConfig, WordTable, load_recipe
from qa_jax.data.batching.batch import Shape
from qa_jax.data.batching.features import spell
from qa_jax.data.sources.examples import Example
from qa_jax.models import Mode, QANetConfig
from qa_jax.models.attention_flow import AttentionFlow
from qa_jax.models.embedding import Characters, TokenFeatures, exact_match
from qa_jax.models.encoder import Encoder
from qa_jax.models.layers import LayerNorm
from qa_jax.models.pure import PureReader
from qa_jax.ops.dropout import Dropout, salt_of
from qa_jax.ops.hardware import Hardware
from qa_jax.storage.saved import count_parameters
from tests.samples import features_of, passages

WORDS = WordTable(10, 300)


@pytest.fixture(scope="module")
def batch():
    return features_of([Example("a", "the Dog runs", "the dog running home")]).batch(
        np.array([0]), Shape(7, 4)
    )


def test_exact_match_as_written_in_lower_case_and_as_a_stem(batch):
    matches = [[1, 1, 1], [0, 1, 1], [0, 0, 1]]
    assert exact_match(batch.context, batch.question)[0].tolist() == [
        [0] * 3,
        *matches,
        *[[0] * 3] * 3,
    ]
    assert exact_match(batch.question, batch.context)[0].tolist() == [*matches, [0] * 3]


def test_the_reports_features_are_binary_codes_and_a_frequency(batch):
    config = EmbeddingConfig(pos="binary", ner="binary", frequency="linear", exact_match=False)
    text = batch.context._replace(
        pos=np.full((1, 7), 45, np.uint8), ner=np.full((1, 7), 18, np.uint8)
    )
    values = jnp.concatenate(TokenFeatures(config, nnx.Rngs(0))(text, batch.question, Mode()), -1)
    assert values[0, 2].tolist() == [1, 0, 1, 1, 0, 1, 1, 0, 0, 1, 0, 0.5]


@pytest.mark.parametrize(
    ("recipe", "width"),
    [("words", 300), ("chars", 364), ("pos", 370), ("ner", 369), ("tf", 365), ("all", 376)],
)
def test_each_feature_is_switched_on_by_itself(recipe, width):
    shapes = PureReader(load_recipe(f"reports/bidaf_{recipe}"), WORDS).shapes
    assert shapes["embedding.projection.kernel"].shape == (width, 100)


def test_a_words_padding_stays_out_of_its_character_maximum():
    characters = Characters(4, 32, 0.0, nnx.Rngs(0))
    characters.filters.bias[...] = jnp.ones(32)
    short, long = (
        jax.jit(lambda ids: characters.encode(ids, Mode()))(spell(["cat"], size)[None])
        for size in (3, 9)
    )
    np.testing.assert_allclose(short, long, atol=1e-6)


def test_attention_flow_equals_its_definition(batch):
    flow, rng = AttentionFlow(3, nnx.Rngs(0)), np.random.default_rng(0)
    context, question = rng.normal(size=(1, 7, 3)), rng.normal(size=(1, 4, 3))
    c, q, w = context[0, :5], question[0, :3], np.ravel(flow.weights[...])
    s = np.array([[w @ np.concatenate([ci, qj, ci * qj]) for qj in q] for ci in c])
    a, b = softmax(s, 1) @ q, softmax(s, 1) @ softmax(s, 0).T @ c
    found, _ = jax.jit(lambda *inputs: flow(*inputs, batch))(context, question)
    np.testing.assert_allclose(found[0, :5], np.concatenate([c, a, c * a, c * b], 1), atol=1e-5)


def test_qanet_has_seven_distinct_blocks_of_the_papers_size():
    shapes = PureReader(load_recipe("qanet"), WORDS).shapes
    blocks = {name: s for name, s in shapes.items() if name.startswith("model_encoder.blocks")}
    d = 128
    convolution, attention, feed_forward = (
        d * (2 + 5 + d + 1),
        d * (2 + 4 * d + 1),
        d * (2 + 2 * d + 2),
    )
    assert count_parameters(blocks) == 7 * (2 * convolution + attention + feed_forward)


def test_positions_vary_along_a_text_and_not_across_a_batch():
    encoder = Encoder(QANetConfig(width=8, heads=1), [0], 1, nnx.Rngs(0))
    encoded = np.array(encoder(jnp.ones((4, 4, 8)), jnp.full(4, 4), Mode()))
    assert np.ptp(encoded, axis=0).max() < 1e-6
    assert np.abs(np.diff(encoded, axis=1)).max(-1).min() > 0.1


def test_stochastic_depth_follows_its_schedule_and_keeps_the_mean():
    encoder = nnx.eval_shape(lambda: Encoder(QANetConfig(), [2] * 7, 5, nnx.Rngs(0)))
    np.testing.assert_allclose(np.concatenate(encoder.survival()), 1 - 0.1 * np.arange(1, 29) / 28)
    gain = Dropout(jnp.arange(50_000, dtype=jnp.uint32), salt_of(0), jnp.float32(0.9)).gain
    assert abs((gain == 0).mean() - 0.1) < 0.005
    assert abs(gain.mean() - 1) < 0.006


def test_characters_once_for_each_distinct_word_give_the_same_outputs_and_gradients():
    features = features_of(passages()[:9])
    text = features.batch(np.array([0, 7, -1]), Shape(48, 16)).context
    characters = Characters(4, 8, 0.0, nnx.Rngs(0))

    @jax.jit
    def outputs_and_gradients(text):
        return jax.value_and_grad(lambda layer: jnp.sin(layer(text, Mode())).sum())(characters)

    both = map(outputs_and_gradients, (text, features.with_distinct_words(text, 64, seed=0)))
    for each_token, each_word in zip(*map(jax.tree.leaves, both), strict=True):
        np.testing.assert_allclose(each_word, each_token, rtol=1e-4, atol=1e-4)


def test_a_norm_in_its_form_for_a_gpu_keeps_its_epsilon_and_its_gradients():
    x, d_y = np.random.default_rng(0).standard_normal((2, 3, 5, 8), np.float32)
    norm = LayerNorm(8, epsilon=0.3)
    norm.scale[...], norm.bias[...] = x[0, :2]

    @jax.jit
    def both_ways(norm, mode):
        y, pull_back = jax.vjp(lambda norm, x: norm(x, mode), norm, x)
        return jax.tree.leaves((y, pull_back(d_y)))

    found, expected = (both_ways(norm, Mode(hardware=h)) for h in (Hardware("H100"), Hardware()))
    for ours, plain in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-5)

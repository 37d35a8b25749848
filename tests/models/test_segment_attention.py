import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy.special import softmax

from qa_jax.models import Mode, TransformerXLConfig
from qa_jax.models.encoder import Encoder
from qa_jax.models.self_attention import SegmentAttention
from qa_jax.ops.positions import Segments

WIDTH, HEADS = 8, 2
X = np.random.default_rng(0).normal(size=(2, 14, WIDTH)).astype(np.float32)
BIASES = np.random.default_rng(1).normal(size=(2, HEADS, WIDTH // HEADS)).astype(np.float32)


def one_segment(layer, memory, segment):
    """The paper's formula, one score at a time."""
    text = np.concatenate([memory, segment])
    text = (text - text.mean(1, keepdims=True)) / np.sqrt(text.var(1, keepdims=True) + 1e-5)
    q, k, v = (
        (text @ np.array(layer.qkv.kernel[...])).reshape(len(text), 3, HEADS, -1).swapaxes(0, 1)
    )
    w_r, (u, v_bias), attended = np.array(layer.distances.kernel[...]), BIASES, []
    for i in range(len(memory), len(text)):
        scores = np.zeros((HEADS, len(text)))
        for j in range(len(text)):
            angles = (i - j) / 10_000 ** (np.arange(0, WIDTH, 2) / WIDTH)
            r = (np.concatenate([np.sin(angles), np.cos(angles)]) @ w_r).reshape(HEADS, -1)
            scores[:, j] = ((q[i] + u) * k[j] + (q[i] + v_bias) * r).sum(1) / np.sqrt(WIDTH / HEADS)
        attended.append(np.einsum("hj,jhw->hw", softmax(scores, axis=1), v).ravel())
    return np.array(attended) @ np.array(layer.output.kernel[...])


@pytest.mark.parametrize("sizes", [(4, 4), (4, 0), (4, 6), (3, 100), (5, 2), (1, 2), (64, 128)])
def test_all_segments_at_once_equal_the_formula_one_after_another(sizes):
    segments, lengths = Segments(*sizes), np.array([14, 9])
    layer = SegmentAttention(WIDTH, segments, 0.0, nnx.Rngs(0))
    found = jax.jit(lambda x: layer(x, lengths, BIASES, None, Mode().backend) - x)(X)
    for row, length in enumerate(lengths):
        memory = X[row, :0]
        for start in range(0, length, segments.length):
            segment = X[row, start : min(length, start + segments.length)]
            expected = one_segment(layer, memory, segment)
            np.testing.assert_allclose(
                found[row, start : start + len(segment)], expected, atol=2e-5
            )
            memory = np.concatenate([memory, segment])
            memory = memory[max(0, len(memory) - segments.memory) :]


@pytest.mark.parametrize(("memory", "reach"), [(4, 12), (0, 4)])
def test_memory_carries_information_forward_a_segment_a_layer_and_no_gradient_back(memory, reach):
    config = TransformerXLConfig(width=WIDTH, heads=HEADS, segment=4, memory=memory)
    encoder = Encoder(config, [0, 0], 1, nnx.Rngs(0))
    encode = jax.jit(lambda x: encoder(x, jnp.array([14, 14]), Mode()))

    changed = np.abs(encode(jnp.array(X).at[0, 0].set(X[1, 5])) - encode(X)).max(-1) > 1e-6
    assert changed[0].tolist() == [True] * reach + [False] * (14 - reach)
    assert not changed[1].any()
    gradient = np.abs(jax.grad(lambda x: encode(x)[0, 5, 0])(X)[0]).max(-1)
    assert (gradient > 0).tolist() == [False] * 4 + [True] * 4 + [False] * 6

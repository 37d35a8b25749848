"""Each fast form against its reference: interpreted on a CPU, and on the card under `-m gpu`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from qa_jax.ops import attention, forms, lstm, sublayers
from qa_jax.ops.dropout import Noise
from qa_jax.ops.kernels import triton
from qa_jax.ops.weights import ConvolutionWeights, FeedForwardWeights


def normal(seed, *shape, scale=1.0):
    return (scale * np.random.default_rng(seed).normal(size=shape)).astype(np.float32)


def row_lengths(batch, length):
    """The full length, 1 (as filler rows have), none at all, and others."""
    return np.array(
        [length, 1, 0, *np.random.default_rng(0).integers(1, length, batch - 3)], np.int32
    )


def noise_for(batch):
    return Noise(
        np.arange(batch, dtype=np.uint32) * 977, np.resize(np.float32([1.1, 1.1, 1.1, 0]), batch)
    )


def attention_case(batch, length, width):
    def op(x, _, kernels):
        return attention.self_attention(x, row_lengths(batch, length), width // 16, kernels)

    return op, normal(0, batch, length, 3 * width), ()


def lstm_case(batch, length, width):
    def op(x, recurrent, kernels):
        return lstm.bilstm(x, recurrent.astype(x.dtype), row_lengths(batch, length), kernels)

    return (
        op,
        normal(0, batch, length, 8 * width),
        normal(1, 2, width, 4 * width, scale=width**-0.5),
    )


def feed_forward_case(batch, length, width):
    def op(x, weights, kernels):
        return sublayers.feed_forward_sublayer(x, weights, noise_for(batch), 0.25, kernels)

    hidden, scale = min(128, 2 * width), width**-0.5
    inner = normal(3, width, hidden, scale=scale), normal(4, hidden)
    outer = normal(5, hidden, width, scale=scale), normal(6, width)
    return (
        op,
        normal(0, batch, length, width),
        FeedForwardWeights(normal(1, width), normal(2, width), *inner, *outer),
    )


def convolution_case(batch, length, width):
    def op(x, weights, kernels):
        return sublayers.convolution_sublayer(
            x, weights, row_lengths(batch, length), noise_for(batch), 0.25, kernels
        )

    pointwise = normal(4, width, width, scale=width**-0.5), normal(5, width)
    weights = ConvolutionWeights(
        normal(1, width), normal(2, width), normal(3, 5, width, scale=0.4), *pointwise
    )
    return op, normal(0, batch, length, width), weights


CASES = [attention_case, lstm_case, feed_forward_case, convolution_case]


def output_and_gradients(op, kernels, dtype):
    def run(x, weights):
        y, pull_back = jax.vjp(
            lambda x, w: op(x.astype(dtype), w, kernels).astype(jnp.float32), x, weights
        )
        return y, pull_back(normal(9, *y.shape))

    return run


def worst_error(found, expected):
    pairs = zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True)
    return np.max(
        [np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in jax.device_get(list(pairs))]
    )


@pytest.mark.parametrize("case", CASES)
def test_interpreted_kernel_under_pmap_equals_its_reference(case):
    op, x, weights = case(5, 41, 32)
    kernel = output_and_gradients(op, "experimental", jnp.float32)
    assert "pallas_call" in str(jax.make_jaxpr(kernel)(x, weights))
    found = jax.pmap(kernel, in_axes=(0, None), out_axes=None)(x[None], weights)
    expected = jax.jit(output_and_gradients(op, "reference", jnp.float32))(x, weights)
    assert worst_error(found, expected) < 1e-5


@pytest.mark.parametrize("case", CASES[2:])
def test_fused_sublayer_drops_nothing_outside_training(case):
    _, x, weights = case(4, 9, 16)
    op = {
        feed_forward_case: lambda kernels: sublayers.feed_forward_sublayer(
            x, weights, None, 0.5, kernels
        ),
        convolution_case: lambda kernels: sublayers.convolution_sublayer(
            x, weights, row_lengths(4, 9), None, 0.5, kernels
        ),
    }[case]
    found, expected = jax.jit(lambda: (op("experimental"), op("reference")))()
    assert worst_error(found, expected) < 1e-5


@pytest.mark.parametrize("case", CASES)
def test_kernel_lowers_to_triton(case, monkeypatch):
    """Interpret mode accepts operations that the Triton backend lacks. Lowering does not."""
    monkeypatch.setattr(triton, "interpreted", lambda: False)
    op, x, weights = case(16, 64, 128)
    card = jax.sharding.AbstractDevice("NVIDIA H100", None, "gpu")
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=card)):
        traced = jax.jit(output_and_gradients(op, "experimental", jnp.bfloat16)).trace(x, weights)
        assert "triton" in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize(
    ("case", "kernels", "expected"),
    [
        (attention_case, "auto", "cudnn"),
        (attention_case, "experimental", "pallas_call"),
        (attention_case, "reference", None),
        (lstm_case, "auto", "pallas_call"),
        (lstm_case, "reference", None),
        (feed_forward_case, "auto", None),
        (convolution_case, "auto", None),
    ],
)
def test_form_chosen_for_a_gpu(case, kernels, expected, monkeypatch, caplog):
    forms.announce.cache_clear()
    caplog.set_level("INFO", "qa_jax")
    monkeypatch.setattr(forms, "gpu_generation", lambda: 9)
    called = []
    monkeypatch.setattr(
        jax.nn, "dot_product_attention", lambda q, *_, **__: called.append("cudnn") or q
    )
    op, x, weights = case(4, 16, 32)
    program = str(jax.make_jaxpr(lambda x: op(x.astype(jnp.bfloat16), weights, kernels))(x))
    assert called + ["pallas_call"] * ("pallas_call" in program) == [expected] * bool(expected)
    assert {"cudnn": "cuDNN", "pallas_call": "kernel", None: "reference"}[expected] in caplog.text


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(32, 160, 128), (5, 41, 64)])
@pytest.mark.parametrize(
    ("case", "kernels"), [(attention_case, "auto"), *((c, "experimental") for c in CASES)]
)
def test_fast_form_on_the_card_is_as_near_float32_as_plain_bfloat16(case, kernels, shape):
    assert forms.has_bfloat16_gpu()
    op, x, weights = case(*shape)
    with jax.default_matmul_precision("highest"):
        exact = jax.jit(output_and_gradients(op, "reference", jnp.float32))(x, weights)
    plain = jax.jit(output_and_gradients(op, "reference", jnp.bfloat16))(x, weights)
    fast = jax.pmap(
        output_and_gradients(op, kernels, jnp.bfloat16), in_axes=(0, None), out_axes=None
    )
    for found, usual, expected in zip(
        *map(jax.tree.leaves, (fast(x[None], weights), plain, exact)), strict=True
    ):
        assert worst_error(found, expected) < max(0.01, 1.5 * worst_error(usual, expected))

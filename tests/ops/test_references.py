"""The plain forms against loops in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm

from qa_jax.models import Mode
from qa_jax.ops import linear
from qa_jax.ops.activations import exact_gelu
from qa_jax.ops.attention import reference_attention
from qa_jax.ops.convolution import depthwise_convolution, full_convolution
from qa_jax.ops.dispatch import Backend
from qa_jax.ops.hardware import Hardware
from qa_jax.ops.lstm import bilstm, reference_bilstm
from qa_jax.ops.masking import masked_softmax
from qa_jax.ops.norm import layer_norm
from qa_jax.ops.positions import sinusoids

rng = np.random.default_rng


def test_lstm_equals_a_loop_over_each_unpadded_text():
    gates, recurrent, lengths = (
        rng(0).normal(size=(3, 6, 2, 12)),
        rng(1).normal(size=(2, 3, 12)),
        [6, 1, 4],
    )
    expected = np.zeros((3, 6, 2, 3))
    for row, length in enumerate(lengths):
        for way, order in enumerate((range(length), reversed(range(length)))):
            hidden = cell = np.zeros(3)
            for t in order:
                i, f, u, o = np.split(gates[row, t, way] + hidden @ recurrent[way], 4)
                cell = expit(f) * cell + expit(i) * np.tanh(u)
                expected[row, t, way] = hidden = expit(o) * np.tanh(cell)
    found = jax.jit(reference_bilstm)(gates.reshape(3, 6, 24), recurrent, np.array(lengths))
    np.testing.assert_allclose(found, expected.reshape(3, 6, 6), atol=1e-5)


def test_attention_equals_a_loop_over_heads():
    qkv, lengths, expected = rng(0).normal(size=(3, 5, 3, 2, 4)), [5, 1, 3], np.zeros((3, 5, 2, 4))
    for row, length in enumerate(lengths):
        for head in range(2):
            q, k, v = qkv[row, :length, :, head].swapaxes(0, 1)
            expected[row, :length, head] = softmax(q @ k.T / 2, axis=1) @ v
    found = jax.jit(reference_attention, static_argnums=2)(
        qkv.reshape(3, 5, 24), np.array(lengths), 2, None
    )
    np.testing.assert_allclose(found, expected.reshape(3, 5, 8), atol=1e-5)


def test_shifted_sums_equal_a_correlation():
    x, taps = rng(0).normal(size=(1, 9, 3)), rng(1).normal(size=(5, 3))
    expected = np.stack([np.correlate(x[0, :, c], taps[:, c], "same") for c in range(3)], 1)
    np.testing.assert_allclose(jax.jit(depthwise_convolution)(x, taps)[0], expected, atol=1e-5)


def test_the_cpu_and_gpu_forms_of_a_product_and_a_look_up_agree():
    ids, table, kernel = (
        rng(0).integers(5, size=(2, 6, 3)),
        rng(1).normal(size=(5, 4)),
        rng(2).normal(size=(4, 3)),
    )
    results = []
    for hardware in (Hardware(), Hardware("H100", (9, 0))):

        def total(table, kernel, hardware=hardware):
            rows = linear.look_up(table, ids, jnp.float32, hardware)
            return jnp.sin(linear.affine(rows, kernel, None, hardware)).sum()

        results.append(jax.tree.leaves(jax.jit(jax.value_and_grad(total, (0, 1)))(table, kernel)))
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_gelu_and_its_slope_follow_the_normal_distribution():
    x = np.linspace(-12, 12, 401)
    values, slopes = jax.vmap(jax.value_and_grad(exact_gelu))(x)
    np.testing.assert_allclose(values, x * norm.cdf(x), atol=2e-6)
    np.testing.assert_allclose(slopes, norm.cdf(x) + x * norm.pdf(x), atol=2e-6)


def test_the_norm_runs_over_each_token_alone():
    x, scale, bias = rng(0).normal(size=(2, 8, 8)), rng(1).normal(size=8), rng(2).normal(size=8)
    expected = (x - x.mean(2, keepdims=True)) / np.sqrt(
        x.var(2, keepdims=True) + 1e-5
    ) * scale + bias
    np.testing.assert_allclose(jax.jit(layer_norm)(x, scale, bias), expected, atol=1e-5)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_a_fully_masked_row_is_finite_both_ways(dtype):
    value, gradient = jax.value_and_grad(lambda x: masked_softmax(x, jnp.zeros(4, bool))[0])(
        jnp.ones(4, dtype)
    )
    assert value == 0.25
    assert jnp.isfinite(gradient).all()


def test_positions_256_and_257_differ_in_bfloat16():
    table = sinusoids(np.array([256, 257]), 8).astype(jnp.bfloat16).astype(float)
    np.testing.assert_allclose(
        table[:, [0, 4]], [[np.sin(p), np.cos(p)] for p in (256, 257)], atol=4e-3
    )


def test_dropout_keeps_the_mean_and_is_independent_across_sites_rows_and_neighbours():
    mode, ones = Mode(rng(0).integers(2**32, size=8, dtype=np.uint32)), jnp.ones((8, 200, 64))
    first, second, nested = (
        np.array(m.dropout(ones, 0.25)) for m in (mode.at(0), mode.at(1), mode.at(0).at(1))
    )
    assert abs(first.mean() - 1) < 0.01
    assert abs((first == 0).mean() - 0.25) < 0.005
    for other in (second, nested, *(np.roll(first, 1, axis) for axis in range(3))):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.015
    assert (mode.at(0).dropout(ones[:, :50], 0.25) == first[:, :50]).all()
    assert (Mode().dropout(ones, 0.25) == 1).all()


def test_the_lstms_own_gradient_equals_automatic_differentiation():
    gates, recurrent = rng(0).normal(size=(4, 6, 24)), rng(1).normal(size=(2, 3, 12))
    lengths = np.array([6, 1, 4, 0])

    def gradients(op, *more):
        total = jax.grad(lambda *inputs: jnp.sin(op(*inputs, lengths, *more)).sum(), (0, 1))
        return jax.jit(total)(gates, recurrent)

    for ours, automatic in zip(
        gradients(bilstm, Mode().backend), gradients(reference_bilstm), strict=True
    ):
        np.testing.assert_allclose(ours, automatic, atol=1e-5)


@pytest.mark.parametrize("hardware", [Hardware(), Hardware("H100", (9, 0))], ids=["cpu", "gpu"])
def test_a_full_convolution_is_a_sum_of_correlations(hardware):
    x, kernel = np.float32(rng(0).normal(size=(1, 2, 9, 3))), rng(1).normal(size=(5, 3, 4))
    expected = [
        sum(np.correlate(x[0, 1, :, c], kernel[:, c, out], "same") for c in range(3))
        for out in range(4)
    ]
    found = full_convolution(
        jnp.array(x), jnp.array(kernel.reshape(15, 4)), Backend(hardware, "auto")
    )
    np.testing.assert_allclose(found[0, 1].T, expected, atol=1e-5)

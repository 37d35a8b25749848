"""JAX functions in ONNX Runtime, against JAX itself, at sizes that the conversion never saw."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest

from qa_jax import UserError
from qa_jax.onnx.translation import to_onnx

TABLE = np.float32(np.random.default_rng(1).normal(size=(9, 4)))


def running_sum(x, reverse):
    def step(total, row):
        return jnp.tanh(total @ TABLE[:4] + row), total * x.mean()

    return jax.lax.scan(step, jnp.zeros_like(x[:, 0]), x.swapaxes(0, 1), reverse=reverse)[1]


@jax.jit
def layer_norm(x, scale, bias):
    return x * scale + bias


FUNCTIONS = {
    "a name of ours": lambda x, i: layer_norm(x, TABLE[0], TABLE[1]),
    "choices": lambda x, i: jnp.select([x > 1, x > 0], [x, -x], 3) + (x > 0).argmax(1)[:, None],
    "rounding": lambda x, i: jax.lax.round((i - 4) / 2) * 10 + jnp.round((i - 4) / 2),
    "logsumexp": lambda x, i: jax.nn.logsumexp(x, 1),
    "filled": lambda x, i: (
        jnp.take(x, i[0], 1, fill_value=5) + jnp.take(i, i[0], 1, fill_value=-3)[..., None]
    ),
    "dropped": lambda x, i: x.at[:, i[0]].add(x) + x.at[:, i[0]].add(x, mode="clip") ** 2,
    "arithmetic": lambda x, i: (
        jnp.log1p(x**2) * jax.nn.gelu(x) / jnp.sqrt(1 + abs(x)) - x.clip(0, 1)
    ),
    "integers": lambda x, i: (i // 3) * 10 + i % 4 + ((i - 4) >> 1 & 3),
    "logic": lambda x, i: jnp.where(i > 3, (x > 0).any(-1), ~(x > -1).all(-1)) ^ (i != 2),
    "sizes": lambda x, i: x.reshape(-1, 2).mean(0) * (-x.shape[1] % 3) + (x.shape[0] - 9) // 2,
    "slices": lambda x, i: jnp.concatenate([x[:, 1:, ::2], x[:, -1:, 1:3], x[:, ::-1, :2]], 1),
    "padding": lambda x, i: jnp.pad(x, ((0, 0), (2, x.shape[0]), (1, 0)), constant_values=3),
    "broadcasts": lambda x, i: jnp.stack([jnp.ones_like(x), jnp.broadcast_to(x[:1], x.shape)]),
    "table": lambda x, i: jnp.asarray(TABLE)[i] + jnp.take(x, i[0] % 4, axis=2).sum(),
    "gather": lambda x, i: jnp.take_along_axis(x, i[..., None] % x.shape[1], 1),
    "scatter": lambda x, i: x.at[:, 0].set(7).at[:, i[0] % x.shape[1], 1].add(i),
    "products": lambda x, i: jnp.einsum("bld,bmd,ed->mbe", x, x, TABLE) + (x @ TABLE[0]).sum(),
    "reductions": lambda x, i: x.cumsum(1).max(2) + x.argmax(2) + jax.nn.log_softmax(x, 1).prod(2),
    "convolution": lambda x, i: jax.lax.conv(x.mT, TABLE.reshape(3, 4, 3), (2,), [(2, 1)]),
    "loops": lambda x, i: running_sum(x, reverse=False) - 2 * running_sum(x, reverse=True),
}


def converted(function):
    batch, length = jax.export.symbolic_shape("batch, length")
    inputs = {
        "x": jax.ShapeDtypeStruct((batch, length, 4), np.float32),
        "i": jax.ShapeDtypeStruct((batch, length), np.int32),
    }
    return to_onnx(lambda given: {"y": function(**given)}, inputs)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_gives_the_same_at_any_size(name):
    model, rng = converted(FUNCTIONS[name]), np.random.default_rng(0)
    onnx.checker.check_model(model)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for shape in ((1, 2), (3, 7)):
        x, i = rng.standard_normal((*shape, 4), np.float32), rng.integers(9, size=shape)
        (found,) = session.run(None, {"x": x, "i": i})
        expected = jax.jit(FUNCTIONS[name])(x, i)
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_an_op_that_cannot_be_converted_is_named_unless_nothing_needs_it():
    with pytest.raises(UserError, match="the op 'sort' cannot be converted"):
        converted(lambda x, i: jnp.sort(x))
    converted(lambda x, i: (jnp.sort(x), x)[1])
    with pytest.raises(UserError, match="the op 'conv_general_dilated' cannot be converted"):
        converted(lambda x, i: jax.lax.conv(x.mT, TABLE.reshape(3, 4, 3), (2,), "SAME"))
    for sized in (lambda x, i: x.reshape(len(x), -1), lambda x, i: x if x.shape[1] > 9 else -x):
        with pytest.raises(UserError, match="cannot be traced for any batch and length"):
            converted(sized)

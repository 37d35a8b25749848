"""Small layers. Weights are float32, and each layer computes in the type of its input."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from qa_jax.models.contract import Mode
from qa_jax.ops.linear import dense
from qa_jax.ops.lstm import bilstm
from qa_jax.ops.masking import MASKED, length_mask
from qa_jax.ops.norm import EPSILON, layer_norm
from qa_jax.ops.sublayers import norm_sublayer


def random_weights(rngs: nnx.Rngs, shape: tuple[int, ...], fan_in: float) -> nnx.Param:
    """Draw uniform weights, with variance 1 / fan_in."""
    limit = math.sqrt(3 / fan_in)
    return nnx.Param(jax.random.uniform(rngs.params(), shape, minval=-limit, maxval=limit))


class Dense(nnx.Module):
    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs, *, bias: bool = True) -> None:
        self.kernel = random_weights(rngs, (inputs, outputs), inputs)
        self.bias = nnx.Param(jnp.zeros(outputs)) if bias else None

    def __call__(
        self,
        x: Float[Array, "*batch inputs"],
        mode: Mode | None = None,
        lengths: Int[Array, "batch"] | None = None,
        *,
        after_gelu: bool = False,
    ) -> Float[Array, "*batch outputs"]:
        """Apply the layer, as suits the hardware of any mode. With lengths, it may skip padding."""
        kernel, bias = self.kernel[...], None if self.bias is None else self.bias[...]
        return dense(x, kernel, bias, mode.backend if mode else None, lengths, after_gelu)


class LayerNorm(nnx.Module):
    def __init__(self, width: int, epsilon: float = EPSILON) -> None:
        self.scale = nnx.Param(jnp.ones(width))
        self.bias = nnx.Param(jnp.zeros(width))
        self.epsilon = epsilon

    def __call__(
        self,
        x: Float[Array, "*batch dim"],
        mode: Mode | None = None,
        lengths: Int[Array, "batch"] | None = None,
    ) -> Float[Array, "*batch dim"]:
        """Normalise. With a mode, `x` has three axes, and with lengths padding may be skipped."""
        scale, bias = self.scale[...], self.bias[...]
        if mode:
            return norm_sublayer(x, scale, bias, lengths, self.epsilon, mode.backend)
        return layer_norm(x, scale, bias, self.epsilon)


class Highway(nnx.Module):
    """Two gated layers (Srivastava et al. 2015)."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.layers = nnx.List([Dense(width, 2 * width, rngs) for _ in range(2)])

    def __call__(
        self, x: Float[Array, "*batch dim"], mode: Mode | None = None
    ) -> Float[Array, "*batch dim"]:
        for layer in self.layers:
            gate, update = jnp.split(layer(x, mode), 2, axis=-1)
            x = x + jax.nn.sigmoid(gate) * (jax.nn.relu(update) - x)
        return x


class BiLSTM(nnx.Module):
    def __init__(self, inputs: int, width: int, dropout: float, rngs: nnx.Rngs) -> None:
        self.gates = Dense(inputs, 2 * 4 * width, rngs)
        self.recurrent = random_weights(rngs, (2, width, 4 * width), 3 * width)
        self.dropout = dropout

    @jax.named_scope("LSTM")
    def __call__(
        self, x: Float[Array, "batch len inputs"], lengths: Int[Array, "batch"], mode: Mode
    ) -> Float[Array, "batch len 2*width"]:
        recurrent = self.recurrent[...].astype(x.dtype)
        hidden = bilstm(self.gates(x, mode, lengths), recurrent, lengths, mode.backend)
        return mode.dropout(hidden, self.dropout)


class Pointer(nnx.Module):
    """A logit for each position, linear in the concatenation of its inputs."""

    def __init__(self, inputs: int, rngs: nnx.Rngs) -> None:
        # Small, so that training starts from a nearly even guess. Softmax would ignore a bias.
        self.weights = random_weights(rngs, (inputs,), 10 * inputs)

    @jax.named_scope("POINTERS")
    def __call__(
        self,
        inputs: list[Float[Array, "batch ctx _"]],
        lengths: Int[Array, "batch"],
        mode: Mode | None = None,
    ) -> Float[Array, "batch ctx"]:
        shares = jnp.split(
            self.weights[...], np.cumsum([x.shape[-1] for x in inputs[:-1]], dtype=int)
        )
        # A GPU fuses the sum into its neighbours. A CPU would copy the weights to every token.
        as_product = mode is not None and mode.hardware.is_cpu
        terms = (
            x.astype(jnp.float32) @ w if as_product else (x.astype(jnp.float32) * w).sum(-1)
            for x, w in zip(inputs, shares, strict=True)
        )
        logits = functools.reduce(jnp.add, terms)
        return jnp.where(length_mask(lengths, logits.shape[1]), logits, MASKED)

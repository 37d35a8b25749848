"""Two optional layers that feed the start and end logits."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from qa_jax.config import ModelConfig
from qa_jax.config.values import Switch
from qa_jax.models.layers import Dense, random_weights


@dataclass(frozen=True, kw_only=True)
class PointersConfig(ModelConfig):
    """The settings of every reader that finds the start first, and the end a layer later."""

    end_sees_start: Switch = False
    answerability: Switch = False


class StartHint(nnx.Module):
    """A mark on each position of the chance that the answer starts there, and that it has begun."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.marks = random_weights(rngs, (2, width), 1)

    def __call__(
        self, x: Float[Array, "batch ctx dim"], start: Float[Array, "batch ctx"]
    ) -> Float[Array, "batch ctx dim"]:
        here = jax.nn.softmax(start).at[:, 0].set(0)
        return x + (jnp.stack([here, here.cumsum(1)], -1) @ self.marks[...]).astype(x.dtype)


class Answerability(nnx.Module):
    """A layer that looks at the likely answer as a whole, and moves the no-answer logit."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.hidden = Dense(2 * width, width, rngs)
        self.verdict = random_weights(rngs, (width,), 10 * width)

    def __call__(
        self,
        x: Float[Array, "batch ctx dim"],
        start: Float[Array, "batch ctx"],
        end: Float[Array, "batch ctx"],
    ) -> tuple[Float[Array, "batch ctx"], Float[Array, "batch ctx"]]:
        likely = jax.nn.softmax(jnp.stack([start, end], 1)) @ x.astype(jnp.float32)
        doubt = jnp.tanh(self.hidden(likely.reshape(x.shape[0], -1))) @ self.verdict[...]
        return start.at[:, 0].add(doubt), end.at[:, 0].add(doubt)

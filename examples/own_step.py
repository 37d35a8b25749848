"""A recipe with a loss and an optimiser of its own: a penalty for being too sure, and LAMB."""

from dataclasses import dataclass, replace

import jax
import optax

from qa_jax.config import LossConfig, OptimizerConfig, load_recipe
from qa_jax.models import Labels, Logits, span_losses


@dataclass(frozen=True, kw_only=True)
class Modest(LossConfig, name="modest"):
    penalty: float = 0.1

    def __call__(self, logits: Logits, labels: Labels) -> dict[str, jax.Array]:
        entropy = -(jax.nn.softmax(logits.start) * jax.nn.log_softmax(logits.start)).sum(-1)
        return span_losses(logits, labels) | {"certainty": -self.penalty * entropy}


@dataclass(frozen=True, kw_only=True)
class Lamb(OptimizerConfig, name="lamb"):
    decay: float = 0.01

    def build(self, learning_rate: jax.Array) -> optax.GradientTransformation:
        return optax.lamb(learning_rate, weight_decay=self.decay)


config = replace(load_recipe("demo"), loss=Modest(), optimizer=Lamb())

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from qa_jax.config import TrainConfig
from qa_jax.data.batching.batch import Labels, Shape
from qa_jax.models import Logits
from qa_jax.training.budget import Budget
from qa_jax.training.devices import ParallelStep, replicate
from qa_jax.training.optimizer import learning_rate
from qa_jax.training.step import Inputs, Signals, initial_state, make_step
from tests.samples import features_of, passages


def test_the_first_update_equals_adamw_by_hand_and_ignores_filler():
    def forward(weights, batch, mode):
        return Logits(*jnp.broadcast_to(weights["kernel"][:, None], (2, 3, 4)), None)

    config = TrainConfig(
        learning_rate=0.1,
        schedule="constant",
        warmup=0.0,
        weight_decay=0.5,
        clip_norm=0.1,
        epsilon=0.01,
    )
    before = np.random.default_rng(0).normal(size=(2, 4)).astype(np.float32)
    features = features_of(passages()[:3])
    labels = Labels(np.array([1, 2, 0]), np.array([3, 2, 0]), np.float32([1, 1, 0]))
    inputs = Inputs(features.batch(np.arange(3), Shape(48, 16)), labels, np.zeros(3, np.uint32))
    state, metrics = ParallelStep(make_step(forward, config))(
        replicate(initial_state({"kernel": before}, config)),
        replicate(features.vectors),
        jax.tree.map(lambda x: x[None, None], inputs),
        Signals(0.5, 0, 0),
    )

    p, targets = (
        np.exp(before) / np.exp(before).sum(1, keepdims=True),
        np.array([[0, 1, 1, 0], [0, 0, 1, 1]]) / 2,
    )
    clipped = 0.1 * (p - targets) / np.linalg.norm(p - targets)
    after = before - 0.1 * (clipped / (np.abs(clipped) + 0.01) + 0.5 * before)
    assert float(metrics.loss) == pytest.approx(-(targets * np.log(p)).sum())
    np.testing.assert_allclose(state.weights["kernel"], after, atol=1e-5)
    np.testing.assert_allclose(state.average["kernel"], (2 * before + 9 * after) / 11, atol=1e-5)


@pytest.mark.parametrize(
    ("schedule", "step", "done", "expected"),
    [
        ("cosine", 1, 0.05, 0.5),
        ("cosine", 1, 0.55, 0.5),
        ("cosine", 1, 1.0, 0),
        ("constant", 1, 0.9, 1),
        ("logarithmic", 9, 0.9, 1 / 3),
        ("logarithmic", 5000, 0.0, 1),
    ],
)
def test_schedules(schedule, step, done, expected):
    config = TrainConfig(learning_rate=1.0, schedule=schedule, warmup=0.1)
    assert float(learning_rate(config, step, done)) == pytest.approx(expected, abs=1e-6)


def test_steps_override_epochs_and_a_time_limit_overrides_both():
    settings = [
        {"epochs": 2},
        {"epochs": 2, "steps": 50},
        {"epochs": 2, "steps": 50, "time_limit": 8},
    ]
    assert [Budget.of(TrainConfig(**s), 10).share(steps=5, clock=6) for s in settings] == [
        0.25,
        0.1,
        0.75,
    ]

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

from qa_jax.config import Config, TrainConfig
from qa_jax.data.batching.batch import Labels, Shape
from qa_jax.models import Logits, QANetConfig
from qa_jax.ops.hardware import Hardware
from qa_jax.training.budget import Budget
from qa_jax.training.compilation import ParallelStep
from qa_jax.training.devices import replicate
from qa_jax.training.optimizer import learning_rate, make_optimizer
from qa_jax.training.stacking import Stacked
from qa_jax.training.state import initial_state
from qa_jax.training.step import Inputs, Metrics, Signals, make_step, summed_losses
from tests.samples import features_of, passages


def test_the_first_update_equals_adamw_by_hand_and_ignores_filler():
    def forward(weights, batch, mode):
        return Logits(*jnp.broadcast_to(weights["kernel"][:, None], (2, 3, 4)), None), {}

    reader = SimpleNamespace(with_statistics=forward, trained=["kernel"])
    config = TrainConfig(
        learning_rate=0.1,
        schedule="constant",
        warmup=0.0,
        weight_decay=0.5,
        clip_norm=0.1,
        epsilon=0.01,
    )
    whole = Config(model=QANetConfig(), train=config)
    before = np.random.default_rng(0).normal(size=(2, 4)).astype(np.float32)
    features = features_of(passages()[:3])
    labels = Labels(*np.array([[1, 2, 0], [3, 2, 0]]), np.float32([1, 1, 0]), np.zeros(3, bool))
    inputs = Inputs(features.batch(np.arange(3), Shape(48, 16)), labels, np.zeros(3, np.uint32))
    state, metrics = ParallelStep(make_step(reader, whole, Hardware()))(
        replicate(initial_state(reader, {"kernel": before}, whole)),
        replicate(features.vectors),
        jax.tree.map(lambda x: x[None, None], inputs),
        Signals(0.5, 0, 0),
    )
    p = np.exp(before) / np.exp(before).sum(1, keepdims=True)
    targets = np.array([[0, 1, 1, 0], [0, 0, 1, 1]]) / 2
    clipped = 0.1 * (p - targets) / np.linalg.norm(p - targets)
    after = before - 0.1 * (clipped / (np.abs(clipped) + 0.01) + 0.5 * before)
    assert float(metrics.loss) == pytest.approx(-(targets * np.log(p)).sum())
    np.testing.assert_allclose(state.params.unstack()["kernel"], after, atol=1e-5)
    average = state.ema_params.unstack()["kernel"]
    np.testing.assert_allclose(average, (2 * before + 9 * after) / 11, atol=1e-5)


def test_a_step_on_a_cpu_is_over_when_it_returns():
    def long_step(state, *_):
        state = jax.lax.fori_loop(0, 200, lambda _, x: jnp.tanh(x @ x), state)
        return state, Metrics(state.sum(), 0, 0, 0, Signals(0, 0, 0), {})

    state = replicate(np.ones((256, 256), np.float32))
    state, _ = ParallelStep(long_step)(state, None, None, Signals(0, 0, 0))
    assert state.is_ready()


def muon_by_hand(weight, gradients, decay):
    """Jordan et al. (2024), at Adam's size of update (Liu et al. 2025), by singular values."""
    momentum = np.zeros_like(weight)
    for step, gradient in enumerate(gradients, 1):
        momentum = 0.95 * momentum + 0.05 * gradient
        # Nesterov's look ahead, with each of its two terms corrected for its bias, as in Nadam.
        ahead = 0.95 * momentum / (1 - 0.95 ** (step + 1)) + 0.05 * gradient / (1 - 0.95**step)
        left, values, right = np.linalg.svd(ahead / np.linalg.norm(ahead), full_matrices=False)
        for _ in range(5):
            values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
        update = 0.2 * np.sqrt(max(weight.shape)) * (left * values) @ right
        weight = weight - 0.01 * (update + decay * weight)
    return weight


def adam_by_hand(weight, gradients):
    """With Nesterov's look ahead (Dozat 2016), which Muon's other weights get."""
    first = second = 0
    for step, gradient in enumerate(gradients, 1):
        first, second = 0.9 * first + 0.1 * gradient, 0.98 * second + 0.02 * gradient**2
        ahead = 0.9 * first / (1 - 0.9 ** (step + 1)) + 0.1 * gradient / (1 - 0.9**step)
        weight = weight - 0.01 * ahead / np.sqrt(second / (1 - 0.98**step))
    return weight


def test_muon_equals_an_independent_one_on_each_matrix_and_adam_on_the_rest():
    rng = np.random.default_rng(0)
    shapes = {"a.kernel": (5, 3), "b.kernel": (5, 3), "c.kernel": (3, 7), "d.recurrent": (2, 3, 6)}
    shapes |= {"a.bias": (3,), "e.table": (5, 3)}
    start, *gradients = ({k: rng.normal(size=v) for k, v in shapes.items()} for _ in range(4))
    optimizer = make_optimizer(TrainConfig(optimizer="muon", weight_decay=0.5, clip_norm=1e9))
    weights = Stacked.of(start)
    state, update = optimizer.init(weights), jax.jit(optimizer.update)
    for gradient in gradients:
        updates, state = update(weights.restack(gradient), state, weights)
        weights = jax.tree.map(lambda weight, step: weight + 0.01 * step, weights, updates)
    for name, found in weights.unstack().items():
        history = np.array([gradient[name] for gradient in gradients])
        if name == "d.recurrent":
            expected = [muon_by_hand(start[name][way], history[:, way], 0.5) for way in range(2)]
        elif name.endswith("kernel"):
            expected = muon_by_hand(start[name], history, 0.5)
        else:
            expected = adam_by_hand(start[name], history)
        np.testing.assert_allclose(found, expected, atol=1e-5, err_msg=name)


def test_a_row_that_teaches_only_spans_leaves_the_no_answer_slot_out_of_its_loss():
    logits, targets = np.random.default_rng(0).normal(size=(2, 5)), np.array([2, 2])
    labels = Labels(targets, targets, np.ones(2), np.array([True, False]))
    expected = -2 * (log_softmax(logits[0, 1:])[1] + log_softmax(logits[1])[2])
    assert summed_losses(Logits(logits, logits, None), labels)["spans"] == pytest.approx(expected)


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

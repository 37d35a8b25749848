"""A loss and an optimiser of the user's own, and the callback for metrics."""

import shutil
from dataclasses import dataclass, replace
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import qa_jax
from qa_jax import UserError
from qa_jax.config import Config, OptimizerConfig, TrainConfig, base_classes, load_recipe
from qa_jax.data.batching.batch import Labels
from qa_jax.models import Logits, QANetConfig
from qa_jax.storage.run import Run
from qa_jax.training.optimizer import optimizer_at
from qa_jax.training.state import from_arrays, initial_state, to_arrays
from qa_jax.training.step import summed_losses
from tests.samples import ROOT, assert_same_state, finish, start

RECIPE = ROOT / "examples/own_step.py"


@dataclass(frozen=True, kw_only=True)
class NoisyLamb(OptimizerConfig):
    def build(self, learning_rate):
        return optax.chain(optax.add_noise(0.1, 0.5, key=3), optax.lamb(learning_rate))


def test_an_own_optimiser_sees_each_weight_alone_and_is_stored_whole():
    rng, rates = np.random.default_rng(0), (0.1, 0.03, 0.2)
    weights = {f"{n}.kernel": np.float32(n * rng.normal(size=(3, 2))) for n in (1, 9)}
    config = Config(model=QANetConfig(), train=TrainConfig(clip_norm=1e9), optimizer=NoisyLamb())
    state = initial_state(SimpleNamespace(trained=list(weights)), weights, config)
    assert len(state.params.groups) == 1
    expected, kept = weights, NoisyLamb().build(0).init(weights)
    for rate in rates:
        gradients = jax.tree.map(jnp.cos, expected)
        updates, kept = NoisyLamb().build(rate).update(gradients, kept, expected)
        expected = optax.apply_updates(expected, updates)

        stacked = state.params.restack(gradients)
        updates, inner = optimizer_at(config, rate).update(stacked, state.opt_state, state.params)
        state = state._replace(params=optax.apply_updates(state.params, updates), opt_state=inner)
        state = from_arrays(*to_arrays(state), like=state)
    for name, array in state.params.unstack().items():
        np.testing.assert_allclose(array, expected[name], rtol=1e-5)


@pytest.mark.parametrize("returned", [jnp.ones(2), {"mean": jnp.ones(())}, {}])
def test_a_loss_of_another_shape_is_refused(returned):
    labels = Labels(*np.ones((2, 2), int), np.ones(2), np.zeros(2, bool))
    with pytest.raises(UserError, match="one number for each row"):
        summed_losses(Logits(*np.zeros((3, 2, 4))), labels, lambda *_: returned)


@pytest.mark.slow
def test_they_are_logged_resumed_and_sharded_exactly_and_not_needed_to_answer(
    tiny, cli, tmp_path, monkeypatch
):
    settings = [*(word for word in tiny if "=" in word), "loss.penalty=0.5"]
    run, seen = tmp_path / "run", {}
    record = lambda step, values: seen.setdefault(step, {}).update(values)  # noqa: E731
    qa_jax.train(RECIPE, run, overrides=settings, on_metrics=record, progress=False)
    last = seen[6]
    assert last["train/loss/certainty"] < 0 < last["train/loss/spans"]
    assert last["train/loss"] == pytest.approx(
        last["train/loss/spans"] + last["train/loss/certainty"]
    )
    assert last["dev/f1"] == Run(run).read_log()[-1]["f1"]

    again = shutil.copytree(run, tmp_path / "again")
    shutil.rmtree(again / "checkpoints/6")
    command = ["train", "--config", RECIPE, *settings, "--workdir"]
    assert "loss.penalty was 0.5" in cli(*command, again, "loss.penalty=1").refusal()
    with pytest.raises(UserError, match="optimizer was 'lamb' and is now None"):
        qa_jax.train(replace(load_recipe(RECIPE), optimizer=None), again)
    assert cli(*command, again).code == 0
    assert_same_state(again, run)

    finish(start(*command, tmp_path / "split", "train.batch_size=4", devices=2))
    ours, theirs = (Run(folder).read_log()[-2] for folder in (run, tmp_path / "split"))
    assert theirs["loss/certainty"] == pytest.approx(ours["loss/certainty"], rel=1e-3)

    monkeypatch.delitem(base_classes.DEFINED, ("loss", "modest"))
    assert cli("eval", "--checkpoint", run).json()["f1"] == last["dev/f1"]

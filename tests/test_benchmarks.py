import argparse
import importlib
import json
import os
import re
import sys
import time

import jax
import numpy as np
import pytest

from benchmarks.step import _count
from benchmarks.suite import Suite
from benchmarks.workload import WORDS, random_workload, word_table
from qa_jax import UserError
from qa_jax.config import load_recipe
from qa_jax.data.batching.batch import Shape
from qa_jax.models import Mode
from qa_jax.models.pure import PureReader
from qa_jax.storage.saved import count_parameters
from qa_jax.sweeps.jobs import Jobs
from tests.published import write_published
from tests.samples import finish, start, tiny_data


@pytest.mark.torch
@pytest.mark.parametrize(("recipe", "overrides"), [("qanet", ["model.blocks=2"]), ("bidaf", [])])
def test_the_pytorch_baseline_gives_our_logits_with_our_weights(recipe, overrides):
    import torch

    from benchmarks.torch_readers import Style, twin
    from benchmarks.torch_step import as_tensor

    config = load_recipe(recipe).with_overrides(
        ["model.width=16", "train.batch_size=4", *overrides]
    )
    batch, _, vectors = random_workload(config, Shape(24, 8))
    batch, noise = batch.with_vectors(vectors), np.random.default_rng(0)
    weights = jax.tree.map(
        lambda w: np.float32(np.array(w) + 0.1 * noise.normal(size=w.shape)),
        PureReader(config, WORDS).initial_weights(),
    )
    expected = jax.jit(PureReader(config, WORDS))(weights, batch, Mode())[:2]
    for style in (Style(True, True), Style(False, False)):
        with torch.no_grad():
            found = twin(config, WORDS, weights, style).eval()(jax.tree.map(as_tensor, batch))
        np.testing.assert_allclose(torch.stack(found).numpy(), expected, atol=1e-4)


def test_matrix_products_are_counted_inside_loops():
    def repeated(x):
        return jax.lax.scan(lambda y, _: (y @ np.ones((3, 3)), None), x, length=5)

    assert _count(jax.make_jaxpr(repeated)(np.ones((2, 3))).jaxpr) == 5 * 2 * 2 * 3 * 3


@pytest.mark.torch
def test_the_bert_baseline_is_of_our_size_and_ignores_padding(tmp_path):
    import torch

    from benchmarks.torch_step import TorchStep, forms

    overrides = [f"model.encoder={write_published(tmp_path)}", "train.batch_size=4"]
    config = load_recipe("bert").with_overrides(overrides)
    workload = random_workload(config, Shape(24, 8))
    step = TorchStep(config, workload, {}, forms(config.model, on_gpu=False)["eager"], "cpu")
    step(1)
    reader, shapes = step._reader.eval(), PureReader(config, word_table(config)).shapes
    assert sum(weight.numel() for weight in reader.parameters()) == count_parameters(shapes)
    before = reader(None)[0][:, 0]
    reader.ids[~reader.mask[:, 0, 0]] = 7
    assert not reader.mask.all()
    assert torch.equal(reader(None)[0][:, 0], before)


def test_the_suite_gives_its_headline_first_and_times_nothing_on_a_shared_card(
    tmp_path, monkeypatch
):
    running, order, shared = set(), [], set()

    def run(_, arguments, folder, log, *, capture):
        order.append(log.stem)
        running.add(log.stem)
        time.sleep(0.02)
        shared.update(running if len(running) > 1 else ())
        running.remove(log.stem)
        if log.stem.startswith("suite."):
            raise UserError("failed")
        return json.dumps({"speedup": 2})

    monkeypatch.setattr(Jobs, "run", run)
    options = {"out": tmp_path, "results": tmp_path, "prepared": tmp_path / "data"}
    suite = Suite(argparse.Namespace(**options, rehearse=False, time_limit=600))
    suite.headline()
    suite.the_rest()
    assert order[:3] == ["compare_qanet", "suite.qanet.0", "compare_bidaf"]
    assert shared
    assert all(re.match("kernel_tests|train_.*_(reference|experimental)_", name) for name in shared)


@pytest.mark.torch
def test_the_suites_headline_runs_from_prepared_data(cli, tmp_path):
    assert (
        cli("prepare", "--config=qanet", "--out", tmp_path / "data", *tiny_data(tmp_path)).code == 0
    )
    options = ["--prepared", tmp_path / "data", "--out", tmp_path, "--rehearse", "--headline"]
    finish(start(*options, program=["-m", "benchmarks.suite"]))
    results = {path.name: json.loads(path.read_text()) for path in (tmp_path / "results").iterdir()}
    assert results["suite.qanet.0.json"]["steps"] > 0
    for name in ("speed.qanet.json", "speed.bidaf.json"):
        ours, theirs = (results[name][side]["questions_per_second"] for side in ("jax", "torch"))
        assert results[name]["speedup"] == pytest.approx(ours / theirs)


def test_the_comparison_gives_both_frameworks_the_first_visible_card(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    monkeypatch.delitem(sys.modules, "benchmarks.compare", raising=False)
    importlib.import_module("benchmarks.compare")
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "2"


@pytest.mark.torch
@pytest.mark.parametrize("shape", [(24, 8), (8, 24)])
def test_the_baselines_muon_for_a_cpu_moves_weights_as_pytorchs_own_does(shape):
    import torch

    from benchmarks.torch_step import Float32Muon

    start, *gradients = torch.randn(4, *shape, generator=torch.Generator().manual_seed(0))
    moves = []
    for kind in (Float32Muon, torch.optim.Muon):
        weight = torch.nn.Parameter(start.clone())
        optimizer = kind([weight], 0.1, 0.1, adjust_lr_fn="match_rms_adamw")
        for weight.grad in gradients:
            optimizer.step()
        moves.append(weight.detach() - start)
    assert (moves[0] - moves[1]).norm() < 0.03 * moves[1].norm()  # Theirs is in bfloat16.

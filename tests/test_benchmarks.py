import functools
import importlib
import json
import os
import sys
import time

import jax
import numpy as np
import pytest

from benchmarks.ablation import FLAGS, without_kernels
from benchmarks.contenders import race
from benchmarks.step import _count
from benchmarks.torch_forms import Style, forms
from benchmarks.workload import WORDS, random_loader, random_workload, word_table
from qa_jax import UserError
from qa_jax.config import load_recipe
from qa_jax.data.batching.batch import Shape
from qa_jax.models import Mode
from qa_jax.models.pure import PureReader
from qa_jax.ops import dispatch
from qa_jax.ops.autotuning.tuner import recorded_cases
from qa_jax.ops.dispatch import Plan
from qa_jax.ops.hardware import Hardware
from qa_jax.storage.saved import count_parameters
from qa_jax.training.trainer import trace_reader
from tests.published import write_published
from tests.samples import finish, start


@pytest.mark.torch
@pytest.mark.parametrize(
    ("recipe", "overrides"),
    [
        ("qanet", ["model.blocks=2", "model.end_sees_start=true", "model.answerability=true"]),
        ("qanet_small", []),
        ("bidaf", ["model.end_sees_start=true", "model.answerability=true"]),
    ],
)
def test_the_pytorch_baseline_gives_our_logits_with_our_weights(recipe, overrides):
    import torch

    from benchmarks.torch_readers import twin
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

    from benchmarks.torch_step import TorchStep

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


def test_the_comparison_gives_both_frameworks_the_first_visible_card(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    monkeypatch.delitem(sys.modules, "benchmarks.compare", raising=False)
    importlib.import_module("benchmarks.compare")
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "2"


@pytest.mark.torch
def test_the_baselines_batched_muon_moves_each_weight_as_pytorchs_own_does():
    import torch

    from benchmarks.torch_step import BatchedMuon

    noise, shapes = torch.Generator().manual_seed(0), [(24, 8), (8, 24), (24, 8), (8, 24)]
    # By weight: its start, and then three gradients, on a scale of its own.
    drawn = [3**at * torch.randn(4, *shape, generator=noise) for at, shape in enumerate(shapes)]
    moves = []
    for kind in (BatchedMuon, torch.optim.Muon):
        weights = [torch.nn.Parameter(0.1 * one[0] / one[0].std()) for one in drawn]
        before = [weight.detach().clone() for weight in weights]
        optimizer = kind(weights, 0.1, 0.1, adjust_lr_fn="match_rms_adamw")
        for step in range(1, 4):
            for weight, one in zip(weights, drawn, strict=True):
                weight.grad = one[step].clone()
            optimizer.step()
        moves.append([after.detach() - one for after, one in zip(weights, before, strict=True)])
    for ours, theirs in zip(*moves, strict=True):
        assert (ours - theirs).norm() < 0.03 * theirs.norm()  # Theirs is in bfloat16.


@pytest.mark.slow
def test_a_contender_that_fails_is_named_and_the_rest_are_timed(capfd):
    # The standard library's functions stand in for steps, so that the children start at once.
    builds = {
        ("a", "raises"): functools.partial(int, "x"),
        ("a", "crashes"): functools.partial(os._exit, 3),
        ("a", "sound"): functools.partial(eval, "lambda n: __import__('time').sleep(n / 100)"),
        ("b", "fails later"): functools.partial(eval, "lambda n: 1 / (n == 1)"),
    }
    rates, failed = race(builds, rows=10, rounds=1, patience=120)
    assert list(rates) == [("a", "sound")]
    assert str(rates["a", "sound"]) in capfd.readouterr().err
    assert 0 < rates["a", "sound"]["questions_per_second"] <= 1000
    assert failed == {
        ("a", "raises"): "invalid literal for int() with base 10: 'x'",
        ("a", "crashes"): "it crashed with code 3",
        ("b", "fails later"): "division by zero",
    }
    hangs = {("a", "hangs"): functools.partial(time.sleep, 600)}
    assert race(hangs, 10, 1, 0.1) == (
        {},
        {("a", "hangs"): "it had not finished a step after 0.1 s"},
    )


@pytest.mark.torch
def test_the_speedup_is_over_the_fastest_form_with_the_same_optimiser(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")  # Importing sets it.
    from benchmarks.compare import adamw_outcome, outcome

    found = {("muon", "qa_jax"): 12, ("muon", "a"): 3, ("muon", "b"): 4, ("adamw", "a"): 6}
    rates = {name: {"questions_per_second": rate} for name, rate in found.items()}
    failed = {("muon", "c"): "no room", ("adamw", "qa_jax"): "not finite"}
    muon = outcome("muon", rates, failed, Plan())
    assert (muon["speedup"], muon["torch"]["form"]) == (3, "b")
    assert muon["failed_forms"] == {"c": "no room"}
    with pytest.raises(UserError, match=r"'qa_jax' failed \(not finite\)"):
        outcome("adamw", rates, failed, Plan())
    assert "not finite" in adamw_outcome(rates, failed, Plan())["adamw_failed"]


def test_leaving_a_kernel_out_takes_just_that_one_from_the_step(monkeypatch):
    monkeypatch.setattr("jax.nn.dot_product_attention", lambda query, *_, **__: query)
    config = load_recipe("qanet").with_overrides(["model.blocks=1", "train.batch_size=2"])
    reader, features = PureReader(config, WORDS), random_loader(config, Shape(32, 8)).features
    trace = functools.partial(trace_reader, reader, config, Hardware("H100", (9, 0)), features)
    timed = (case for case, kind in recorded_cases(trace).items() if kind == "timed")
    plan = Plan(passed=frozenset(case.at_any_length for case in timed))

    def kernels_in_the_step(plan):
        used = {}
        monkeypatch.setattr(dispatch, "announce", lambda op, name: used.update({op: name}))
        trace(plan)
        return {op for op, name in used.items() if name == "triton"}

    variants = without_kernels(plan, timed={"feed_forward (triton)"})
    every = {"attention", "convolution", "feed_forward", "projections"}
    assert {name: kernels_in_the_step(one) for name, one in variants.items()} == {
        "without our GPU kernels": set(),
        **{f"without {kernel} (triton)": every - {kernel} for kernel in every - {"feed_forward"}},
    }


def test_two_kernels_for_one_op_are_left_out_one_at_a_time():
    first, second = (dispatch.Case("attention", (8, 16), name) for name in ("triton", "second"))
    variants = without_kernels(Plan(passed=frozenset([first, second])), timed=())
    assert variants["without attention (triton)"].passed == {second}
    assert variants["without attention (second)"].passed == {first}


@pytest.mark.slow
def test_xla_knows_every_flag_that_is_timed():
    script = "import jax; jax.jit(jax.lax.exp)(1.0)"
    finish(start(script, program=["-c"], flags=" ".join(FLAGS)))


@pytest.mark.slow
def test_the_commands_are_timed_and_a_failing_one_is_named():
    program, data = ("-m", "benchmarks.commands"), "--data=examples/labels/dev.csv"
    output = finish(start(data, "--only=check", "--only=index", program=program))
    costs = json.loads(output[output.index("{\n") :])["costs"]
    assert {command: len(found) for command, found in costs.items()} == {"check": 4, "index": 4}
    assert all(cost["peak_megabytes"] > 10 for cost in costs["index"].values())
    failure = finish(start(data, "--only=ask", "--checkpoint=./absent", program=program), code=1)
    assert failure.startswith("error: qa_jax ask")

"""Kernel trials, with kernels planted in the child process."""

import logging
import sys
import types

import numpy as np
import pytest

from benchmarks.workload import WORDS, random_loader, random_workload
from qa_jax.config import load_recipe
from qa_jax.data.batching.batch import Shape
from qa_jax.models.pure import PureReader
from qa_jax.ops.hardware import CUDNN, Case, Hardware
from qa_jax.training import proving
from qa_jax.training.trial import verdict_of
from qa_jax.training.verdicts import Verdict, stored_verdicts

CASE = Case("attention", (16, 1, 16))
# The kernel and the plain implementation are both the reference, with something planted in each.
CHILD = """
import os, time
import jax, jax.numpy as jnp
from qa_jax.ops import attention
from qa_jax.ops.kernels import attention as kernels
from qa_jax.training import trial

reference = attention.reference_attention

def slowly(y):
    return jax.pure_callback(lambda y: time.sleep(0.01) or y, y, jax.lax.stop_gradient(y))

def slow(y, *_):
    return y + 0 * slowly(y)

def fail(message):
    raise RuntimeError(message)

def kernel(qkv, lengths, heads, interpret):
    y = reference(qkv, lengths, heads)
    return {kernel}

kernels.padded_attention = kernel
attention.reference_attention = lambda *inputs: {plain}(reference(*inputs))
trial.main()
"""


def verdict_on(rows, hardware):
    return proving.verdicts_on([[CASE]], rows, hardware)[0]


def answer_trials(monkeypatch, verdict):
    monkeypatch.setattr(proving, "_run_trials", lambda requests: [verdict] * len(requests))


@pytest.fixture
def plant(monkeypatch, own_cache):
    def planting(kernel, plain="slow"):
        monkeypatch.setattr(
            proving,
            "TRIAL_COMMAND",
            (sys.executable, "-c", CHILD.format(kernel=kernel, plain=plain)),
        )

    return planting


@pytest.mark.parametrize(
    ("kernel", "plain", "reason", "is_final"),
    [
        ("1.05 * y", "slow", "its output is", True),
        ("1.1 * y - jax.lax.stop_gradient(0.1 * y)", "slow", "a gradient is", True),
        (
            "y + jnp.where(lengths == 1, jnp.nan, 0)[:, None, None].astype(y.dtype)",
            "",
            "nan%",
            True,
        ),
        ("slow(y)", "", "it is right, and 0.", None),  # That depends on how busy this machine is.
        ("os.kill(os.getpid(), 9)", "slow", "crashed with code -9", False),
        (
            "fail('RESOURCE_EXHAUSTED: Shared memory size limit exceeded')",
            "",
            "Shared memory",
            True,
        ),
        ("fail('FAILED_PRECONDITION: DNN library initialization failed')", "", "DNN", False),
        ("__import__('no_such_backend')", "slow", "No module named 'no_such_backend'", True),
    ],
    ids=["wrong", "gradient", "filler", "slow", "killed", "too large", "no room", "no backend"],
)
@pytest.mark.slow
def test_a_bad_kernel_is_left_out_with_one_line_saying_why(
    plant, kernel, plain, reason, is_final, caplog
):
    plant(kernel, plain)
    caplog.set_level(logging.INFO, "qa_jax")
    assert not proving.with_proven_kernels(Hardware(), [CASE], rows=4).proven
    assert caplog.messages[-1].startswith("Not using our attention kernel: ")
    assert reason in caplog.messages[-1]
    assert is_final in (None, bool(list(stored_verdicts())))


@pytest.mark.slow
def test_a_kernel_that_is_wrong_on_one_row_of_many_is_left_out(plant):
    plant("y.at[-1].multiply(1.0625)")  # Over the whole batch, that is under 1%.
    assert verdict_on(128, Hardware()).reason.startswith("its output is 6.")


@pytest.mark.slow
def test_a_trial_with_too_little_memory_takes_fewer_rows(plant):
    plant("fail('RESOURCE_EXHAUSTED: Out of memory') if len(y) > 4 else y")
    assert verdict_on(8, Hardware()).reason.startswith("it is right")


def test_kernels_share_a_child_and_one_that_crashes_it_costs_no_other_its_verdict(
    monkeypatch, own_cache, tmp_path
):
    child = f"""
import json, os, sys
open({str(tmp_path / "children")!r}, "a").write("x")
print("[a library's line]")
for request in json.load(sys.stdin):
    if (kernel := request["cases"][0][0]) == "lstm":
        os._exit(3)
    print(json.dumps([True, kernel, True]), flush=True)
"""
    monkeypatch.setattr(proving, "TRIAL_COMMAND", (sys.executable, "-c", child))

    def reasons(*kernels):
        asked = [[Case(kernel, (16, 16))] for kernel in kernels]
        return [verdict.reason for verdict in proving.verdicts_on(asked, 4, Hardware())]

    assert reasons("a", "b") == ["a", "b"]
    assert (tmp_path / "children").read_text() == "x"
    assert reasons("c", "a", "lstm", "d") == ["c", "a", "its trial crashed with code 3", "d"]


def test_every_stage_and_the_benchmarks_ask_for_the_same_trials(monkeypatch):
    asked, card = [], Hardware("H100", (9, 0))
    monkeypatch.setattr(proving, "with_proven_kernels", lambda _, cases, rows: asked.append(cases))
    config = load_recipe("bidaf").with_overrides(["model.width=16", "train.batch_size=2"])
    for shape in (Shape(48, 8), Shape(160, 32)):
        features = random_loader(config, shape).features
        proving.prove_kernels(PureReader(config, WORDS), config, card, features, rows=2)
    assert asked[0] == asked[1]
    assert proving.longest_of_each(asked[0]) == [Case("lstm", (config.data.window, 16))]


@pytest.mark.parametrize(
    ("kernel", "round_trip", "passed", "is_final"),
    [
        ([1.0] * 7, 1e-5, True, True),
        ([3.0] * 7, 1e-5, False, True),
        ([2.1] * 7, 1e-5, False, False),  # Too close to call.
        ([3.0] * 7, 3e-3, False, False),  # Another job has its turns on the card.
        ([1.0, 3.0, 3.0, 1.0, 3.0, 1.0, 3.0], 1e-5, False, False),
    ],
)
def test_a_timing_is_final_only_on_a_quiet_card(kernel, round_trip, passed, is_final):
    verdict = verdict_of(np.array([kernel, [2.0] * 7]).T, round_trip)
    assert (verdict.passed, verdict.is_final) == (passed, is_final)


@pytest.mark.parametrize(
    ("visible", "expected"), [(None, "1"), ("5,3", "3"), ("GPU-a,GPU-b", "GPU-b")]
)
def test_a_trial_sees_only_its_parents_card(visible, expected):
    ours = {"CUDA_VISIBLE_DEVICES": visible} if visible else {}
    card = types.SimpleNamespace(platform="gpu", local_hardware_id=1)
    assert proving.trial_environment(ours, card)["CUDA_VISIBLE_DEVICES"] == expected


def test_verdicts_are_listed_and_can_be_forgotten(cli, own_cache, monkeypatch):
    answer_trials(monkeypatch, Verdict(False, "it is wrong", True))
    verdict_on(4, Hardware("H100"))
    assert (
        cli("kernels").out
        == "H100, attention kernel, 4 rows of 16 tokens: not used, as it is wrong\n"
    )
    assert "Forgot 1 " in cli("kernels", "--retry").out
    answer_trials(monkeypatch, Verdict(True, "it is right", True))
    assert verdict_on(4, Hardware("H100")).passed


def test_a_verdict_that_cannot_be_stored_is_still_used(own_cache, monkeypatch):
    answer_trials(monkeypatch, Verdict(True, "it is right", True))
    proving.verdicts_folder().touch()
    assert verdict_on(4, Hardware("H100")).passed


def test_a_hang_is_ended(monkeypatch, own_cache):
    monkeypatch.setattr(proving, "TRIAL_COMMAND", (sys.executable, "-c", "while True: pass"))
    monkeypatch.setattr(proving, "_SECONDS_TO_START", 0)
    monkeypatch.setattr(proving, "_SECONDS_PER_CASE", 0.2)
    assert verdict_on(4, Hardware()) == (
        False,
        "its trial had not ended after 0.2 s",
        False,
    )


@pytest.mark.slow
def test_a_right_and_quicker_kernel_is_used_and_tried_again_only_when_something_changes(
    plant, monkeypatch
):
    plant("y")
    proven = proving.with_proven_kernels(Hardware(), [CASE], rows=4).proven
    assert Case("attention", (8, 1, 16)) in proven
    assert Case("attention", (16, 2, 16)) not in proven
    answer_trials(monkeypatch, Verdict(True, "it is right", True))
    verdict_on(4, Hardware())  # The first was kept only if this machine was quiet.
    answer_trials(monkeypatch, Verdict(False, "tried again"))
    assert verdict_on(4, Hardware()).passed
    assert not verdict_on(4, Hardware("another card")).passed
    assert not verdict_on(8, Hardware()).passed
    for changed in ("_versions", "_source"):
        with monkeypatch.context() as patch:
            patch.setattr(proving, changed, lambda: ["newer"])
            assert verdict_on(4, Hardware()).reason == "tried again"


def test_a_kernel_that_failed_on_another_host_is_used_on_none(monkeypatch, caplog, own_cache):
    other = Case("lstm", (16, 16))
    caplog.set_level(logging.INFO, "qa_jax")
    answer_trials(monkeypatch, Verdict(True, "it is right"))
    theirs = iter([False, True])
    monkeypatch.setattr(proving, "from_every_host", lambda ours: np.array([ours, next(theirs)]))
    assert proving.with_proven_kernels(Hardware(), [CASE, other], rows=4).proven == {other}
    assert "attention kernel: it failed on another host" in caplog.text


def test_the_cases_tried_are_those_of_the_runs_own_shapes(monkeypatch):
    monkeypatch.setattr("jax.nn.dot_product_attention", lambda query, *_, **__: query)
    config = load_recipe("qanet").with_overrides(["model.blocks=1", "train.batch_size=2"])
    batch, _, vectors = random_workload(config, Shape(48, 8))
    card, batches = Hardware("H100", (9, 0)), [batch.with_vectors(vectors)]
    found = proving.cases_in(PureReader(config, WORDS), config.train, card, batches)
    sizes = {"attention": (8, 16), "convolution": (128, 7), "feed_forward": (128,)}
    sizes |= {"projections": (128, False), CUDNN: (8, 16)}
    expected = {Case(name, (length, *rest)) for name, rest in sizes.items() for length in (48, 8)}
    assert set(found) == expected | {Case("convolution", (48, 128, 5))}
    assert set(proving.longest_of_each(found)) == {case for case in found if case.sizes[0] == 48}

"""Kernel trials, with kernels planted in the child process."""

import logging
import sys
import types

import numpy as np
import pytest

from benchmarks.workload import WORDS, random_loader
from qa_jax.config import load_recipe
from qa_jax.data.batching.batch import Shape
from qa_jax.models.pure import PureReader
from qa_jax.ops.autotuning import tuner
from qa_jax.ops.autotuning.trial import Verdict, verdict_of
from qa_jax.ops.dispatch import Backend, Case, Plan
from qa_jax.ops.hardware import Hardware
from qa_jax.training.trainer import trace_reader

CASE, H100 = Case("attention", (16, 1, 16)), Hardware("H100", (9, 0))
# The kernel and the plain implementation are both the reference, with something planted in each.
CHILD = """
import os, time
import jax, jax.numpy as jnp
from qa_jax.ops import attention
from qa_jax.ops.autotuning import trial
from qa_jax.ops.triton import attention as kernels

reference = attention.reference_attention

def slowly(y):
    return jax.pure_callback(lambda y: time.sleep(0.01) or y, y, jax.lax.stop_gradient(y))

def slow(y, *_):
    return y + 0 * slowly(y)

def fail(message):
    raise RuntimeError(message)

def kernel(qkv, lengths, heads, backend):
    y = reference(qkv, lengths, heads, backend)
    return {kernel}

kernels.padded_attention = kernel
attention.ATTENTION = attention.ATTENTION._replace(reference=lambda *a: {plain}(reference(*a)))
trial.main()
"""


def verdict_on(rows, hardware):
    return tuner.verdicts_on([[CASE]], rows, hardware, "auto")[0]


def plan_for(cases, **options):
    """On this CPU, which is given a card's capability so that it is autotuned."""

    def trace(plan):
        plan.recording.cases.update(dict.fromkeys(cases, "timed"))

    return tuner.autotune(trace, Hardware("cpu", (9, 0), platform="gpu"), "auto", 4, **options)


def answer_trials(monkeypatch, verdict):
    monkeypatch.setattr(tuner, "_run_trials", lambda requests: [verdict] * len(requests))


@pytest.fixture
def plant(monkeypatch, own_cache):
    def planting(kernel, plain="slow"):
        monkeypatch.setattr(
            tuner,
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
    assert plan_for([CASE]) == Plan()
    assert caplog.messages[-1].startswith("Not using the triton kernel for attention: ")
    assert reason in caplog.messages[-1]
    assert is_final in (None, bool(list(tuner.stored_verdicts())))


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
    monkeypatch.setattr(tuner, "TRIAL_COMMAND", (sys.executable, "-c", child))

    def reasons(*kernels):
        asked = [[Case(kernel, (16, 16))] for kernel in kernels]
        return [verdict.reason for verdict in tuner.verdicts_on(asked, 4, Hardware(), "auto")]

    assert reasons("a", "b") == ["a", "b"]
    assert (tmp_path / "children").read_text() == "x"
    assert reasons("c", "a", "lstm", "d") == ["c", "a", "its trial crashed with code 3", "d"]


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
    assert tuner.trial_environment(ours, card)["CUDA_VISIBLE_DEVICES"] == expected


def test_verdicts_are_listed_and_can_be_forgotten(cli, own_cache, monkeypatch):
    answer_trials(monkeypatch, Verdict(False, "it is wrong", True))
    verdict_on(4, Hardware("H100"))
    assert (
        cli("kernels").out
        == "H100, triton kernel for attention, 4 rows of 16 tokens: not used, as it is wrong\n"
    )
    assert "Forgot 1 " in cli("kernels", "--retry").out
    answer_trials(monkeypatch, Verdict(True, "it is right", True))
    assert verdict_on(4, Hardware("H100")).passed


def test_a_verdict_that_cannot_be_stored_is_still_used(own_cache, monkeypatch):
    answer_trials(monkeypatch, Verdict(True, "it is right", True))
    tuner.verdicts_folder().touch()
    assert verdict_on(4, Hardware("H100")).passed


def test_a_hang_is_ended(monkeypatch, own_cache):
    monkeypatch.setattr(tuner, "TRIAL_COMMAND", (sys.executable, "-c", "while True: pass"))
    monkeypatch.setattr(tuner, "_SECONDS_TO_START", 0)
    monkeypatch.setattr(tuner, "_SECONDS_PER_CASE", 0.2)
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
    backend = Backend(Hardware(), plan=plan_for([CASE]))
    assert backend.allows(Case("attention", (8, 1, 16)), "timed")
    assert not backend.allows(Case("attention", (16, 2, 16)), "timed")
    answer_trials(monkeypatch, Verdict(True, "it is right", True))
    verdict_on(4, Hardware())  # The first was kept only if this machine was quiet.
    answer_trials(monkeypatch, Verdict(False, "tried again"))
    assert verdict_on(4, Hardware()).passed
    assert not verdict_on(4, Hardware("another card")).passed
    assert not verdict_on(8, Hardware()).passed
    for changed in ("_versions", "_source"):
        with monkeypatch.context() as patch:
            patch.setattr(tuner, changed, lambda: ["newer"])
            assert verdict_on(4, Hardware()).reason == "tried again"


def test_a_kernel_that_failed_on_another_host_is_used_on_none(monkeypatch, caplog, own_cache):
    other = Case("lstm", (16, 16))
    caplog.set_level(logging.INFO, "qa_jax")
    answer_trials(monkeypatch, Verdict(True, "it is right"))
    theirs = iter([False, True])
    plan = plan_for([CASE, other], on_every_host=lambda ours: next(theirs) and ours)
    assert plan.passed == {other.at_any_length}
    assert "attention: it failed on another host" in caplog.text


@pytest.mark.parametrize("data", [Shape(48, 8), Shape(160, 32)])
def test_the_cases_tried_are_the_readers_own_at_its_window_whatever_the_data(data):
    config = load_recipe("qanet").with_overrides(["model.blocks=1", "train.batch_size=2"])
    reader, features = PureReader(config, WORDS), random_loader(config, data).features
    found = tuner.recorded_cases(lambda plan: trace_reader(reader, config, H100, features, plan))
    assert tuner.by_kernel(found) == [
        [Case("attention", (400, 8, 16), "cuDNN")],
        [Case("attention", (400, 8, 16))],
        [Case("convolution", (400, 128, 7)), Case("convolution", (400, 128, 5))],
        [Case("feed_forward", (400, 128, 128))],
        [Case("projections", (400, 128, False))],
    ]

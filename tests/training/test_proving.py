"""Kernel trials, with kernels planted in the child process."""

import logging
import sys

import numpy as np
import pytest

from benchmarks.workload import WORDS, random_workload
from qa_jax.config import load_recipe
from qa_jax.data.batching.batch import Shape
from qa_jax.models.pure import PureReader
from qa_jax.ops.hardware import Case, Hardware
from qa_jax.training import proving
from qa_jax.training.trial import Verdict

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
    ("kernel", "plain", "reason"),
    [
        ("1.05 * y", "slow", "its output is"),
        ("1.1 * y - jax.lax.stop_gradient(0.1 * y)", "slow", "a gradient is"),
        ("y + jnp.where(lengths == 1, jnp.nan, 0)[:, None, None].astype(y.dtype)", "slow", "nan%"),
        ("slow(y)", "", "it is right, and 0."),
        ("os.abort()", "slow", "crashed with code -6"),
        ("fail('RESOURCE_EXHAUSTED: Shared memory size limit exceeded')", "slow", "Shared memory"),
        ("__import__('no_such_backend')", "slow", "No module named 'no_such_backend'"),
    ],
    ids=["wrong", "wrong gradient", "wrong on filler", "slow", "crash", "too large", "no backend"],
)
@pytest.mark.slow
def test_a_bad_kernel_is_left_out_with_one_line_saying_why(plant, kernel, plain, reason, caplog):
    plant(kernel, plain)
    caplog.set_level(logging.INFO, "qa_jax")
    assert not proving.with_proven_kernels(Hardware(), [CASE], rows=4).proven
    assert caplog.messages[-1].startswith("Not using our attention kernel: ")
    assert reason in caplog.messages[-1]


def test_a_hang_is_ended(monkeypatch, own_cache):
    monkeypatch.setattr(proving, "TRIAL_COMMAND", (sys.executable, "-c", "while True: pass"))
    monkeypatch.setattr(proving, "_SECONDS_TO_START", 0)
    monkeypatch.setattr(proving, "_SECONDS_PER_CASE", 0.2)
    assert proving.verdict_on([CASE], 4, Hardware()) == (
        False,
        "its trial had not ended after 0.2 s",
        True,
    )


@pytest.mark.slow
def test_a_right_and_quicker_kernel_is_used_and_tried_again_only_when_something_changes(
    plant, monkeypatch
):
    plant("y")
    assert proving.with_proven_kernels(Hardware(), [CASE], rows=4).proven == {CASE}
    monkeypatch.setattr(proving, "_run_trial", lambda *_: Verdict(False, "tried again"))
    assert proving.verdict_on([CASE], 4, Hardware()).passed
    assert not proving.verdict_on([CASE], 4, Hardware("another card")).passed
    assert not proving.verdict_on([CASE], 8, Hardware()).passed
    for changed in ("_versions", "_source"):
        with monkeypatch.context() as patch:
            patch.setattr(proving, changed, lambda: ["newer"])
            assert proving.verdict_on([CASE], 4, Hardware()).reason == "tried again"


def test_a_kernel_that_failed_on_another_host_is_used_on_none(monkeypatch, caplog):
    other = Case("lstm", (16, 16))
    caplog.set_level(logging.INFO, "qa_jax")
    monkeypatch.setattr(proving, "verdict_on", lambda *_: Verdict(True, "it is right"))
    monkeypatch.setattr(proving, "from_every_host", lambda ours: np.array([ours, [False, True]]))
    assert proving.with_proven_kernels(Hardware(), [CASE, other], rows=4).proven == {other}
    assert "attention kernel: it failed on another host" in caplog.text


def test_the_cases_tried_are_those_of_the_runs_own_shapes(monkeypatch):
    monkeypatch.setattr("jax.nn.dot_product_attention", lambda query, *_, **__: query)
    config = load_recipe("qanet").with_overrides(["model.blocks=1", "train.batch_size=2"])
    batch, _, vectors = random_workload(config, Shape(48, 8))
    card, batches = Hardware("H100", (9, 0)), [batch.with_vectors(vectors)]
    found = proving.cases_in(PureReader(config, WORDS), config.train, card, batches)
    sizes = {"attention": (8, 16), "convolution": (128, 7), "feed_forward": (128,)}
    sizes["projections"] = (128, False)
    expected = {Case(name, (length, *rest)) for name, rest in sizes.items() for length in (48, 8)}
    assert set(found) == expected | {Case("convolution", (48, 128, 5))}

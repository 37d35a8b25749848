"""Each kernel against its reference: interpreted on a CPU, and on the card under `-m gpu`."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from qa_jax.ops import sublayers
from qa_jax.ops.backend import Backend, announce
from qa_jax.ops.hardware import Case, Hardware, present_hardware
from qa_jax.ops.kernels.cases import KERNELS, problem_of, relative_errors

CASES = [
    Case("attention", (41, 2, 16)),
    Case("segment_attention", (150, 2, 16, 64, 32)),
    Case("segment_attention", (100, 2, 16, 32, 64)),
    Case("segment_attention", (41, 2, 16, 32, 0)),
    Case("lstm", (41, 32)),
    Case("feed_forward", (41, 32)),
    Case("convolution", (41, 32, 5)),
    Case("projections", (41, 32, False)),
    Case("projections", (41, 32, True)),
]
FULL_SIZE = [
    Case("attention", (160, 8, 16)),
    Case("segment_attention", (160, 8, 16, 64, 128)),
    Case("lstm", (160, 128)),
    Case("feed_forward", (160, 128)),
    Case("convolution", (160, 128, 7)),
    Case("projections", (160, 128, False)),
    Case("projections", (160, 128, True)),
]
KERNEL, REFERENCE = (Backend(Hardware(), kernels) for kernels in ("experimental", "reference"))
H100, L4, T4 = Hardware("H100", (9, 0)), Hardware("L4", (8, 9)), Hardware("T4", (7, 5))


def in_bfloat16(x, weights, lengths, d_y):
    return x.astype(jnp.bfloat16), weights, lengths, d_y.astype(jnp.bfloat16)


def test_every_kernel_has_cases_here():
    assert {case.kernel for case in CASES} == {case.kernel for case in FULL_SIZE} == set(KERNELS)


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.slow
def test_interpreted_kernel_under_pmap_equals_its_reference(case):
    problem = problem_of(case, rows=5)
    problem.lengths[3] = 0
    x, *others = problem.arguments
    kernel = jax.pmap(problem.function(KERNEL), in_axes=(0, None, None, None), out_axes=None)
    assert "pallas_call" in str(jax.make_jaxpr(problem.function(KERNEL))(x, *others))
    expected = jax.jit(problem.function(REFERENCE))(x, *others)
    assert np.max(relative_errors(kernel(x[None], *others), expected)) < 1e-5


@pytest.mark.parametrize(
    "case", [Case("feed_forward", (9, 16)), Case("convolution", (9, 16, 3))], ids=str
)
def test_fused_sublayer_drops_nothing_outside_training(case):
    _, x, weights, lengths, _ = problem_of(case, rows=4)

    def op(backend):
        if case.kernel == "convolution":
            return sublayers.convolution_sublayer(x, weights, lengths, None, 0.5, backend)
        return sublayers.feed_forward_sublayer(x, weights, None, 0.5, backend)

    assert np.max(relative_errors(*jax.jit(lambda: (op(KERNEL), op(REFERENCE)))())) < 1e-5


@pytest.mark.parametrize(
    ("case", "hardware", "kernels", "is_proven", "expected"),
    [
        (CASES[0], H100, "auto", False, "cuDNN"),
        (CASES[0], H100, "auto", True, "our kernel"),
        (CASES[0], H100, "experimental", False, "our kernel"),
        (CASES[0], H100, "reference", True, None),
        (CASES[0], T4, "experimental", False, None),
        (CASES[4], H100, "auto", False, None),
        (CASES[4], H100, "auto", True, "our kernel"),
        (CASES[4], L4, "experimental", False, "too little shared memory"),
        (CASES[5], H100, "auto", False, None),
        (CASES[6], L4, "auto", True, "our kernel"),
    ],
)
def test_the_hardware_that_is_passed_in_decides(
    case, hardware, kernels, is_proven, expected, monkeypatch, caplog
):
    announce.cache_clear()
    caplog.set_level("INFO", "qa_jax")
    called = []
    monkeypatch.setattr(jax.nn, "dot_product_attention", lambda q, *_, **__: called.append(q) or q)
    hardware = dataclasses.replace(hardware, proven=frozenset([case] * is_proven))
    problem = problem_of(case, rows=4)
    x, weights, lengths, _ = in_bfloat16(*problem.arguments)
    program = str(
        jax.make_jaxpr(lambda x: problem.op(x, weights, lengths, Backend(hardware, kernels)))(x)
    )
    assert ("pallas_call" in program) == (expected == "our kernel")
    assert bool(called) == (expected == "cuDNN")
    assert expected in caplog.text if expected else not caplog.text


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("case", "kernels"),
    [(FULL_SIZE[0], "auto"), *((c, "experimental") for c in CASES + FULL_SIZE)],
    ids=str,
)
def test_on_the_card_it_is_as_near_float32_as_plain_bfloat16(case, kernels):
    hardware, problem = present_hardware(), problem_of(case, rows=32)
    assert hardware.has_bfloat16
    plain, fast = (jax.jit(problem.function(Backend(hardware, k))) for k in ("reference", kernels))
    with jax.default_matmul_precision("highest"):
        exact = plain(*problem.arguments)
    found, usual = (
        relative_errors(f(*in_bfloat16(*problem.arguments)), exact) for f in (fast, plain)
    )
    assert (np.array(found) < np.maximum(0.01, 1.5 * np.array(usual))).all()


@pytest.mark.parametrize("case", CASES[5:], ids=str)
def test_a_plain_sublayer_is_the_same_for_a_gpu_as_for_a_cpu(case):
    problem = problem_of(case, rows=5)
    backends = Backend(T4, "reference"), REFERENCE
    found, expected = (jax.jit(problem.function(one))(*problem.arguments) for one in backends)
    assert np.max(relative_errors(found, expected)) < 1e-5

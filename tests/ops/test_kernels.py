"""Each kernel against its reference: interpreted on a CPU, and on the card under `-m gpu`."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from qa_jax.ops import sublayers
from qa_jax.ops.backend import Backend, announce
from qa_jax.ops.hardware import Case, Hardware, present_hardware
from qa_jax.ops.kernels.cases import KERNELS, problem_of, relative_errors
from qa_jax.runtime import usable_cores
from qa_jax.training.trial import Trial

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
# With no trial passed, "auto" is cuDNN's attention.
ON_THE_CARD = [(FULL_SIZE[0], "auto"), *((case, "experimental") for case in CASES + FULL_SIZE)]
KERNEL, REFERENCE = (Backend(Hardware(), kernels) for kernels in ("experimental", "reference"))
H100, L4, T4 = Hardware("H100", (9, 0)), Hardware("L4", (8, 9)), Hardware("T4", (7, 5))


def in_bfloat16(x, weights, lengths, d_y):
    return x.astype(jnp.bfloat16), weights, lengths, d_y.astype(jnp.bfloat16)


def fits_an_l4(case):
    is_wide = case.kernel in ("feed_forward", "projections") and case.sizes[1] == 128
    return not is_wide and case.kernel != "lstm"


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
    assert np.max(relative_errors(kernel(x[None], *others), expected, by_row=True)) < 1e-5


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


def assert_passes_its_trial(trial, case, backend):
    problem = problem_of(case, rows=4)
    program = str(jax.make_jaxpr(problem.function(backend))(*in_bfloat16(*problem.arguments)))
    assert ("dot_product_attention" if backend.kernels == "auto" else "pallas_call") in program
    trial.checked()


@pytest.mark.parametrize("case", CASES[:2] + CASES[4:8], ids=str)
@pytest.mark.slow
def test_interpreted_in_bfloat16_it_is_as_near_float32_as_the_plain_one(case):
    with ThreadPoolExecutor() as pool:
        assert_passes_its_trial(Trial(case, 5, KERNEL, "reference", pool), case, KERNEL)


@pytest.fixture(scope="module")
def trials_on_the_card():
    """They compile side by side, as that is nearly all of their time."""
    hardware = present_hardware()
    assert hardware.has_tensor_kernels, f"{hardware.name} cannot run our kernels"
    with ThreadPoolExecutor(usable_cores()) as pool:
        yield {
            (case, kernels): Trial(case, 32, Backend(hardware, kernels), "reference", pool)
            for case, kernels in ON_THE_CARD
        }


@pytest.mark.gpu
@pytest.mark.parametrize(("case", "kernels"), ON_THE_CARD, ids=str)
def test_on_the_card_it_is_as_near_float32_as_plain_bfloat16(case, kernels, trials_on_the_card):
    hardware = present_hardware()
    if hardware.shared_memory <= L4.shared_memory and not fits_an_l4(case):
        pytest.skip("this card has too little shared memory for the kernel")
    assert_passes_its_trial(trials_on_the_card[case, kernels], case, Backend(hardware, kernels))


@pytest.mark.parametrize("case", CASES[5:], ids=str)
def test_a_plain_sublayer_is_the_same_for_a_gpu_as_for_a_cpu(case):
    problem = problem_of(case, rows=5)
    backends = Backend(T4, "reference"), REFERENCE
    found, expected = (jax.jit(problem.function(one))(*problem.arguments) for one in backends)
    assert np.max(relative_errors(found, expected)) < 1e-5

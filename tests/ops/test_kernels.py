"""Every implementation that an op lists, against its reference, and which of them is chosen.

On a CPU the GPU kernels run in Pallas's interpreter. `-m gpu` runs them on the card.
"""

import functools
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from qa_jax.ops import attention, sublayers, triton
from qa_jax.ops.attention import cudnn_attention
from qa_jax.ops.autotuning.problems import OPS, problem_of, relative_errors
from qa_jax.ops.autotuning.trial import RejectedError, Trial, forms
from qa_jax.ops.dispatch import Backend, Case, Implementation, Op, Plan, announce
from qa_jax.ops.hardware import Hardware, present_hardware
from qa_jax.ops.masking import zero_padding
from qa_jax.runtime import usable_cores

CASES = [
    Case("attention", (42, 2, 16)),
    Case("segment_attention", (150, 2, 16, 64, 32)),
    Case("segment_attention", (100, 2, 16, 32, 64)),
    Case("segment_attention", (41, 2, 16, 32, 0)),
    Case("lstm", (41, 32)),
    Case("feed_forward", (41, 32, 32)),
    Case("convolution", (41, 32, 5)),
    Case("projections", (41, 32, False)),
    Case("projections", (41, 32, True)),
]
FULL_SIZES = [
    Case("attention", (160, 8, 16)),
    Case("segment_attention", (160, 8, 16, 64, 128)),
    Case("lstm", (160, 128)),
    Case("feed_forward", (160, 128, 128)),
    Case("convolution", (160, 128, 7)),
    Case("projections", (160, 128, False)),
    Case("projections", (160, 128, True)),
]
# What shows in a traced program if an implementation of each kind was really chosen.
MARKS = {"timed": "pallas_call", "none": "ffi_call", "checked": "dot_product_attention"}
KERNEL, REFERENCE = (Backend(Hardware(), kernels) for kernels in ("experimental", "reference"))
H100, L4, T4 = Hardware("H100", (9, 0)), Hardware("L4", (8, 9)), Hardware("T4", (7, 5))


def listed(cases, *kinds):
    """Each case with each implementation of these kinds that its op lists, and that one's mark."""
    return {
        case._replace(implementation=one.name): MARKS[one.autotuning]
        for case in cases
        for one in OPS[case.op][0].implementations
        if one.autotuning in kinds
    }


ON_A_CPU = listed([*CASES, Case("dense", (41, 67, 2)), Case("norm", (41, 32))], "timed", "none")
ON_THE_CARD = listed([*CASES, *FULL_SIZES], "timed", "checked")
FULL_SIZE_KERNELS = list(listed(FULL_SIZES, "timed"))


def in_bfloat16(x, weights, lengths, d_y):
    return x.astype(jnp.bfloat16), weights, lengths, d_y.astype(jnp.bfloat16)


def passing(*cases):
    return Plan(passed=frozenset(case.at_any_length for case in cases))


def fits_an_l4(case):
    is_wide = case.op in ("feed_forward", "projections") and case.sizes[1] == 128
    return not is_wide and case.op != "lstm"


def test_every_op_has_cases_here():
    assert {case.op for case in ON_A_CPU} == set(OPS)
    assert {case.op for case in FULL_SIZES} == {case.op for case in ON_THE_CARD}


def test_no_two_implementations_of_an_op_share_a_name_and_so_a_verdict():
    for op, _ in OPS.values():
        assert len({one.name for one in op.implementations}) == len(op.implementations), op.name


def test_a_trial_runs_its_own_kernel_wherever_that_is_listed(monkeypatch):
    right = attention.reference_attention
    planted = [
        Implementation("library", right, lambda *_: True, "checked"),
        Implementation("second", lambda *arguments: -right(*arguments), lambda *_: True, "timed"),
    ]
    monkeypatch.setattr(attention, "ATTENTION", Op("attention", planted, right))
    with ThreadPoolExecutor() as pool, pytest.raises(RejectedError, match="its output"):
        Trial(Case("attention", (8, 1, 16), "second"), 4, REFERENCE, pool).checked()


@pytest.mark.parametrize("length", [41, 42])
def test_cudnn_is_chosen_only_where_jax_can_trace_its_gradient(length, monkeypatch):
    library = "jax._src.cudnn.fused_attention_stablehlo"
    monkeypatch.setattr(f"{library}.check_cudnn_version", lambda: 91000)
    monkeypatch.setattr(f"{library}.is_cuda_compute_capability_equal", "9.0".__eq__)
    problem = problem_of(Case("attention", (length, 2, 16)), rows=4)
    program = jax.make_jaxpr(problem.function(Backend(H100)))(*in_bfloat16(*problem.arguments))
    assert (MARKS["checked"] in str(program)) == (length == 42)


@pytest.mark.parametrize("case", ON_A_CPU, ids=str)
@pytest.mark.slow
def test_each_implementation_under_pmap_equals_its_reference(case):
    problem = problem_of(case, rows=5)
    problem.lengths[3], op = 0, problem.op
    if case.implementation == "cpp":  # These skip the padding.
        problem = problem._replace(op=lambda x, w, n, b: zero_padding(op(x, w, n, b), n))
    function = problem.function(Backend(present_hardware(), only=case.implementation))
    x, *others = problem.arguments
    assert ON_A_CPU[case] in str(jax.make_jaxpr(function)(x, *others))
    found = jax.pmap(function, in_axes=(0, None, None, None), out_axes=None)(x[None], *others)
    expected = jax.jit(problem.function(REFERENCE))(x, *others)
    assert np.max(relative_errors(found, expected, by_row=True)) < 1e-5


@pytest.mark.parametrize(
    "case", [Case("feed_forward", (9, 16, 16)), Case("convolution", (9, 16, 3))], ids=str
)
def test_fused_sublayer_drops_nothing_outside_training(case):
    _, x, weights, lengths, _ = problem_of(case, rows=4)

    def op(backend):
        if case.op == "convolution":
            return sublayers.convolution_sublayer(x, weights, lengths, None, 0.5, backend)
        return sublayers.feed_forward_sublayer(x, weights, lengths, None, 0.5, backend)

    assert np.max(relative_errors(*jax.jit(lambda: (op(KERNEL), op(REFERENCE)))())) < 1e-5


@pytest.mark.parametrize(
    ("case", "hardware", "kernels", "has_passed", "expected"),
    [
        (CASES[0], H100, "auto", False, "cuDNN"),
        (CASES[0], H100, "auto", True, "triton"),
        (CASES[0], H100, "experimental", False, "triton"),
        (CASES[0], H100, "reference", True, None),
        (CASES[0], T4, "experimental", False, None),
        (CASES[4], H100, "auto", False, None),
        (CASES[4], H100, "auto", True, "triton"),
        (CASES[4], L4, "experimental", False, "too little shared memory"),
        (CASES[5], H100, "auto", False, None),
        (CASES[6], L4, "auto", True, "triton"),
    ],
)
def test_the_hardware_that_is_passed_in_decides(
    case, hardware, kernels, has_passed, expected, monkeypatch, caplog
):
    announce.cache_clear()
    caplog.set_level("INFO", "qa_jax")
    called = []
    monkeypatch.setattr(jax.nn, "dot_product_attention", lambda q, *_, **__: called.append(q) or q)
    backend = Backend(hardware, kernels, passing(*[case] * has_passed))
    problem = problem_of(case, rows=4)
    x, weights, lengths, _ = in_bfloat16(*problem.arguments)
    program = str(jax.make_jaxpr(lambda x: problem.op(x, weights, lengths, backend))(x))
    assert ("pallas_call" in program) == (expected == "triton")
    assert bool(called) == (expected == "cuDNN")
    assert expected in caplog.text if expected else not caplog.text


def test_without_the_triton_backend_cudnn_stands_in_with_one_line(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "jax.experimental.pallas.triton", None)
    monkeypatch.setattr(triton, "_has_backend", functools.cache(triton._has_backend.__wrapped__))
    backend = Backend(H100, "experimental")
    chosen = [OPS[case.op][0].choose(backend, jnp.bfloat16, *case.sizes) for case in FULL_SIZES]
    assert chosen == [cudnn_attention, *(OPS[case.op][0].reference for case in FULL_SIZES[1:])]
    assert caplog.text.count("no Triton backend") == 1


def assert_passes_its_trial(trial, case, plain):
    problem, (candidate, _) = problem_of(case, rows=4), forms(case, plain)[0]
    program = jax.make_jaxpr(problem.function(candidate))(*in_bfloat16(*problem.arguments))
    assert ON_THE_CARD[case] in str(program)
    trial.checked()


@pytest.mark.parametrize("case", listed(CASES[:2] + CASES[4:8], "timed"), ids=str)
@pytest.mark.slow
def test_interpreted_in_bfloat16_it_is_as_near_float32_as_the_plain_one(case):
    with ThreadPoolExecutor() as pool:
        assert_passes_its_trial(Trial(case, 5, REFERENCE, pool), case, REFERENCE)


@pytest.fixture(scope="module")
def trials_on_the_card():
    """They compile side by side, as that is nearly all of their time."""
    plain = Backend(present_hardware(), "reference")
    assert plain.hardware.has_tensor_kernels, f"{plain.hardware.name} cannot run our kernels"
    with ThreadPoolExecutor(usable_cores()) as pool:
        yield {case: Trial(case, 32, plain, pool) for case in ON_THE_CARD}


@pytest.mark.gpu
@pytest.mark.parametrize("case", ON_THE_CARD, ids=str)
def test_on_the_card_it_is_as_near_float32_as_plain_bfloat16(case, trials_on_the_card):
    plain = Backend(present_hardware(), "reference")
    if plain.hardware.shared_memory <= L4.shared_memory and not fits_an_l4(case):
        pytest.skip("this card has too little shared memory for the kernel")
    assert_passes_its_trial(trials_on_the_card[case], case, plain)


@pytest.mark.parametrize("case", CASES[5:], ids=str)
def test_a_plain_sublayer_is_the_same_for_a_gpu_as_for_a_cpu(case):
    problem = problem_of(case, rows=5)
    backends = Backend(T4, "reference"), REFERENCE
    found, expected = (jax.jit(problem.function(one))(*problem.arguments) for one in backends)
    assert np.max(relative_errors(found, expected)) < 1e-5

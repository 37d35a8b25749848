"""Each CPU kernel against its reference, at each width of vector that this processor has."""

import functools
from pathlib import Path

import jax
import numpy as np
import pytest

from qa_jax.config import TrainConfig
from qa_jax.ops import sublayers
from qa_jax.ops.autotuning.problems import OPS, problem_of, relative_errors
from qa_jax.ops.cpu import building
from qa_jax.ops.cpu.library import has_quick_bfloat16_products, widest_lanes
from qa_jax.ops.dispatch import Backend, Case
from qa_jax.ops.hardware import Hardware
from qa_jax.ops.linear import dense
from qa_jax.ops.masking import zero_padding
from qa_jax.training.step import training_mode

CASES = [
    Case("attention", (41, 2, 16)),
    Case("attention", (70, 3, 12)),
    Case("attention", (33, 1, 64)),
    Case("segment_attention", (150, 2, 16, 64, 32)),
    Case("segment_attention", (61, 2, 20, 13, 30)),
    Case("segment_attention", (41, 1, 32, 64, 128)),
    Case("lstm", (41, 32)),
    Case("lstm", (9, 20)),
    Case("feed_forward", (41, 112, 48)),
    Case("dense", (23, 32, 128)),
    Case("norm", (23, 48)),
    Case("convolution", (41, 48, 7)),
    Case("convolution", (19, 16, 4)),
    Case("projections", (41, 32, False)),
    Case("projections", (41, 32, True)),
]
REFERENCE = Backend(Hardware(), "reference")


def require_agreement(problem):
    """Of outputs and gradients. Nothing reads a padded position, so none has a gradient."""
    problem.lengths[3] = 0
    op = problem.op
    problem = problem._replace(
        op=lambda x, w, lengths, b: zero_padding(op(x, w, lengths, b), lengths)
    )
    expected = jax.jit(problem.function(REFERENCE))(*problem.arguments)
    for lanes, cores in ((4, 1), (8, 64), (16, 2)):
        hardware = Hardware(cores=cores, lanes=min(lanes, widest_lanes()))
        program = jax.jit(problem.function(Backend(hardware, "auto"))).lower(*problem.arguments)
        assert "qa_jax_" in program.as_text()
        assert np.max(relative_errors(program.compile()(*problem.arguments), expected)) < 1e-5


def test_every_op_has_cases_here():
    assert {case.op for case in CASES} == set(OPS)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_kernel_equals_its_reference(case):
    require_agreement(problem_of(case, rows=7))


def random_case(kernel, rng):
    def between(least, most):
        return int(rng.integers(least, most + 1))

    width, heads = 16 * between(1, 5), (between(1, 3), 2 * between(1, 20))
    sizes = {
        "attention": heads,
        "segment_attention": (*heads, between(2, 40), between(1, 40)),
        "lstm": (between(1, 40),),
        "dense": (between(1, 80), between(1, 80)),
        "norm": (width,),
        "feed_forward": (width, 16 * between(1, 5)),
        "convolution": (width, between(1, 9)),
        "projections": (width, bool(between(0, 1))),
    }
    return Case(kernel, (between(2, 80), *sizes[kernel]))


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
@pytest.mark.parametrize("kernel", OPS)
def test_kernel_equals_its_reference_at_random_sizes(kernel, seed):
    rng = np.random.default_rng([seed, *kernel.encode()])
    problem = problem_of(random_case(kernel, rng), rows=int(rng.integers(4, 14)))
    problem.lengths[1:] = rng.integers(1, problem.lengths[0] + 1, len(problem.lengths) - 1)
    require_agreement(problem)


@pytest.mark.parametrize("machine", ["arm64", "x86_64"])
def test_a_macs_wheel_is_tagged_for_what_was_compiled(machine, tmp_path, monkeypatch):
    commands = []

    def compile_nothing(command, check):
        commands.append(" ".join(command))
        Path(command[-1]).touch()

    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.setattr("sysconfig.get_platform", lambda: "macosx-10.9-universal2")
    monkeypatch.setattr("subprocess.run", compile_nothing)
    monkeypatch.setattr(building, "FOLDER", tmp_path)
    assert len(building.build("headers")) == len(commands) > 0
    assert all(f"-arch {machine} -mmacosx-version-min=11.0" in command for command in commands)
    assert building.wheel_platform() == f"macosx_11_0_{machine}"


def rounding_backends():
    widest = widest_lanes() if has_quick_bfloat16_products() else min(8, widest_lanes())
    return [Backend(Hardware(cores=2, lanes=n), rounds_products=True) for n in {4, widest}]


@pytest.mark.parametrize("lengths", [[23, 1, 0, 8, 22], [0]])
@pytest.mark.parametrize(
    ("inputs", "outputs"), [(16, 48), (80, 128), (67, 2), (64, 16448), (1088, 1024)]
)
def test_a_rounded_product_is_the_exact_product_of_factors_in_bfloat16(inputs, outputs, lengths):
    rng, lengths = np.random.default_rng(0), np.int32(lengths)
    shapes = (len(lengths), 23, inputs), (inputs, outputs), outputs, (len(lengths), 23, outputs)
    x, kernel, bias, d_y = (rng.standard_normal(shape, np.float32) for shape in shapes)
    # With an odd last bit, no number lies halfway between two of bfloat16's.
    x, kernel, d_y = ((array.view("i") | 1).view("f") for array in (x, kernel, d_y))
    real = np.asarray(zero_padding(d_y, lengths))
    a, w, d = (array.astype(jax.numpy.bfloat16).astype(float) for array in (x, kernel, real))
    d_kernel = a.reshape(-1, inputs).T @ d.reshape(-1, outputs)
    expected = zero_padding(a @ w + bias, lengths), d @ w.T, d_kernel, real.sum((0, 1))

    for backend in rounding_backends():
        product = functools.partial(dense, backend=backend, lengths=lengths)
        y, pull_back = jax.vjp(product, x, kernel, bias)
        for found, wanted in zip((y, *pull_back(d_y)), expected, strict=True):
            assert np.linalg.norm(found - wanted) <= 1e-5 * np.linalg.norm(wanted)


@pytest.mark.parametrize(
    ("inputs", "outputs", "rounds"), [(67, 48, False), (80, 32, True), (1088, 1024, True)]
)
def test_gelu_inside_a_product_equals_gelu_before_it(inputs, outputs, rounds):
    problem = problem_of(Case("dense", (23, inputs, outputs)), rows=5)
    problem.x[0, 0, :4] = -300, -9, 9, 300

    def inside(x, weights, lengths, backend):
        return dense(x, *weights, backend, lengths, after_gelu=True)

    def before(x, weights, lengths, backend):
        return dense(jax.nn.gelu(x, approximate=False), *weights, backend, lengths)

    for backend in rounding_backends() if rounds else [Backend(Hardware(lanes=widest_lanes()))]:
        found, expected = (
            problem._replace(op=op).function(backend)(*problem.arguments) for op in (inside, before)
        )
        # A few numbers lie so near a tie that the two GELUs round them apart.
        assert np.max(relative_errors(found, expected)) < (1e-4 if rounds else 1e-6)


@pytest.mark.parametrize(
    "case",
    [Case("attention", sizes) for sizes in [(50, 2, 32), (97, 1, 64), (33, 2, 48)]]
    + [Case("lstm", sizes) for sizes in [(41, 64), (33, 80), (50, 9)]],
    ids=str,
)
def test_a_rounding_kernel_is_as_near_its_reference_as_bfloat16_allows(case):
    problem = problem_of(case, rows=9)
    problem.lengths[1:] = 0, 1, 2, 15, 16, 17, 31, 32
    expected = jax.jit(problem.function(REFERENCE))(*problem.arguments)
    for backend in rounding_backends():
        found = jax.jit(problem.function(backend))(*problem.arguments)
        assert 1e-4 < np.max(relative_errors(found, expected)) < 2**-6


def test_only_mixed_precision_rounds_products_and_only_where_that_is_quicker():
    cpu, card = Hardware(lanes=16, has_bfloat16_products=True), Hardware("H100", (9, 0))
    for hardware in (cpu, card, Hardware(lanes=16)):
        for precision in ("auto", "mixed"):
            rounds = training_mode(TrainConfig(precision=precision), hardware).rounds_products
            assert rounds == (hardware is cpu and precision == "mixed")
    assert (cpu.compute_dtype("mixed"), card.compute_dtype("mixed")) == ("float32", "bfloat16")


@pytest.mark.parametrize("case", [Case("attention", (41, 2, 16)), Case("lstm", (9, 16))], ids=str)
def test_padding_is_zero_and_huge_inputs_stay_finite(case):
    op, x, weights, lengths, _ = problem_of(case, rows=4)
    backends = Backend(Hardware(lanes=widest_lanes()), "auto"), REFERENCE
    found, expected = jax.jit(lambda: [op(300 * x, weights, lengths, b) for b in backends])()
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=1e-4)


def test_a_sublayer_drops_nothing_outside_training():
    _, x, weights, *_ = problem_of(Case("feed_forward", (9, 16, 16)), rows=4)
    found, expected = (
        sublayers.feed_forward_sublayer(x, weights, np.full(4, 9), None, 0.5, backend)
        for backend in (Backend(Hardware(lanes=widest_lanes()), "auto"), REFERENCE)
    )
    assert np.max(relative_errors(found, expected)) < 1e-5

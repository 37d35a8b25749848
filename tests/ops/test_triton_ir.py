"""The Triton IR of each kernel, read for faults that Pallas's interpreter cannot show."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.pallas.triton import lowering
from jax.experimental import pallas as pl
from jax.sharding import AbstractDevice, AbstractMesh, use_abstract_mesh

from qa_jax.ops.autotuning.problems import problem_of
from qa_jax.ops.dispatch import Backend
from qa_jax.ops.triton.launch import launch
from tests.ops.test_kernels import FULL_SIZE_KERNELS, H100, in_bfloat16

# A weakly typed number takes the type of whatever it meets, which in a choice is the condition.
# Our kernels choose only between numbers, so a bit among their choices has lost one.
ONE_BIT_CHOICE = re.compile(r"arith\.select.*(?:i1>?$|i1\b.*i1\b)", re.MULTILINE)


@pytest.fixture
def triton_ir(monkeypatch):
    """Gives the text of each kernel in a function. It needs no GPU and no CUDA plugin."""
    texts, lower = [], lowering.lower_jaxpr_to_triton_module

    def recording(*arguments, **options):
        result = lower(*arguments, **options)
        texts.append(str(result.module))
        return result

    def read(function, *arguments):
        card = AbstractDevice("NVIDIA H100 80GB HBM3", None, "cuda")  # Later JAX asks which it is.
        with use_abstract_mesh(AbstractMesh((), (), abstract_device=card)):
            jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",))
        return texts

    monkeypatch.setattr(lowering, "lower_jaxpr_to_triton_module", recording)
    return read


@pytest.mark.parametrize("case", FULL_SIZE_KERNELS, ids=str)
def test_no_kernel_chooses_between_numbers_in_one_bit(case, triton_ir):
    problem = problem_of(case, rows=4)
    function = problem.function(Backend(H100, only=case.implementation))
    kernels = triton_ir(function, *in_bfloat16(*problem.arguments))
    assert len(kernels) >= 2  # The op and its gradient.
    assert not [found for text in kernels for found in ONE_BIT_CHOICE.findall(text)]


@pytest.mark.parametrize("shape", [(), (16,)])
@pytest.mark.parametrize("number", [12345, 12345.0, np.int32(12345)], ids=repr)
def test_the_check_finds_just_those_choices_that_lose_their_number(shape, number, triton_ir):
    def kernel(y_ref):
        is_second = jnp.broadcast_to(pl.program_id(0) == 1, shape)
        y_ref[...] = jnp.zeros(16) + jnp.where(is_second, number, 0)

    output = jax.ShapeDtypeStruct((16,), jnp.float32)
    (text,) = triton_ir(launch(kernel, output, interpret=False, warps=1, stages=1, grid=(2,)))
    assert bool(ONE_BIT_CHOICE.search(text)) == (not re.search(r"1\.?2345", text))

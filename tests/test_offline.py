"""Compiling for cards that are not there, through Triton and ptxas."""

import json

import jax
import jax.numpy as jnp
import pytest

from benchmarks.cards import CARDS
from benchmarks.counts import launches_in
from benchmarks.offline import count_step
from qa_jax.config import load_recipe
from qa_jax.data.batching.batch import Shape
from qa_jax.ops.autotuning.problems import problem_of
from qa_jax.ops.autotuning.trial import compiled
from qa_jax.ops.dispatch import Backend
from tests.ops.test_kernels import FULL_SIZE_KERNELS, fits_an_l4
from tests.published import write_published
from tests.samples import finish, start

SHRUNK = {"model.width": 32, "model.heads": 2, "model.blocks": 1, "model.layers": 1}
SHRUNK |= {"model.convolutions": 0, "model.embedding_convolutions": 1, "model.embedding_kernel": 3}
SHRUNK |= {"embedding.character_width": 8, "train.batch_size": 4, "train.optimizer": "adamw"}
HLO = """
ENTRY %main (a: f32[10,10]) -> bf16[10] {
  %a = f32[10,10]{1,0} parameter(0)
  %b = f32[100]{0} bitcast(%a)
  %c = (f32[10,10]{1,0}, s8[999]{0}) custom-call(%a, %a), custom_call_target="__cublas$gemm"
  ROOT %d = bf16[10]{0} fusion(%b), kind=kLoop, metadata={op_name="jit(f)/jvp(LSTM)/add"}
}
"""


def test_launches_and_bytes_are_counted_as_by_hand():
    found = [launch[:3] for launch in launches_in(HLO)]
    assert found == [("__cublas$gemm", "other", 800), ("fusion kLoop", "lstm", 420)]


@pytest.mark.cuda
@pytest.mark.parametrize("case", FULL_SIZE_KERNELS, ids=str)
@pytest.mark.parametrize("name", [n for n in CARDS if CARDS[n].hardware.has_tensor_kernels])
def test_each_kernel_compiles_for_each_card_that_may_choose_it(name, case):
    card, problem = CARDS[name], problem_of(case, rows=128)
    sharding, backend = card.sharding(), Backend(card.hardware, only=case.implementation)
    with jax.sharding.use_abstract_mesh(sharding.mesh.abstract_mesh):  # Pallas asks it the card.
        program = compiled(problem, backend, jnp.bfloat16, sharding)
    kinds = [launch.kind for launch in launches_in(program.as_text())]
    has_room = name != "l4" or fits_an_l4(case)
    assert (kinds.count("__gpu$xla.gpu.triton") >= 2) == has_room


@pytest.mark.cuda
@pytest.mark.parametrize("card", ["h100", "t4"])
@pytest.mark.parametrize(
    "recipe", ["qanet", "bidaf", "transformer_xl", "qanet_xl", "bert", "reports/bert_bidaf"]
)
def test_a_shrunk_step_of_each_reader_compiles(recipe, card, tmp_path):
    config = load_recipe(recipe)
    changes = {key: value for key, value in SHRUNK.items() if key in config.settings()}
    if config.model.pretrained:
        changes["model.encoder"] = write_published(tmp_path)
    else:
        changes["train.kernels"] = "experimental"
    counts = count_step(config.with_settings(changes), Shape(32, 8), CARDS[card])
    kinds = " ".join(counts["by_kind"])
    assert counts["lacks_cudnn"] == (card == "h100" and not jax.__version__.startswith("0.10."))
    is_left_out = config.model.pretrained and counts["lacks_cudnn"]
    assert ("triton" in kinds or "fmha" in kinds) == (card == "h100" and not is_left_out)


@pytest.mark.cuda
def test_the_command_compiles_for_two_gpus():
    options = ["--config=bidaf_small", "--gpus=2", "--context=16", "--json", "model.width=16"]
    output = finish(start(*options, "train.batch_size=4", program=["-m", "benchmarks.offline"]))
    counts = json.loads(output[output.index("{\n") :])
    assert any("all-reduce" in kind for kind in counts["by_kind"])
    keys = ["launches", "gigabytes_moved", "peak_gigabytes", "compile_cpu_seconds"]
    assert all(counts[key] > 0 for key in keys)

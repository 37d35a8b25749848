"""The forms in which the PyTorch baseline is timed. Listing them does not import PyTorch."""

from typing import NamedTuple

from benchmarks.timing import Stepper
from benchmarks.workload import Workload
from qa_jax.config import Config, ModelConfig
from qa_jax.models import BiDAFConfig, QANetConfig
from qa_jax.models.pure import Weights
from qa_jax.runtime import keep_working_memory


class Style(NamedTuple):
    """A choice of two ways to write a layer. Either may be the quicker, so both are timed."""

    shifted_sums: bool  # Depthwise convolution by slices, not by conv1d.
    packed: bool  # LSTMs on packed sequences, which a CUDA graph cannot capture.


class Form(NamedTuple):
    style: Style
    compiled: bool = False
    graphed: bool = False
    narrow: bool = False  # Whether it computes in bfloat16, by autocast.


def forms(model: ModelConfig, *, on_gpu: bool) -> dict[str, Form]:
    native, shifted = (Style(shifted_sums, packed=False) for shifted_sums in (False, True))
    found = {"eager": Form(native), "compiled": Form(shifted, compiled=True)}
    if isinstance(model, BiDAFConfig):
        found["eager, packed"] = Form(native._replace(packed=True))
    elif isinstance(model, QANetConfig) and not on_gpu:
        found["compiled, native convolution"] = Form(native, compiled=True)
    if on_gpu:
        found["compiled, CUDA graph"] = Form(shifted, compiled=True, graphed=True)
    else:
        found["eager, bfloat16"] = Form(native, narrow=True)
        if model.pretrained:
            found["compiled, bfloat16"] = Form(native, compiled=True, narrow=True)
    return found


def torch_contender(
    config: Config, workload: Workload, weights: Weights, form: Form, device: str
) -> Stepper:
    from benchmarks.torch_step import TorchStep

    keep_working_memory(0)  # As our own training does.
    return TorchStep(config, workload, weights, form, device)

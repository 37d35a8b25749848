"""The PyTorch baseline in a process of its own, so that the two frameworks share no library."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks.workload import Workload
from qa_jax.config import Config
from qa_jax.training.allocator import keep_working_memory

_steps: dict[str, Any] = {}  # In the child, by the name of the variant.


class TorchProcess(ProcessPoolExecutor):
    def __init__(self) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))

    def describe(self, config: Config, *, on_gpu: bool) -> tuple[str, bool, list[str]]:
        """PyTorch's version, whether it has a GPU, and its variants of this reader."""
        return self.submit(_describe, config, on_gpu).result()

    def prepare(
        self, name: str, config: Config, workload: Workload, weights: Any, **hardware: bool
    ) -> None:
        self.submit(_prepare, name, config, workload, weights, **hardware).result()

    def take_steps(self, name: str, steps: int) -> None:
        self.submit(_take_steps, name, steps).result()


def _describe(config: Config, on_gpu: bool) -> tuple[str, bool, list[str]]:
    import torch

    from benchmarks.torch_step import forms

    keep_working_memory(0)  # As our own training does.
    return torch.__version__, torch.cuda.is_available(), list(forms(config.model, on_gpu=on_gpu))


def _prepare(
    name: str, config: Config, workload: Workload, weights: Any, *, on_gpu: bool, narrow: bool
) -> None:
    from benchmarks.torch_step import TorchStep, forms

    form = forms(config.model, on_gpu=on_gpu)[name]
    form = form._replace(narrow=form.narrow or narrow)
    _steps[name] = TorchStep(config, workload, weights, form, "cuda" if on_gpu else "cpu")


def _take_steps(name: str, steps: int) -> None:
    _steps[name](steps)

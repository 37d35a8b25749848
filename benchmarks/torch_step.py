"""The baseline's training step: loss, clipping, optimiser and moving average, as in ours."""

from collections import defaultdict

import jax
import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.torch_forms import Form
from benchmarks.torch_readers import COMPILED_PARTS, twin
from benchmarks.workload import WORDS, Workload, word_table
from qa_jax.config import Config, TrainConfig
from qa_jax.models.pure import Weights


def as_tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array.view(np.int32) if array.dtype == np.uint32 else array)


class TorchStep:
    def __init__(
        self, config: Config, workload: Workload, weights: Weights, form: Form, device: str
    ) -> None:
        torch.backends.cudnn.benchmark = True
        torch._dynamo.config.recompile_limit = 64  # Each kind and shape of block is compiled once.
        self._reader = _reader(config, workload, weights, form).to(device)
        self._workload = jax.tree.map(lambda array: as_tensor(array).to(device), workload)
        self._weights = list(self._reader.parameters())
        self._average = [weight.detach().clone() for weight in self._weights]
        self._optimizers = _optimizers(self._reader, config.train, form.graphed)
        self._config, self._device, self._graph = config.train, device, None
        self._graphed, self._narrow = form.graphed, form.narrow

    def __call__(self, steps: int) -> None:
        if self._graphed and self._graph is None:
            self._capture()
        for _ in range(steps):
            self._graph.replay() if self._graph else self._step()
        if not self._loss.isfinite():  # Also waits for the device.
            raise FloatingPointError("the loss is not finite")

    def _step(self) -> None:
        batch, labels, vectors = self._workload
        self._reader.zero_grad()
        with torch.autocast(
            self._device, torch.bfloat16, self._narrow, cache_enabled=not self._graphed
        ):
            start, end = self._reader(batch.with_vectors(vectors))
        loss = F.cross_entropy(start, labels.start.long()) + F.cross_entropy(end, labels.end.long())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._weights, self._config.clip_norm, foreach=True)
        for optimizer in self._optimizers:
            optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_(self._average, self._weights, 1 - self._config.average_decay)
        self._loss = loss.detach()

    def _capture(self) -> None:
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):  # Capture needs a few steps taken first, on another stream.
            for _ in range(3):
                self._step()
        torch.cuda.current_stream().wait_stream(side)
        self._reader.zero_grad()
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._step()


def _reader(config: Config, workload: Workload, weights: Weights, form: Form) -> torch.nn.Module:
    if layout := word_table(config).encoder:
        from benchmarks.torch_bert import TransformersBert

        bert = TransformersBert(layout, config.model.dropout, workload.batch)
        if form.compiled:
            bert.compile_layers()
        return bert
    reader = twin(config, WORDS, weights, form.style)
    for module in reader.modules():
        if form.compiled and isinstance(module, COMPILED_PARTS):
            module.compile(dynamic=False)
    return reader


class BatchedMuon(torch.optim.Muon):
    """PyTorch's Muon on stacks of matrices of one shape, as ours is, and not on each in turn.

    It works in bfloat16 on a GPU, as PyTorch's own does. A CPU may have to emulate that, slowly.
    """

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        (a, b, c), momentum, rate = group["ns_coefficients"], group["momentum"], group["lr"]
        alike = defaultdict(list)
        for weight in group["params"]:
            alike[weight.shape].append(weight)
        torch._foreach_mul_(group["params"], 1 - rate * group["weight_decay"])
        for (rows, columns), weights in alike.items():
            gradients = torch.stack([weight.grad for weight in weights])
            if not (state := self.state[weights[0]]):
                state["mean"] = torch.zeros_like(gradients)
            x = gradients.lerp_(state["mean"].lerp_(gradients, 1 - momentum), momentum)
            x = x.bfloat16() if x.is_cuda else x
            x = x / torch.linalg.matrix_norm(x, keepdim=True).clamp(min=group["eps"])
            x = x.mT if rows > columns else x
            for _ in range(group["ns_steps"]):
                gram = x @ x.mT
                x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
            # Laid out as the weights are, or adding it would take a launch for each.
            updates = gradients.copy_(x.mT if rows > columns else x).unbind()
            torch._foreach_add_(weights, updates, alpha=-0.2 * rate * max(rows, columns) ** 0.5)


def _optimizers(
    reader: torch.nn.Module, config: TrainConfig, graphed: bool
) -> list[torch.optim.Optimizer]:
    matrices, others = [], []
    for name, weight in reader.named_parameters():
        is_matrix = weight.ndim == 2 and not name.endswith(
            ("table", "taps", "weights", "marks", "embeddings.weight")
        )
        (matrices if is_matrix else others).append(weight)
    rate, decay = config.learning_rate, config.weight_decay
    groups, muon = [{"params": others, "weight_decay": 0.0}], []
    if config.optimizer == "muon":
        muon = [BatchedMuon(matrices, rate, decay, adjust_lr_fn="match_rms_adamw")]
    else:
        groups.append({"params": matrices, "weight_decay": decay})
    betas = config.beta1, config.beta2
    return [
        torch.optim.AdamW(groups, rate, betas, config.epsilon, fused=True, capturable=graphed),
        *muon,
    ]

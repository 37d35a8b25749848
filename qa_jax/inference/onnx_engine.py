"""A reader's exported graph, in ONNX Runtime on a CPU."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float

from qa_jax.config import EncoderLayout
from qa_jax.data.batching.batch import Batch, Shape, named_arrays
from qa_jax.data.batching.features import Features
from qa_jax.data.batching.pairs import join
from qa_jax.inference.decoder import WindowLogits
from qa_jax.inference.preemption import pause
from qa_jax.onnx.runtime import open_session
from qa_jax.runtime import usable_cores

_TYPES = {"tensor(int64)": np.int64, "tensor(float)": np.float32}
_LOGITS = ["start_logits", "end_logits"]


class OnnxEngine:
    """The engine for ONNX Runtime, which takes each window alone and unpadded.

    A batch is no quicker on a CPU, and in 8 bits its rows would change each other's rounding.
    """

    def __init__(self, graph: Path, encoder: EncoderLayout | None) -> None:
        # Its own count of cores ignores taskset and quotas.
        self._session = open_session(graph, usable_cores())
        self._inputs = {given.name: _TYPES[given.type] for given in self._session.get_inputs()}
        self._pairs = encoder if "input_ids" in self._inputs else None

    def logits(self, features: Features) -> Iterator[tuple[int, WindowLogits]]:
        for row in range(len(features)):
            if row and (other_work := pause.get()):
                other_work()
            yield row, self._logits(_alone(features, row))

    def attention(self, features: Features, row: int) -> Float[np.ndarray, "ctx qst"] | None:
        if self._pairs:
            return None
        return self._run(["attention"], named_arrays(_alone(features, row)))[0]

    def warm_up(self, features: Features) -> None:
        self._logits(_alone(features, 0))

    def _logits(self, batch: Batch) -> WindowLogits:
        if not self._pairs:
            return WindowLogits(*self._run(_LOGITS, named_arrays(batch)))
        size = sum(text.lengths[0] for text in batch) + self._pairs.separators
        ids, segments, _, context, _ = join(batch, self._pairs, size)
        arrays = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": segments}
        return WindowLogits(*(side[context[0]] for side in self._run(_LOGITS, arrays)))

    def _run(self, outputs: list[str], arrays: dict[str, np.ndarray]) -> list[np.ndarray]:
        inputs = {name: arrays[name].astype(dtype) for name, dtype in self._inputs.items()}
        return [output[0] for output in self._session.run(outputs, inputs)]


def _alone(features: Features, row: int) -> Batch:
    shape = Shape(features.context_lengths[row], max(1, features.question_lengths[row]))
    return features.batch(np.array([row]), shape).with_vectors(features.vectors)

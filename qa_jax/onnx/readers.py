"""A reader's graph: what goes into it, and its weights in 8 bits."""

import logging
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx

from qa_jax.config import EncoderLayout
from qa_jax.data.batching.batch import Batch, Shape, Text, named_arrays
from qa_jax.data.batching.features import Features
from qa_jax.models.bert import Bert
from qa_jax.models.contract import Mode
from qa_jax.models.pure import PureReader, Weights
from qa_jax.onnx.runtime import import_onnx_runtime
from qa_jax.onnx.translation import to_onnx
from qa_jax.ops.hardware import Hardware

_MODE = Mode(kernels="reference", hardware=Hardware("ONNX Runtime", platform="onnx"))
# A product with a smaller matrix gains less than quantising its other side costs.
_SMALLEST_QUANTISED = 2**14


def reader_graph(reader: PureReader, weights: Weights, sample: Features) -> onnx.ModelProto:
    """Build a reader's graph, for any batch and lengths. `sample` may be of any text."""
    if type(reader.outline) is Bert:
        return _pair_graph(reader, weights, reader.outline.encoder.layout)
    return _batch_graph(reader, weights, sample)


def rewrite_in_8_bits(model: onnx.ModelProto, path: Path) -> None:
    """Quantise the large matrices and tables. Each product quantises its other side as it runs."""
    large = {
        weight.name
        for weight in model.graph.initializer
        if len(weight.dims) == 2 and np.prod(weight.dims) >= _SMALLEST_QUANTISED
    }
    chosen = [
        node.name
        for node in model.graph.node
        if node.op_type in ("Gather", "MatMul") and node.input[node.op_type == "MatMul"] in large
    ]
    if not chosen:  # An empty list would mean all of them.
        return
    import_onnx_runtime()
    from onnxruntime.quantization import QuantType, quantize_dynamic

    # Signed bytes are quicker, but `open_session` cannot convert a weight that is used twice.
    uses = Counter(node.input[1] for node in model.graph.node if node.op_type == "MatMul")
    kind = QuantType.QUInt8 if any(uses[name] > 1 for name in large) else QuantType.QInt8
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)  # It advises optimising first, through the root logger.
    try:
        with tempfile.TemporaryDirectory() as scratch:
            wide = shutil.move(path, Path(scratch, "model.onnx"))
            quantize_dynamic(
                wide, path, per_channel=True, weight_type=kind, nodes_to_quantize=chosen
            )
    finally:
        logging.disable(disabled)


def _pair_graph(reader: PureReader, weights: Weights, layout: EncoderLayout) -> onnx.ModelProto:
    """Build a graph with the inputs and outputs of Optimum's exports, for padding on the right."""

    def spans(inputs: dict[str, Any]) -> dict[str, jax.Array]:
        ids, lengths = inputs["input_ids"], inputs["attention_mask"].sum(1)
        segments = inputs.get("token_type_ids", jnp.zeros_like(ids))
        start, end = reader.module(weights, _MODE).on_pairs(ids, segments, lengths, _MODE)
        return {"start_logits": start, "end_logits": end}

    ids = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch_size, sequence_length"), np.int32)
    names = ["input_ids", "attention_mask", *["token_type_ids"] * layout.context_segment]
    return to_onnx(spans, dict.fromkeys(names, ids))


def _batch_graph(reader: PureReader, weights: Weights, sample: Features) -> onnx.ModelProto:
    def logits(inputs: dict[str, Any]) -> dict[str, jax.Array]:
        texts = (
            Text(*(inputs.get(f"{text}_{field}") for field in Text._fields))
            for text in Batch._fields
        )
        start, end, attention = reader(weights, Batch(*texts), _MODE)
        return {"start_logits": start, "end_logits": end, "attention": attention}

    rows, *lengths = jax.export.symbolic_shape("batch, context, question")
    like = sample.batch(sample.filler_rows(1), Shape(1, 1)).with_vectors(sample.vectors)

    def outline(text: Text, length: Any) -> Text:
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((rows, length, *x.shape[2:])[: x.ndim], x.dtype), text
        )

    return to_onnx(logits, named_arrays(Batch(*map(outline, like, lengths))))

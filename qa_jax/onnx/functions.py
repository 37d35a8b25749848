"""Rules for our jitted functions that ONNX has as one op, which runs quicker than their parts."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from qa_jax.onnx.arrays import transposed
from qa_jax.onnx.graph import Equation, Graph, Value
from qa_jax.ops.activations import exact_gelu, softmax_along
from qa_jax.ops.lstm import reference_bilstm
from qa_jax.ops.norm import EPSILON, layer_norm

_GATE_ORDER = [0, 3, 1, 2]  # ONNX's is input, output, forget, update.


def _softmax(graph: Graph, eqn: Equation, x: Value) -> str:
    steps = eqn.params["jaxpr"].eqns
    if "call_jaxpr" in steps[0].params:  # Later JAX gives it a gradient rule of its own.
        steps = steps[0].params["call_jaxpr"].eqns
    total = next(one for one in steps if one.primitive.name == "reduce_sum")
    return graph.op("Softmax", x, axis=total.params["axes"][0])


def _norm(
    graph: Graph, _: Equation, x: Value, scale: Value, bias: Value, epsilon: Any = EPSILON
) -> str:
    return graph.op("LayerNormalization", x, scale, bias, epsilon=float(epsilon))


def _bilstm(graph: Graph, _: Equation, gates: Value, recurrent: Any, lengths: Value) -> str:
    """Translate the LSTM. Our gates are projected already, so the op's projection only reorders."""
    order = np.arange(recurrent.shape[2]).reshape(4, -1)[_GATE_ORDER].ravel()
    projection = np.eye(len(order), dtype=np.float32)[None, order]
    by_time = graph.ops("Split", 2, transposed(graph, gates, [1, 0, 2]), axis=2, num_outputs=2)
    lengths32 = graph.op("Cast", lengths, to=TensorProto.INT32)
    hidden = [
        graph.op(
            "LSTM",
            *(inputs, projection, weights.T[None, order], "", lengths32),
            direction=direction,
            hidden_size=len(weights),
        )
        for inputs, weights, direction in zip(
            by_time, recurrent, ("forward", "reverse"), strict=True
        )
    ]
    joined = graph.op("Squeeze", graph.op("Concat", *hidden, axis=3), [1])
    return graph.op("Transpose", joined, perm=[1, 0, 2])


_RULES: dict[Any, Callable[..., str]] = {
    exact_gelu: lambda graph, _, x: graph.op("Gelu", x),
    layer_norm: _norm,
    reference_bilstm: _bilstm,
    softmax_along: _softmax,
}
_BY_SOURCE = {
    (function.__name__, inspect.unwrap(function).__code__.co_filename): rule
    for function, rule in _RULES.items()
}


def rule_for_function(eqn: Equation) -> Callable[..., str] | None:
    """Find the rule for one of our functions, by its file too, as a user's may have its name."""
    traced = eqn.params["jaxpr"]
    source = getattr(traced, "jaxpr", traced).debug_info
    return _BY_SOURCE.get((eqn.params["name"], source.func_filename))

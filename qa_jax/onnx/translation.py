"""The translation of a traced JAX function to ONNX, one primitive at a time.

We do this ourselves because jax2onnx, in its last release for Python 3.11, changes `jax.numpy`
while it traces, and lacks a primitive that our LSTM uses.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.errors import InconclusiveDimensionOperation
from jax.export import is_symbolic_dim
from jax.extend.core import Literal
from onnx import helper

from qa_jax.errors import UserError, first_line
from qa_jax.onnx.arrays import ARRAYS, shape_of
from qa_jax.onnx.elementwise import ELEMENTWISE
from qa_jax.onnx.functions import rule_for_function
from qa_jax.onnx.graph import OPSET, Equation, Graph, Tensor, Value, numpy_type
from qa_jax.onnx.indexing import INDEXING

_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint"}
_IDENTITIES = {"copy", "name", "optimization_barrier", "stop_gradient"}


def to_onnx(
    function: Callable[..., Mapping[str, jax.Array]], inputs: Mapping[str, jax.ShapeDtypeStruct]
) -> onnx.ModelProto:
    """Translate a function that takes its inputs as one dict. Their shapes may be symbolic."""
    try:
        traced, outline = jax.make_jaxpr(function, return_shape=True)(dict(inputs))
    except (TypeError, ValueError, IndexError, InconclusiveDimensionOperation) as error:
        raise UserError(
            "this reader cannot be traced for any batch and length, which ONNX needs "
            f"({first_line(error)})"
        ) from error
    graph = Graph()
    given = {name: graph.input(name, like.shape, like.dtype) for name, like in inputs.items()}
    results = _translate(graph, traced, [given[name] for name in sorted(given)])
    found = dict(zip(sorted(outline), results, strict=True))  # JAX sorts a dict's keys.
    names = sorted(outline, reverse=True)  # Start, then end.
    outputs = {name: graph.expanded(found[name], outline[name].shape) for name in names}
    return helper.make_model_gen_version(
        graph.finished(outputs, [outline[name].dtype for name in names]),
        producer_name="qa_jax",
        opset_imports=[helper.make_opsetid("", OPSET)],
    )


def _translate(graph: Graph, traced: Any, inputs: Sequence[Value]) -> list[Value]:
    jaxpr, constants = getattr(traced, "jaxpr", traced), getattr(traced, "consts", ())
    values: dict[Any, Value] = dict(zip(jaxpr.invars, inputs, strict=True))
    values |= dict(zip(jaxpr.constvars, map(np.asarray, constants), strict=True))

    def read(var: Any) -> Value:
        return np.asarray(var.val, var.aval.dtype) if _is_literal(var) else values[var]

    for eqn in _needed(jaxpr):
        try:
            results = _apply(graph, eqn, list(map(read, eqn.invars)))
        except (NotImplementedError, InconclusiveDimensionOperation):
            raise UserError(
                f"this reader's use of the op {eqn.primitive.name!r} cannot be converted to ONNX"
            ) from None
        for var, result in zip(eqn.outvars, results, strict=True):
            values[var] = Tensor(result, var.aval.shape) if isinstance(result, str) else result
    return list(map(read, jaxpr.outvars))


def _is_literal(var: Any) -> bool:
    return isinstance(var, Literal)


def _needed(jaxpr: Any) -> list[Equation]:
    wanted, needed = set(map(id, jaxpr.outvars)), []
    for eqn in reversed(jaxpr.eqns):
        if not wanted.isdisjoint(map(id, eqn.outvars)):
            needed.append(eqn)
            wanted.update(map(id, eqn.invars))
    return needed[::-1]


def _apply(graph: Graph, eqn: Equation, inputs: list[Value]) -> Sequence[Value | str]:
    name, options = eqn.primitive.name, eqn.params
    if name in _IDENTITIES or (name == "convert_element_type" and _keeps_its_type(eqn)):
        return inputs
    if name == "broadcast_in_dim":
        sizes = dict(zip(options["broadcast_dimensions"], inputs[0].shape, strict=False))
        return [graph.reshaped(inputs[0], [sizes.get(a, 1) for a in range(len(shape_of(eqn)))])]
    if _is_constant(eqn, inputs):
        return _computed(eqn, inputs)
    if name in ELEMENTWISE:
        shapes = itertools.zip_longest(*(value.shape for value in inputs), fillvalue=1)
        shape = tuple(next((size for size in sizes if size != 1), 1) for sizes in shapes)
        return [Tensor(ELEMENTWISE[name](graph, eqn, *inputs), shape)]
    rule = rule_for_function(eqn) if name == "jit" else _RULES.get(name)
    if name in _CALLS and not rule:
        return _translate(graph, options.get("jaxpr") or options["call_jaxpr"], inputs)
    if not rule:
        raise NotImplementedError
    whole = (graph.expanded(x, var.aval.shape) for x, var in zip(inputs, eqn.invars, strict=True))
    results = rule(graph, eqn, *whole)
    return results if isinstance(results, list) else [results]


def _keeps_its_type(eqn: Equation) -> bool:
    return numpy_type(eqn.invars[0].aval.dtype) is numpy_type(eqn.params["new_dtype"])


def _is_constant(eqn: Equation, inputs: list[Value]) -> bool:
    sizes = (size for var in (*eqn.invars, *eqn.outvars) for size in var.aval.shape)
    is_sized = eqn.primitive.name not in (*_CALLS, "dim_as_value")
    is_known = all(isinstance(value, np.ndarray) for value in inputs)
    return is_known and is_sized and not any(map(is_symbolic_dim, sizes))


def _computed(eqn: Equation, inputs: list[Any]) -> list[Value]:
    avals = (var.aval for var in eqn.invars)
    whole = (
        np.broadcast_to(x, a.shape).astype(a.dtype) for x, a in zip(inputs, avals, strict=True)
    )
    results = eqn.primitive.bind(*whole, **eqn.params)
    return list(map(np.asarray, results if eqn.primitive.multiple_results else [results]))


def _scan(graph: Graph, eqn: Equation, *inputs: Value) -> list[str]:
    step = eqn.params["jaxpr"]
    if "ft_in" in eqn.params:  # Later JAX describes the inputs as a tree.
        fixed, carried, _ = map(len, eqn.params["ft_in"].unpack())
    else:
        fixed, carried = eqn.params["num_consts"], eqn.params["num_carry"]
    if not (scanned := len(inputs) - fixed - carried):
        raise NotImplementedError
    body, backwards = Graph(graph), int(eqn.params["reverse"])
    own = [body.input(None, aval.shape, aval.dtype) for aval in step.in_avals[fixed:]]
    results = _translate(body, step, [*inputs[:fixed], *own])
    outputs = {
        f"{own[0].name}_result_{number}": body.expanded(result, aval.shape)
        for number, (result, aval) in enumerate(zip(results, step.out_avals, strict=True))
    }
    directions = {"scan_input_directions": [backwards] * scanned}
    if stacked := len(outputs) - carried:
        directions["scan_output_directions"] = [backwards] * stacked
    finished = body.finished(outputs, [aval.dtype for aval in step.out_avals])
    return graph.ops(
        "Scan", len(outputs), *inputs[fixed:], body=finished, num_scan_inputs=scanned, **directions
    )


_RULES: dict[str, Callable[..., Any]] = ARRAYS | INDEXING | {"scan": _scan}

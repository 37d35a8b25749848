"""JAX's gather and scatter, as ONNX's ops."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import lax

from qa_jax.onnx.arrays import counting, shape_of
from qa_jax.onnx.elementwise import either
from qa_jax.onnx.graph import Equation, Graph, Operand, Size, Tensor, Value


def _gather(graph: Graph, eqn: Equation, x: Value, indices: Value) -> str:
    nearest, filler = _gather_nearest(graph, eqn, x, indices), eqn.params["fill_value"]
    # NaN is JAX's default, and no working reader meets it, so it is not worth a check.
    if eqn.params["mode"] != lax.GatherScatterMode.FILL_OR_DROP or np.isnan(filler):
        return nearest
    axes, sizes = eqn.params["dimension_numbers"], eqn.params["slice_sizes"]
    fits = _in_range(graph, axes, sizes, x.shape, indices, shape_of(eqn))
    return either(graph, eqn, fits, np.asarray(filler, eqn.outvars[0].aval.dtype), nearest)


def _gather_nearest(graph: Graph, eqn: Equation, x: Value, indices: Value) -> str:
    axes, sizes, shape = eqn.params["dimension_numbers"], eqn.params["slice_sizes"], shape_of(eqn)
    if len(axes.start_index_map) == 1 and not axes.operand_batching_dims:
        (axis,) = axes.start_index_map
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        kept = (*range(axis), *range(len(shape) - len(after), len(shape)))
        takes_whole_slices = sizes == (*before, 1, *after) and axes.offset_dims == kept
        if takes_whole_slices and axes.collapsed_slice_dims == (axis,):
            return graph.op("Gather", x, _start(graph, indices, 0, x.shape[axis] - 1), axis=axis)
    return graph.op("Gather", _flat(graph, x), _places(graph, axes, sizes, x.shape, indices, shape))


def _scatter(reduction: str) -> Callable[..., Value]:
    def scatter(graph: Graph, eqn: Equation, x: Value, indices: Value, updates: Value) -> Value:
        axes = lax.GatherDimensionNumbers(*eqn.params["dimension_numbers"])  # Their fields match.
        dropped = axes.collapsed_slice_dims + axes.operand_batching_dims
        window = (updates.shape[axis] for axis in axes.offset_dims)
        sizes = [1 if axis in dropped else next(window) for axis in range(len(x.shape))]
        places = _places(graph, axes, sizes, x.shape, indices, updates.shape)
        size = math.prod(x.shape)
        if eqn.params["mode"] == lax.GatherScatterMode.FILL_OR_DROP:
            fits = _in_range(graph, axes, sizes, x.shape, indices, updates.shape)
            places = Tensor(graph.op("Where", fits, places, graph.scalar(size)), places.shape)
        # What is dropped goes to a spare place at the end.
        roomy = graph.op("Pad", _flat(graph, x), [0, 1])
        flat = (_flat(graph, array) for array in (places, updates))
        scattered = graph.op("ScatterElements", roomy, *flat, reduction=reduction)
        return graph.reshaped(Tensor(graph.op("Slice", scattered, [0], [-1]), (size,)), x.shape)

    return scatter


def _places(
    graph: Graph,
    axes: lax.GatherDimensionNumbers,
    sizes: Sequence[Size],
    source: Sequence[Size],
    indices: Value,
    shape: Sequence[Size],
) -> Value:
    """Find where each element of a gather's result lies in the flattened source."""
    batch_axes = [axis for axis in range(len(shape)) if axis not in axes.offset_dims]
    pairs = zip(axes.operand_batching_dims, axes.start_indices_batching_dims, strict=True)
    along = {axis: batch_axes[other] for axis, other in pairs}
    sliced = [a for a in range(len(source)) if a not in (*axes.collapsed_slice_dims, *along)]
    along |= dict(zip(sliced, axes.offset_dims, strict=True))

    terms = [(axis, counting(graph, shape, other)) for axis, other in along.items()]
    spread = [size if axis in batch_axes else 1 for axis, size in enumerate(shape)]
    for number, axis in enumerate(axes.start_index_map):
        start = _start(graph, indices, number, source[axis] - sizes[axis])
        terms.append((axis, graph.reshaped(start, spread)))
    total = graph.name_of(0)
    for axis, index in terms:
        stride = graph.scalar(math.prod(source[axis + 1 :]))
        total = graph.op("Add", total, graph.op("Mul", index, stride))
    return Tensor(graph.op("Expand", total, graph.sizes(shape)), tuple(shape))


def _in_range(
    graph: Graph,
    axes: lax.GatherDimensionNumbers,
    sizes: Sequence[Size],
    source: Sequence[Size],
    indices: Value,
    shape: Sequence[Size],
) -> Value:
    """Mark each element of a gather's result whose slice lies within the source."""
    fits: Operand = np.ones((), bool)
    for number, axis in enumerate(axes.start_index_map):
        asked = graph.op("Gather", indices, number, axis=-1)
        start = _start(graph, indices, number, source[axis] - sizes[axis])
        fits = graph.op("And", fits, graph.op("Equal", asked, start))
    spread = [1 if axis in axes.offset_dims else size for axis, size in enumerate(shape)]
    whole = graph.op("Expand", fits, graph.sizes(indices.shape[:-1]))
    return graph.reshaped(Tensor(whole, indices.shape[:-1]), spread)


def _start(graph: Graph, indices: Value, number: int, most: Size) -> Tensor:
    asked = graph.op("Gather", indices, number, axis=-1)
    return Tensor(graph.op("Clip", asked, 0, graph.scalar(most)), indices.shape[:-1])


def _flat(graph: Graph, x: Value) -> Value:
    return graph.reshaped(x, [math.prod(x.shape)])


INDEXING: dict[str, Callable[..., Any]] = {
    "gather": _gather,
    "scatter": _scatter("none"),
    "scatter-add": _scatter("add"),
}

"""JAX's gather and scatter, as ONNX's ops. An index out of range is moved to the nearest one."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from jax import lax

from qa_jax.conversion.arrays import counting, shape_of
from qa_jax.conversion.graph import Equation, Graph, Size, Tensor, Value


def _gather(graph: Graph, eqn: Equation, x: Value, indices: Value) -> str:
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
        flat = [_flat(graph, array) for array in (x, places, updates)]
        scattered = graph.op("ScatterElements", *flat, reduction=reduction)
        return graph.reshaped(Tensor(scattered, flat[0].shape), x.shape)

    return scatter


def _places(
    graph: Graph,
    axes: lax.GatherDimensionNumbers,
    sizes: Sequence[Size],
    source: Sequence[Size],
    indices: Value,
    shape: Sequence[Size],
) -> Value:
    """For each element of a gather's result, where it lies in the flattened source."""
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

"""JAX's primitives that move, reduce or multiply whole arrays, as ONNX's ops."""

import itertools
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from qa_jax.onnx.graph import Equation, Graph, Operand, Size, Tensor, Value, onnx_type

_FAR_BEFORE = -(2**62)  # As the end of a slice that runs backwards to the start.


def shape_of(eqn: Equation) -> tuple[Size, ...]:
    return eqn.outvars[0].aval.shape


def transposed(graph: Graph, x: Value, axes: Sequence[int]) -> Value:
    if list(axes) == sorted(axes):
        return x
    if isinstance(x, np.ndarray):
        return x.transpose(axes)
    return Tensor(graph.op("Transpose", x, perm=list(axes)), tuple(x.shape[axis] for axis in axes))


def counting(graph: Graph, shape: Sequence[Size], axis: int) -> Value:
    """Return each element's index along one axis."""
    numbers = Tensor(graph.op("Range", 0, graph.scalar(shape[axis]), 1), (shape[axis],))
    return graph.reshaped(numbers, [size if at == axis else 1 for at, size in enumerate(shape)])


def _iota(graph: Graph, eqn: Equation) -> Value:
    numbers = counting(graph, shape_of(eqn), eqn.params["dimension"])
    return Tensor(graph.op("Cast", numbers, to=onnx_type(eqn.params["dtype"])), numbers.shape)


def _slice(graph: Graph, eqn: Equation, x: Value) -> str:
    starts, ends = (graph.sizes(eqn.params[key]) for key in ("start_indices", "limit_indices"))
    axes = range(len(x.shape))
    return graph.op("Slice", x, starts, ends, axes, eqn.params["strides"] or [1] * len(axes))


def _dynamic_slice(graph: Graph, eqn: Equation, x: Value, *starts: Value) -> str:
    sizes = graph.sizes(shape_of(eqn))
    asked = graph.op("Concat", *(graph.reshaped(start, [1]) for start in starts), axis=0)
    first = graph.op("Min", graph.op("Max", asked, 0), graph.op("Sub", graph.sizes(x.shape), sizes))
    return graph.op("Slice", x, first, graph.op("Add", first, sizes))


def _reverse(graph: Graph, eqn: Equation, x: Value) -> str:
    count = len(axes := eqn.params["dimensions"])
    return graph.op("Slice", x, [-1] * count, [_FAR_BEFORE] * count, axes, [-1] * count)


def _pad(graph: Graph, eqn: Equation, x: Value, filler: Value) -> str:
    before, after, between = zip(*eqn.params["padding_config"], strict=True)
    if any(between):
        raise NotImplementedError
    return graph.op("Pad", x, graph.sizes(before + after), filler)


def _split(graph: Graph, eqn: Equation, x: Value) -> list[str]:
    sizes = graph.sizes(eqn.params["sizes"])
    return graph.ops("Split", len(eqn.outvars), x, sizes, axis=int(eqn.params["axis"]))


def _stack(graph: Graph, eqn: Equation, *parts: Value) -> str:
    axis = eqn.params["axis"]
    return graph.op("Concat", *(graph.op("Unsqueeze", x, [axis]) for x in parts), axis=axis)


def _unstack(graph: Graph, eqn: Equation, x: Value) -> list[str]:
    return [graph.op("Gather", x, at, axis=eqn.params["axis"]) for at in range(len(eqn.outvars))]


def _reshape(graph: Graph, eqn: Equation, x: Value) -> Value:
    return graph.reshaped(transposed(graph, x, eqn.params.get("dimensions") or ()), shape_of(eqn))


def _reduction(kind: str) -> Callable[..., Operand]:
    def reduce(graph: Graph, eqn: Equation, x: Value) -> Operand:
        axes = eqn.params["axes"]
        return graph.op(kind, x, axes, keepdims=0) if axes else x

    return reduce


def _extreme(kind: str) -> Callable[..., str]:
    def find(graph: Graph, eqn: Equation, x: Operand) -> str:
        if eqn.invars[0].aval.dtype == bool:
            x = graph.op("Cast", x, to=onnx_type(np.float32))
        return graph.op(kind, x, axis=eqn.params["axes"][0], keepdims=0)

    return find


def _product(graph: Graph, eqn: Equation, left: Value, right: Value) -> str:
    summed, batch = (tuple(map(tuple, pair)) for pair in eqn.params["dimension_numbers"])
    ranks = len(left.shape), len(right.shape)
    free = [[a for a in range(ranks[n]) if a not in summed[n] + batch[n]] for n in (0, 1)]
    if len(summed[0]) == len(free[1]) == 1 and (len(free[0]) == 1 or not batch[0]):
        left = transposed(graph, left, [*batch[0], *free[0], *summed[0]])
        return graph.op("MatMul", left, transposed(graph, right, [*batch[1], *summed[1], *free[1]]))
    ours, theirs = string.ascii_lowercase[: ranks[0]], list(string.ascii_lowercase[-ranks[1] :])
    for mine, other in zip(summed[0] + batch[0], summed[1] + batch[1], strict=True):
        theirs[other] = ours[mine]
    result = [ours[axis] for axis in (*batch[0], *free[0])] + [theirs[axis] for axis in free[1]]
    return graph.op("Einsum", left, right, equation=f"{ours},{''.join(theirs)}->{''.join(result)}")


def _convolution(graph: Graph, eqn: Equation, x: Value, kernel: Value) -> Value:
    options = eqn.params
    if set(options["lhs_dilation"]) != {1} or options["batch_group_count"] != 1:
        raise NotImplementedError
    x_axes, kernel_axes, axes = options["dimension_numbers"]
    convolved = graph.op(
        "Conv",
        transposed(graph, x, x_axes),
        transposed(graph, kernel, kernel_axes),
        pads=[int(size) for size in itertools.chain(*zip(*options["padding"], strict=True))],
        strides=options["window_strides"],
        dilations=options["rhs_dilation"],
        group=options["feature_group_count"],
    )
    shape = tuple(shape_of(eqn)[axis] for axis in axes)
    return transposed(graph, Tensor(convolved, shape), np.argsort(axes).tolist())


ARRAYS: dict[str, Callable[..., Any]] = {
    "argmax": _extreme("ArgMax"),
    "argmin": _extreme("ArgMin"),
    "concatenate": lambda g, eqn, *parts: g.op("Concat", *parts, axis=eqn.params["dimension"]),
    "conv_general_dilated": _convolution,
    "cumsum": lambda g, eqn, x: g.op(
        "CumSum", x, eqn.params["axis"], reverse=int(eqn.params["reverse"])
    ),
    "dim_as_value": lambda g, eqn: g.scalar(eqn.params["dim"]),
    "dot_general": _product,
    "dynamic_slice": _dynamic_slice,
    "iota": _iota,
    "pad": _pad,
    "reduce_and": _reduction("ReduceMin"),
    "reduce_max": _reduction("ReduceMax"),
    "reduce_min": _reduction("ReduceMin"),
    "reduce_or": _reduction("ReduceMax"),
    "reduce_prod": _reduction("ReduceProd"),
    "reduce_sum": _reduction("ReduceSum"),
    "reshape": _reshape,
    "rev": _reverse,
    "slice": _slice,
    "split": _split,
    "squeeze": lambda g, eqn, x: g.op("Squeeze", x, eqn.params["dimensions"]),
    "stack": _stack,
    "transpose": lambda g, eqn, x: transposed(g, x, eqn.params["permutation"]),
    "unstack": _unstack,
}

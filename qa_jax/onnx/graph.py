"""An ONNX graph under construction, whose sizes may be JAX's symbolic ones.

It has three types: every float is float32, and every integer is int64.
"""

import ast
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from jax.export import is_symbolic_dim
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

OPSET = 20  # The first with Gelu.
Equation: TypeAlias = Any  # Of a jaxpr. JAX's own annotations give its variables no shape.
Size: TypeAlias = Any  # An int, or a symbolic size such as batch * context.

_OPERATORS = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Pow: "Pow"}
_FUNCTIONS = {"mod": "Mod", "min": "Min", "max": "Max"}


class Tensor(NamedTuple):
    name: str
    shape: tuple[Size, ...]


# Either may have size 1 on an axis along which it is constant. It is expanded only where an op
# needs that, since JAX spells out each broadcast that ONNX would do for nothing.
Value: TypeAlias = Tensor | np.ndarray
Operand: TypeAlias = Value | str | Sequence[int] | float


def numpy_type(dtype: DTypeLike) -> Any:
    return {"b": np.bool_, "i": np.int64, "u": np.int64}.get(np.dtype(dtype).kind, np.float32)


def onnx_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(numpy_type(dtype)))


class Graph:
    def __init__(self, outer: "Graph | None" = None) -> None:
        """Start a graph. A loop's body has an `outer` one, which holds its constants and sizes."""
        self.root: Graph = outer.root if outer else self
        self._numbers = itertools.count()
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: dict[str, onnx.NodeProto] = {}
        self._constants: dict[object, tuple[str, np.ndarray]] = {}
        self._sizes: dict[str, tuple[str, int]] = {}  # The input and the axis that tell each.

    def input(self, name: str | None, shape: Sequence[Size], dtype: DTypeLike) -> Tensor:
        name = name or self._new_name("input")
        self._inputs.append(_described(name, shape, dtype))
        for axis, size in enumerate(shape):
            self._sizes.setdefault(str(size), (name, axis))
        return Tensor(name, tuple(shape))

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        return self.ops(kind, 1, *operands, **attributes)[0]

    def ops(self, kind: str, outputs: int, *operands: Operand, **attributes: Any) -> list[str]:
        """Add a node, unless the graph has it already, and return its outputs' names."""
        names = list(map(self.name_of, operands))
        if (key := repr((kind, names, attributes))) not in self._nodes:
            results = [self._new_name(kind) for _ in range(outputs)]
            self._nodes[key] = helper.make_node(kind, names, results, results[0], **attributes)
        return list(self._nodes[key].output)

    def name_of(self, operand: Operand) -> str:
        if isinstance(operand, Tensor | str):
            return operand if isinstance(operand, str) else operand.name
        given = np.asarray(operand)
        array = given.astype(numpy_type(given.dtype), copy=False)
        # A weight is known by its identity, which spares hashing it.
        key = id(operand) if array.size > 64 else (array.dtype, array.shape, array.tobytes())
        if key not in self.root._constants:
            self.root._constants[key] = self._new_name("constant"), given
        return self.root._constants[key][0]

    def expanded(self, value: Value, shape: Sequence[Size]) -> Value:
        if tuple(value.shape) == tuple(shape):
            return value
        return Tensor(self.op("Expand", value, self.sizes(shape)), tuple(shape))

    def reshaped(self, value: Value, shape: Sequence[Size]) -> Value:
        if tuple(value.shape) == tuple(shape):
            return value
        if isinstance(value, np.ndarray):
            return value.reshape(shape)
        # ONNX Runtime fuses more where a shape is a constant, in which 0 keeps a size.
        kept = (
            0 if [size] == [*value.shape[at : at + 1]] else size for at, size in enumerate(shape)
        )
        if sum(map(is_symbolic_dim, sizes := list(kept))) == 1:
            sizes = [-1 if is_symbolic_dim(size) else size for size in sizes]
        return Tensor(self.op("Reshape", value, self.sizes(sizes)), tuple(shape))

    def sizes(self, shape: Sequence[Size]) -> str:
        """Make a shape into a vector, which is worked out from the inputs when the graph runs."""
        if not any(map(is_symbolic_dim, shape)):
            return self.name_of(np.array(shape, np.int64))
        trees = (ast.parse(str(size).replace("^", "**"), mode="eval").body for size in shape)
        return self.root.op("Concat", *map(self.root._evaluate, trees), axis=0)

    def scalar(self, size: Size) -> str:
        return self.op("Squeeze", self.sizes([size]))

    def finished(self, outputs: Mapping[str, Value], types: Sequence[DTypeLike]) -> onnx.GraphProto:
        ends = [helper.make_node("Identity", [self.name_of(v)], [k]) for k, v in outputs.items()]
        described = map(_described, outputs, (value.shape for value in outputs.values()), types)
        constants = (
            numpy_helper.from_array(array.astype(numpy_type(array.dtype)), name)
            for name, array in self._constants.values()
        )
        nodes = [*self._nodes.values(), *ends]
        return helper.make_graph(nodes, "reader", self._inputs, list(described), list(constants))

    def _evaluate(self, size: ast.expr) -> str:
        match size:
            case ast.Name(name):
                tensor, axis = self._sizes[name]
                return self.op("Shape", tensor, start=axis, end=axis + 1)
            case ast.BinOp(left, operator, right):
                return self.op(_OPERATORS[type(operator)], *map(self._evaluate, (left, right)))
            case ast.UnaryOp(ast.USub(), operand):
                return self.op("Neg", self._evaluate(operand))
            case ast.Call(ast.Name("floordiv"), operands):
                above, below = map(self._evaluate, operands)  # Div alone rounds towards zero.
                return self.op("Div", self.op("Sub", above, self.op("Mod", above, below)), below)
            case ast.Call(ast.Name(name), operands):
                return self.op(_FUNCTIONS[name], *map(self._evaluate, operands))
        return self.name_of([ast.literal_eval(size)])

    def _new_name(self, kind: str) -> str:
        return f"{kind}_{next(self.root._numbers)}"


def _described(name: str, shape: Sequence[Size], dtype: DTypeLike) -> onnx.ValueInfoProto:
    sizes = [str(size) if is_symbolic_dim(size) else size for size in shape]
    return helper.make_tensor_value_info(name, onnx_type(dtype), sizes)

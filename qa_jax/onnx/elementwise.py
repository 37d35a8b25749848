"""JAX's primitives that act on each element alone, as ONNX's ops."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jax.lax import RoundingMethod

from qa_jax.onnx.graph import Equation, Graph, Operand, Value, numpy_type, onnx_type
from qa_jax.ops.masking import MASKED

_ALIKE = "Abs Add Ceil Cos Div Erf Exp Floor Log Max Min Mul Neg Pow Sign Sin Sqrt Sub Tanh"
_RENAMED = {
    "logistic": "Sigmoid",
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
    "add_any": "Add",
}


def _simply(kind: str) -> Callable[..., str]:
    return lambda graph, _, *operands: graph.op(kind, *operands)


def _logical(kind: str) -> Callable[..., str]:
    return lambda graph, eqn, *operands: graph.op(
        kind if _type(eqn) is np.bool_ else f"Bitwise{kind}", *operands
    )


def _type(eqn: Equation) -> Any:
    return numpy_type(eqn.outvars[0].aval.dtype)


def _select(graph: Graph, eqn: Equation, which: Value, *cases: Value) -> Operand:
    if eqn.invars[0].aval.dtype == bool:
        return either(graph, eqn, which, *cases)
    chosen: Operand = cases[0]
    for number, case in enumerate(cases[1:], 1):
        chosen = either(graph, eqn, graph.op("Equal", which, number), chosen, case)
    return chosen


def either(
    graph: Graph, eqn: Equation, condition: Operand, if_false: Operand, if_true: Operand
) -> str:
    if isinstance(if_false, np.ndarray) and (if_false == np.float32(MASKED)).all():
        # Adding is much quicker than choosing, and so large a number absorbs any score.
        return graph.op("Add", if_true, graph.op("Where", condition, 0.0, if_false))
    if _type(eqn) is not np.bool_:
        return graph.op("Where", condition, if_true, if_false)
    otherwise = graph.op("And", graph.op("Not", condition), if_false)
    return graph.op("Or", graph.op("And", condition, if_true), otherwise)


def _round(graph: Graph, eqn: Equation, x: Value) -> str:
    if eqn.params["rounding_method"] == RoundingMethod.TO_NEAREST_EVEN:
        return graph.op("Round", x)
    size = graph.op("Floor", graph.op("Add", graph.op("Abs", x), 0.5))
    return graph.op("Mul", graph.op("Sign", x), size)


def _shift_right(graph: Graph, _: Equation, x: Value, bits: Value) -> str:
    divisor = graph.op("Pow", 2, bits)
    return graph.op("Div", graph.op("Sub", x, graph.op("Mod", x, divisor)), divisor)


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{kind.lower(): _simply(kind) for kind in _ALIKE.split()},
    **{name: _simply(kind) for name, kind in _RENAMED.items()},
    **{kind.lower(): _logical(kind) for kind in ("And", "Or", "Xor", "Not")},
    "clamp": lambda g, _, low, x, high: g.op("Min", g.op("Max", x, low), high),
    "convert_element_type": lambda g, eqn, x: g.op("Cast", x, to=onnx_type(_type(eqn))),
    "erfc": lambda g, _, x: g.op("Sub", 1.0, g.op("Erf", x)),
    "expm1": lambda g, _, x: g.op("Sub", g.op("Exp", x), 1.0),
    "integer_pow": lambda g, eqn, x: g.op("Pow", x, _type(eqn)(eqn.params["y"])),
    "is_finite": lambda g, _, x: g.op("Less", g.op("Abs", x), np.inf),
    "log1p": lambda g, _, x: g.op("Log", g.op("Add", x, 1.0)),
    "ne": lambda g, _, x, y: g.op("Not", g.op("Equal", x, y)),
    "rem": lambda g, _, x, y: g.op("Mod", x, y, fmod=1),
    "round": _round,
    "rsqrt": lambda g, _, x: g.op("Reciprocal", g.op("Sqrt", x)),
    "select_n": _select,
    "shift_right_arithmetic": _shift_right,
    "shift_right_logical": _shift_right,
    "square": lambda g, _, x: g.op("Mul", x, x),
}

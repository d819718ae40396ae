"""Arithmetic with broadcasting. A number as an operand needs only an affine activation."""

import numpy as np

from hil.model.graph import Graph, rule
from hil.model.layers.activation import affine, hardsigmoid
from hil.model.layers.strided import binary
from hil.model.tensors import UnsupportedError, Value


def _as_value(operand: Value | float) -> Value:
    return operand if isinstance(operand, Value) else Value.constant(operand)


@rule("add")
def add(graph: Graph, a: Value, b: Value | float, alpha: float = 1) -> Value:
    if not isinstance(b, Value):
        return affine(graph, a, 1, alpha * b)
    if alpha == -1:
        return binary(graph, "NN_DIFFERENCE", a, b)
    return binary(graph, "NN_SUM", a, affine(graph, b, alpha))


@rule("sub")
def subtract(graph: Graph, a: Value, b: Value | float, alpha: float) -> Value:
    return add(graph, a, b, -alpha)


@rule("rsub")
def subtract_from(graph: Graph, a: Value, b: Value | float, alpha: float) -> Value:
    return add(graph, b, a, -alpha) if isinstance(b, Value) else affine(graph, a, -alpha, b)


@rule("neg")
def negate(graph: Graph, x: Value) -> Value:
    return affine(graph, x, -1)


@rule("mul")
def multiply(graph: Graph, a: Value, b: Value | float) -> Value:
    return binary(graph, "NN_PRODUCT", a, b) if isinstance(b, Value) else affine(graph, a, b)


@rule("div.Tensor", "div.Scalar")
def divide(graph: Graph, a: Value, b: Value | float) -> Value:
    if isinstance(b, Value) or b == 0:
        return binary(graph, "NN_QUOTIENT", a, _as_value(b))
    return affine(graph, a, 1 / b)


@rule("reciprocal")
def reciprocal(graph: Graph, x: Value) -> Value:
    return divide(graph, Value.constant(1), x)


@rule("pow.Tensor_Scalar")
def power(graph: Graph, x: Value, exponent: float) -> Value:
    if exponent not in (1, 2, 3, 4):
        raise UnsupportedError(f"has the exponent {exponent}. The board has only 1, 2, 3 and 4")
    return x if exponent == 1 else multiply(graph, power(graph, x, exponent - 1), x)


@rule("hardswish")
def hardswish(graph: Graph, x: Value) -> Value:
    return multiply(graph, hardsigmoid(graph, x), x)


@rule("masked_fill.Scalar")
def masked_fill(graph: Graph, x: Value, mask: Value, fill: float) -> Value:
    if (masked := mask.known) is None:
        raise UnsupportedError("has a mask that depends on the input. Give it a constant one")
    if fill != -np.inf:
        x = multiply(graph, x, Value.constant(masked == 0))
    return add(graph, x, Value.constant(np.where(masked, fill, 0))) if fill else x

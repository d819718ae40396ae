"""Arithmetic with broadcasting. A number as an operand needs only an affine activation."""

from dataclasses import replace

import numpy as np

from hil.model.graph import Graph, rule
from hil.model.layers.activation import activation, affine, hardsigmoid, softplus
from hil.model.layers.strided import binary
from hil.model.tensors import UnsupportedError, Value


def as_value(operand: Value | float) -> Value:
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
        return binary(graph, "NN_QUOTIENT", a, as_value(b))
    return affine(graph, a, 1 / b)


@rule("reciprocal")
def reciprocal(graph: Graph, x: Value) -> Value:
    return divide(graph, Value.constant(1), x)


@rule("rsqrt")
def reciprocal_root(graph: Graph, x: Value) -> Value:
    return power(graph, x, -0.5)


@rule("pow.Tensor_Scalar")
def power(graph: Graph, x: Value, exponent: float) -> Value:
    if abs(exponent) not in (0.5, 1, 2, 3, 4):
        raise UnsupportedError(f"has the exponent {exponent}. The board has 0.5, 1, 2, 3 and 4")
    if exponent < 0:
        return reciprocal(graph, power(graph, x, -exponent))
    if exponent == 0.5:
        return activation(graph, x, kind="NN_SQRT")
    return x if exponent == 1 else multiply(graph, power(graph, x, exponent - 1), x)


@rule("hardswish")
def hardswish(graph: Graph, x: Value) -> Value:
    return multiply(graph, hardsigmoid(graph, x), x)


@rule("mish")
def mish(graph: Graph, x: Value) -> Value:
    return multiply(graph, activation(graph, softplus(graph, x), kind="NN_TANH"), x)


@rule("glu")
def gated_linear_unit(graph: Graph, x: Value, axis: int) -> Value:
    first, second = (replace(x, positions=half) for half in np.split(x.positions, 2, axis))
    return multiply(graph, activation(graph, second, kind="NN_SIGMOID"), first)


@rule("_prelu_kernel")
def parametric_relu(graph: Graph, x: Value, slopes: Value) -> Value:
    above = activation(graph, x, kind="NN_RELU")
    return add(graph, above, multiply(graph, add(graph, x, above, -1), slopes))

"""Comparisons, and the operators that choose by their results. A mask is floats of 0 and 1."""

import numpy as np

from hil.model.graph import RULES, Graph, rule
from hil.model.layers.activation import activation, affine
from hil.model.layers.arithmetic import add, as_value, multiply
from hil.model.layers.strided import binary
from hil.model.tensors import Value


def _compare(graph: Graph, x: Value, other: Value | float, kind: str, sign: int = 1) -> Value:
    if isinstance(other, Value):
        x, other = add(graph, x, other, -1), 0
    return activation(graph, affine(graph, x, sign), kind=kind, a=sign * other)


@rule("bitwise_not", "logical_not")
def invert(graph: Graph, mask: Value) -> Value:
    if mask.known is not None:
        return Value.constant(mask.known == 0)
    return _compare(graph, mask, 0, "NN_EQUALS")


RULES["eq"] = lambda graph, x, other: _compare(graph, x, other, "NN_EQUALS")
RULES["gt"] = lambda graph, x, other: _compare(graph, x, other, "NN_ABOVE")
RULES["lt"] = lambda graph, x, other: _compare(graph, x, other, "NN_ABOVE", -1)
for _name, _opposite in (("ne", "eq"), ("le", "gt"), ("ge", "lt")):
    RULES[_name] = lambda graph, x, y, name=_opposite: invert(graph, RULES[name](graph, x, y))


@rule("bitwise_and.Tensor")
def both(graph: Graph, a: Value, b: Value) -> Value:
    return multiply(graph, a, b)


@rule("bitwise_or.Tensor")
def either(graph: Graph, a: Value, b: Value) -> Value:
    return _compare(graph, add(graph, a, b), 0, "NN_ABOVE")


def _masked(graph: Graph, x: Value, mask: Value) -> Value:
    if x.known is not None and mask.known is not None:
        return Value.constant(np.where(mask.known, x.known, 0))
    return binary(graph, "NN_MASKED", x, mask)


@rule("where.self")
def where(graph: Graph, mask: Value, a: Value, b: Value) -> Value:
    return add(graph, _masked(graph, b, invert(graph, mask)), _masked(graph, a, mask))


@rule("masked_fill")
def masked_fill(graph: Graph, x: Value, mask: Value, fill: Value | float) -> Value:
    if mask.known is not None and fill == -np.inf:  # One addition serves a causal mask.
        return add(graph, x, Value.constant(np.where(mask.known, -np.inf, 0)))
    return where(graph, mask, as_value(fill), x)

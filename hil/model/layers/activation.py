"""Functions that work on each element by itself."""

from functools import partial

import numpy as np

from hil.model.graph import RULES, Call, Gradients, Graph, Layer, rule
from hil.model.layers.strided import dense
from hil.model.tensors import Buffer, Rows, UnsupportedError, Value

_GRADIENT_FROM_OUTPUT = ("NN_RELU", "NN_CLAMP", "NN_TANH", "NN_SIGMOID", "NN_EXP", "NN_SQRT")
_WITHOUT_GRADIENT = ("NN_ABOVE", "NN_EQUALS")
_LARGEST = float(np.finfo(np.float32).max)


class Activation(Layer):
    c_type = "nn_activation"
    is_fused = False  # If set, the layer before it does its forward pass, in the same buffer.
    is_fused_backward = False  # A BatchNorm that learns does its backward pass too.

    def forward(self) -> list[Call]:
        arguments = (self, self.output, self.input)
        call = Call("nn_activation_forward", arguments, in_place=(self.output, self.input))
        return [] if self.is_fused else [call]

    def backward(self, d_out: Buffer, gradients: Gradients) -> list[Call]:
        if self.is_fused_backward:
            return []
        kind = self.fields["kind"]
        kept = self.output if kind in _GRADIENT_FROM_OUTPUT else self.input
        d_in = d_out if self.is_fused else gradients.to_replace(self.input)
        assert d_in
        arguments = (self, d_in, d_out, None if kind == "NN_AFFINE" else kept)
        return [Call("nn_activation_backward", arguments, in_place=(d_in, d_out))]


def activation(graph: Graph, x: Value, *, kind: str, a: float = 0, b: float = 0) -> Value:
    rows = Rows(x, row_rank=0)
    fields = {"kind": kind, "size": rows.count, "a": float(a), "b": float(b)}
    source = dense(graph, x, rows.positions[0])
    layer = graph.add(Activation([source], graph.buffer(rows.count), fields))
    layer.stops_gradient |= kind in _WITHOUT_GRADIENT
    return rows.result(layer.output)


def affine(graph: Graph, x: Value, factor: float, offset: float = 0) -> Value:
    if (factor, offset) == (1, 0):
        return x
    return activation(graph, x, kind="NN_AFFINE", a=factor, b=offset)


for _name in ("relu", "tanh", "sigmoid", "exp", "sqrt", "silu", "abs", "log"):
    RULES[_name] = partial(activation, kind=f"NN_{_name.upper()}")


@rule("leaky_relu")
def leaky_relu(graph: Graph, x: Value, slope: float) -> Value:
    return activation(graph, x, kind="NN_LEAKY_RELU", a=slope)


@rule("gelu")
def gelu(graph: Graph, x: Value, approximate: str) -> Value:
    return activation(graph, x, kind="NN_GELU_TANH" if approximate == "tanh" else "NN_GELU")


@rule("hardtanh")
def hardtanh(graph: Graph, x: Value, least: float, most: float) -> Value:
    return activation(graph, x, kind="NN_CLAMP", a=least, b=most)


@rule("clamp", "clamp_min")
def clamp(graph: Graph, x: Value, least: float | None, most: float | None = None) -> Value:
    a, b = _bound(least, -_LARGEST), _bound(most, _LARGEST)
    return activation(graph, x, kind="NN_CLAMP_INCLUSIVE", a=a, b=b)


def _bound(given: Value | float | None, default: float) -> float:
    if not isinstance(given, Value):
        return default if given is None else given
    if given.known is None or given.rank:
        raise UnsupportedError("has a tensor as a bound. Give it numbers")
    return float(given.known)


@rule("clamp_max")
def clamp_from_above(graph: Graph, x: Value, most: float) -> Value:
    return clamp(graph, x, None, most)


@rule("hardsigmoid")
def hardsigmoid(graph: Graph, x: Value) -> Value:
    return hardtanh(graph, affine(graph, x, 1 / 6, 1 / 2), 0, 1)


@rule("elu")
def elu(graph: Graph, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    y = activation(graph, affine(graph, x, input_scale), kind="NN_ELU", a=alpha * input_scale)
    return affine(graph, y, scale / input_scale)


@rule("softplus")
def softplus(graph: Graph, x: Value, beta: float = 1, threshold: float = 20) -> Value:
    if threshold < 15:  # From there on, float32 cannot tell the function from a straight line.
        raise UnsupportedError(f"has the threshold {threshold}. Leave it at 20")
    return affine(graph, activation(graph, affine(graph, x, beta), kind="NN_SOFTPLUS"), 1 / beta)


@rule("log1p")
def log_of_one_more(graph: Graph, x: Value) -> Value:
    return activation(graph, affine(graph, x, 1, 1), kind="NN_LOG")

"""Linear layers, and the matrix products that come down to them."""

import numpy as np

from hil.model.graph import Call, Gradients, Graph, Layer, rule
from hil.model.layers.activation import affine
from hil.model.layers.arithmetic import add
from hil.model.layers.batched_matmul import BatchedMatmul, batched_matmul
from hil.model.layers.strided import dense
from hil.model.tensors import Buffer, Rows, Value


class WeightedLayer(Layer):
    """A linear or convolution layer. Only its weight's gradient needs its input."""

    def backward(self, d_out: Buffer, gradients: Gradients) -> list[Call]:
        kept = None if self.fields["weight"].frozen else self.input
        arguments = (self, gradients.to_replace(self.input), d_out, kept)
        return [Call(f"{self.c_type}_backward", arguments)]


class Linear(WeightedLayer):
    c_type = "nn_linear"


@rule("linear")
def linear(graph: Graph, x: Value, weight: Value, bias: Value | None = None) -> Value:
    if weight.batched or weight.rank != 2:
        y = matmul(graph, x, weight.viewed(np.transpose))
        return add(graph, y, bias) if bias else y
    rows, (outputs, inputs) = Rows(x, row_rank=1), weight.shape
    # Taking the features in the order in which they lie saves a copy after a Flatten.
    order = np.argsort(rows.positions[0][0], kind="stable")
    if not (stored := graph.parameter(weight[:, order])):
        order = np.arange(inputs)
        stored = graph.parameter(weight)
    source = dense(graph, x, rows.positions[0][:, order])
    out = graph.buffer(rows.count * outputs)
    stored_bias = graph.parameter(bias) if stored and bias and bias.shape == (outputs,) else None
    if stored:
        sizes = {"rows": rows.count, "in_features": inputs, "out_features": outputs}
        graph.add(Linear([source], out, {**sizes, "weight": stored, "bias": stored_bias}))
    else:  # A weight that is computed, sliced or tied in another order is treated as an activation.
        copy = dense(graph, weight, weight.positions)
        graph.add(BatchedMatmul(source, copy, out, count=1, m=rows.count, n=outputs, k=inputs))
    y = rows.result(out, outputs)
    return add(graph, y, bias) if bias and not stored_bias else y


@rule("matmul", "mm", "bmm")
def matmul(graph: Graph, a: Value, b: Value) -> Value:
    if b.rank == 1:
        return matmul(graph, a, b[:, None])[..., 0]
    if a.rank == 1:
        return matmul(graph, a[None], b)[..., 0, :]
    b = b.viewed(np.swapaxes, -1, -2)
    if b.rank == 2 and not b.batched:
        return linear(graph, a, b)
    if a.rank == 2 and not a.batched:
        return linear(graph, b, a).viewed(np.swapaxes, -1, -2)
    return batched_matmul(graph, a, b)


@rule("addmm", "baddbmm")
def add_matmul(graph: Graph, c: Value, a: Value, b: Value, beta: float, alpha: float) -> Value:
    product = matmul(graph, a, b)
    return add(graph, affine(graph, product, alpha), c, beta)

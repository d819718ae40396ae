"""The softmax and its logarithm, along any axis."""

import numpy as np

from hil.model.graph import Call, Gradients, Graph, Layer, rule
from hil.model.layers.strided import dense
from hil.model.tensors import Buffer, Rows, Value


class Softmax(Layer):
    c_type = "nn_softmax"

    def forward(self) -> list[Call]:
        arguments = (self, self.output, self.input)
        return [Call("nn_softmax_forward", arguments, in_place=(self.output, self.input))]

    def backward(self, d_out: Buffer, gradients: Gradients) -> list[Call]:
        d_in = gradients.to_replace(self.input)
        assert d_in
        return [Call("nn_softmax_backward", (self, d_in, d_out, self.output), (d_in, d_out))]


@rule("_softmax", "_safe_softmax")
def softmax(graph: Graph, x: Value, axis: int, _dtype: object, logarithm: bool = False) -> Value:
    rows = Rows(x.viewed(np.moveaxis, axis, -1), row_rank=1)
    source = dense(graph, x, rows.positions[0])
    fields = {"rows": rows.count, "size": x.shape[axis], "logarithm": logarithm}
    out = graph.add(Softmax([source], graph.buffer(source.size), fields)).output
    return rows.result(out, x.shape[axis]).viewed(np.moveaxis, -1, axis)


@rule("_log_softmax")
def log_softmax(graph: Graph, x: Value, axis: int, dtype: object) -> Value:
    return softmax(graph, x, axis, dtype, logarithm=True)

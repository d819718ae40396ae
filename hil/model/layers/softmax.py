"""The softmax and its logarithm, along any axis."""

from functools import partial

import numpy as np

from hil.model.graph import RULES, Call, Gradients, Graph, Layer, rule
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


@rule("_softmax")
def softmax(graph: Graph, x: Value, axis: int, _dtype: object, **options: bool) -> Value:
    rows = Rows(x.viewed(np.moveaxis, axis, -1), row_rank=1)
    source = dense(graph, x, rows.positions[0])
    fields = {"rows": rows.count, "size": x.shape[axis], **options}
    out = graph.add(Softmax([source], graph.buffer(source.size), fields)).output
    return rows.result(out, x.shape[axis]).viewed(np.moveaxis, -1, axis)


RULES["_safe_softmax"] = partial(softmax, safe=True)
RULES["_log_softmax"] = partial(softmax, logarithm=True)

"""The matrix product of two activations, as in attention."""

import numpy as np

from hil.model.graph import Call, Gradients, Graph, Layer
from hil.model.layers.strided import dense
from hil.model.tensors import Buffer, Rows, Value


class BatchedMatmul(Layer):
    c_type = "nn_batched_matmul"

    def __init__(self, a: Buffer, b: Buffer, out: Buffer, **sizes: int) -> None:
        super().__init__([a, b], out, sizes)
        self.a, self.b = a, b

    @property
    def scratch_bytes(self) -> int:
        """Each worker needs two rows of one operand, and four columns of the other."""
        longest = max(self.fields[size] for size in "mnk")
        return max(super().scratch_bytes, int(2 * 4 * (6 * longest + 12)))

    def backward(self, d_out: Buffer, gradients: Gradients) -> list[Call]:
        d_a, d_b = gradients.to_replace(self.a), gradients.to_replace(self.b)
        return [Call("nn_batched_matmul_backward", (self, d_a, d_b, d_out, self.a, self.b))]


def batched_matmul(graph: Graph, a: Value, b: Value) -> Value:
    """Returns a (..., m, k) times the transpose of b (..., n, k)."""
    outer = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (each.viewed(np.broadcast_to, (*outer, *each.shape[-2:])) for each in (a, b))
    rows = Rows(a, b, row_rank=2)
    (m, k), n = a.shape[-2:], b.shape[-2]
    left, right = dense(graph, a, rows.positions[0]), dense(graph, b, rows.positions[1])
    out = graph.buffer(rows.count * m * n)
    graph.add(BatchedMatmul(left, right, out, count=rows.count, m=m, n=n, k=k))
    return rows.result(out, m, n)

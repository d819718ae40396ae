"""A table that is looked up by the model's integer input."""

import numpy as np

from hil.model.graph import Call, Gradients, Graph, Layer, rule
from hil.model.layers.strided import dense
from hil.model.tensors import Buffer, Rows, UnsupportedError, Value


class Embedding(Layer):
    c_type = "nn_embedding"

    def backward(self, d_out: Buffer, gradients: Gradients) -> list[Call]:
        return [Call("nn_embedding_backward", (self, d_out, self.input))]


@rule("embedding")
def embedding(
    graph: Graph, table: Value, ids: Value, padding_id: int, by_frequency: bool, _sparse: bool
) -> Value:
    if by_frequency:
        raise UnsupportedError("has scale_grad_by_freq set. Leave that out")
    if ids.known is not None and padding_id not in ids.known:  # as for a table of positions
        return table[ids.known.astype(np.int64)]
    if ids.storage is graph.input:
        graph.require_ids(ids, limit=table.shape[0])
    elif ids.known is None:
        raise UnsupportedError("is given ids that forward() computes. Compute them in load()")
    rows, features = Rows(ids, row_rank=0), table.shape[1]
    fields = {"rows": rows.count, "padding_id": padding_id, **graph.weights(weight=table)}
    source = dense(graph, ids, rows.positions[0])
    layer = graph.add(Embedding([source], graph.buffer(rows.count * features), fields))
    return rows.result(layer.output, features)

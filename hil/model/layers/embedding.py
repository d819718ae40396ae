"""A table that is looked up by the model's integer input."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hil.model.graph import Call, Gradients, Graph, Layer, rule
from hil.model.layers.strided import dense
from hil.model.tensors import Buffer, Positions, Rows, UnsupportedError, Value


class Embedding(Layer):
    c_type = "nn_embedding"
    taken: Positions  # the places in the model's input of the ids that it looks up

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
    rows, features = Rows(ids, row_rank=0), table.shape[1]
    fields = {"rows": rows.count, "padding_id": padding_id, **graph.weights(weight=table)}
    source = dense(graph, ids, rows.positions[0], ids=True)
    layer = graph.add(Embedding([source], graph.buffer(rows.count * features), fields))
    layer.taken = rows.positions[0] if ids.storage is graph.input else np.arange(0)
    return rows.result(layer.output, features)


def id_limits(layers: Sequence[Layer], size: int) -> NDArray[np.int64]:
    """Returns the least number that is no id, for each element of an integer input. A table's
    columns may each have an embedding of their own."""
    limits = np.full(size, np.iinfo(np.int32).max, np.int64)
    for layer in layers:
        if isinstance(layer, Embedding):
            limits[layer.taken] = np.minimum(limits[layer.taken], layer.fields["weight"].shape[0])
    return limits

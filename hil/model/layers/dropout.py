"""Dropout, and the board's masks for a reference to use."""

import numpy as np
from numpy.typing import NDArray

from hil.model.graph import Call, DropoutSite, Gradients, Graph, Layer, rule
from hil.model.layers.activation import affine
from hil.model.layers.arithmetic import multiply
from hil.model.layers.strided import dense
from hil.model.tensors import TRACED_EXAMPLES, Buffer, Rows, UnsupportedError, Value
from hil.oracle import draws


class Dropout(Layer):
    c_type = "nn_dropout"

    def forward(self) -> list[Call]:
        arguments = (self, self.output, self.input)
        return [Call("nn_dropout_forward", arguments, in_place=(self.output, self.input))]

    def backward(self, d_out: Buffer, gradients: Gradients) -> list[Call]:
        d_in = gradients.to_replace(self.input)
        assert d_in
        return [Call("nn_dropout_backward", (self, d_in, d_out), in_place=(d_in, d_out))]


@rule("dropout")
def dropout(graph: Graph, x: Value, rate: float, training: bool) -> Value:
    if not training or rate in (0, 1):
        return affine(graph, x, 1 - rate * training)
    if not x.batched:
        raise UnsupportedError("drops elements of a tensor that depends on no example")
    rows = Rows(x, row_rank=0)
    fields = {"size": rows.count, "stream": len(graph.dropouts), "rate": float(rate)}
    source = dense(graph, x, rows.positions[0])
    y = rows.result(graph.add(Dropout([source], graph.buffer(rows.count), fields)).output)
    graph.dropouts.append(DropoutSite(rate, rows.count, y.positions))
    return y


@rule("feature_dropout")
def channel_dropout(graph: Graph, x: Value, rate: float, training: bool) -> Value:
    if not training or rate in (0, 1):
        return dropout(graph, x, rate, training)
    corner = (slice(None), slice(None), *[slice(1)] * (x.rank - 2))
    ones = affine(graph, x[corner], 0, 1)
    graph.layers[-1].stops_gradient = True
    return multiply(graph, x, dropout(graph, ones, rate, training))


def kept_elements(
    site: DropoutSite, stream: int, seed: int, step: int, batch: int
) -> NDArray[np.bool_]:
    """Returns the board's mask, in the shape that PyTorch's has for a batch of this size."""
    examples, shape = site.positions // site.size, site.positions.shape
    axis = next(each for each in range(len(shape)) if np.diff(examples, axis=each).any())
    # That axis may have been merged with others, as the heads of an attention are.
    inner = int(np.argmax(np.moveaxis(examples, axis, -1).reshape(-1, shape[axis])[0] > 0))
    split = np.moveaxis(site.positions, axis, -1).reshape(-1, TRACED_EXAMPLES, inner)
    positions = split[:, :1] + site.size * np.arange(batch)[:, None]
    positions = positions.reshape(*shape[:axis], *shape[axis + 1 :], -1)
    key = draws.draw(draws.key(seed, draws.Stream.DROPOUT, step), stream)
    uniform = (draws.draw(key, positions) >> 8).astype(np.float32) * np.float32(2**-24)
    return np.moveaxis(uniform >= np.float32(site.rate), -1, axis)

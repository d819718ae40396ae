"""Convolution in one and two dimensions."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hil.model.graph import Call, Graph, rule
from hil.model.layers.arithmetic import add
from hil.model.layers.linear import WeightedLayer, matmul
from hil.model.layers.normalization import BatchNorm
from hil.model.layers.strided import dense, pad
from hil.model.tensors import Rows, UnsupportedError, Value


class Convolution(WeightedLayer):
    c_type = "nn_convolution"
    folded: BatchNorm | None = None  # the layer after it, if this one gives that one's output

    def forward(self) -> list[Call]:
        if not self.folded:
            return super().forward()
        arguments = (self, self.folded, self.output, self.input)
        return [Call(self._function("and_norm"), arguments)]


def window(
    size: int, kernel: int, stride: int = 1, padding: int = 0, dilation: int = 1
) -> dict[str, int]:
    """Returns the members of an nn_window."""
    out = (size + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1
    moves = {"kernel": kernel, "stride": stride, "padding": padding, "dilation": dilation}
    return {"in": size, "out": out, **moves}


@rule("convolution")
def convolution(
    graph: Graph,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    _output_padding: Sequence[int],
    groups: int,
) -> Value:
    axes = x.rank - 2
    if transposed:
        raise UnsupportedError("is transposed. Use nn.Upsample and then an ordinary convolution")
    if axes > 2:
        raise UnsupportedError("has three dimensions. The board convolves in one or two")
    given = x, weight, bias
    moves = [np.broadcast_to(each, axes).tolist() for each in (stride, padding, dilation)]
    x, weight = (each.viewed(np.moveaxis, 1, -1) for each in (x, weight))
    rows = Rows(x, row_rank=axes + 1)
    is_stored = graph.parameter(weight) and (not bias or graph.parameter(bias))
    if not is_stored or (axes == 2 and rows.count > 1):
        return _as_matmul(graph, *given, moves, groups)
    windows = [
        window(*each) for each in zip(x.shape[1:-1], weight.shape[1:-1], *moves, strict=True)
    ]
    row_shape = (*(each["out"] for each in windows), weight.shape[0])
    if axes == 1:
        windows.insert(0, window(rows.count, 1))
    fields = {
        "height": windows[0],
        "width": windows[1],
        "in_channels": x.shape[-1],
        "out_channels": weight.shape[0],
        "groups": groups,
        **graph.weights(weight=weight, bias=bias),
    }
    out = graph.buffer(rows.count * int(np.prod(row_shape)))
    layer = graph.add(Convolution([dense(graph, x, rows.positions[0])], out, fields))
    layer.allow_int8(x, given[1], rows)
    return rows.result(out, *row_shape).viewed(np.moveaxis, -1, 1)


def _as_matmul(
    graph: Graph,
    x: Value,
    weight: Value,
    bias: Value | None,
    moves: Sequence[Sequence[int]],
    groups: int,
) -> Value:
    """Copies out every patch, and multiplies. This is slower than the layer, but it takes a weight
    that forward() computes, and several images from each example."""
    (stride, padding, dilation), (outputs, _, *kernel) = moves, weight.shape
    axes = tuple(range(2, x.rank))
    x = pad(graph, x, np.repeat(padding[::-1], 2).tolist(), 0)
    reach = (np.array(kernel) - 1) * dilation + 1
    steps = [slice(None, None, step) for step in (*stride, *dilation)]
    patches = x.viewed(sliding_window_view, reach, axes)[(..., *steps)]
    images, _, *size = patches.shape[: x.rank]
    patches = patches.viewed(np.moveaxis, 1, x.rank - 1)  # (images, *size, channels, *kernel)
    patches = patches.viewed(np.reshape, (images, int(np.prod(size)), groups, -1))
    filters = weight.viewed(np.reshape, (groups, outputs // groups, -1))
    y = matmul(graph, patches.viewed(np.swapaxes, 1, 2), filters.viewed(np.swapaxes, 1, 2))
    y = y.viewed(np.swapaxes, 1, 2).viewed(np.reshape, (images, *size, outputs))
    return (add(graph, y, bias) if bias else y).viewed(np.moveaxis, -1, 1)

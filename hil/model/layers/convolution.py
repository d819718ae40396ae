"""Convolution in one and two dimensions."""

from collections.abc import Sequence

import numpy as np

from hil.model.graph import Call, Graph, rule
from hil.model.layers.linear import WeightedLayer
from hil.model.layers.normalization import BatchNorm
from hil.model.layers.strided import dense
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
    given = weight
    x, weight = (each.viewed(np.moveaxis, 1, -1) for each in (x, weight))
    rows = Rows(x, row_rank=axes + 1)
    moves = [np.broadcast_to(each, axes).tolist() for each in (stride, padding, dilation)]
    windows = [
        window(*each) for each in zip(x.shape[1:-1], weight.shape[1:-1], *moves, strict=True)
    ]
    row_shape = (*(each["out"] for each in windows), weight.shape[0])
    if axes == 1:
        windows.insert(0, window(rows.count, 1))
    elif rows.count > 1:
        raise UnsupportedError(f"takes {rows.count} images from each example. The board takes one")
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
    layer.allow_int8(x, given, rows)
    return rows.result(out, *row_shape).viewed(np.moveaxis, -1, 1)

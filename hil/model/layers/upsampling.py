"""A transposed convolution is an ordinary one, over an input with zeros between its elements."""

from collections.abc import Sequence

import numpy as np

from hil.model.graph import Graph, rule
from hil.model.layers.convolution import convolution
from hil.model.layers.strided import placed
from hil.model.tensors import Value

Sizes = Sequence[int]


@rule("conv_transpose1d", "conv_transpose2d")
def transposed_convolution(
    graph: Graph,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    groups: int,
    dilation: Sizes,
) -> Value:
    inputs, outputs, *kernel = weight.shape
    axes = tuple(range(2, weight.rank))
    weight = weight.viewed(np.reshape, (groups, inputs // groups, outputs, *kernel))
    weight = weight.viewed(np.swapaxes, 1, 2).viewed(np.reshape, (-1, inputs // groups, *kernel))
    steps = np.broadcast_to(stride, len(axes))
    ends = (np.array(x.shape[2:]) - 1) * steps + 1
    places = [slice(0, end, step) for end, step in zip(ends, steps, strict=True)]
    spread = placed(graph, x, axes, (ends + output_padding).tolist(), places, 0)
    # Where the padding that is left would be negative, the result is cropped instead.
    left = (np.array(kernel) - 1) * dilation - padding
    moves = [1], np.maximum(left, 0).tolist(), dilation
    y = convolution(graph, spread, weight.viewed(np.flip, axes), bias, *moves, False, [0], groups)
    return y[(..., *(slice(-width, width) if width < 0 else slice(None) for width in left))]

"""Pooling, and the mean, sum, extremes, variance or norm over any axes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from hil.model.graph import RULES, Call, Gradients, Graph, Layer, rule
from hil.model.layers.activation import affine
from hil.model.layers.arithmetic import add, divide, multiply, power
from hil.model.layers.convolution import window
from hil.model.layers.strided import dense
from hil.model.tensors import Buffer, Rows, UnsupportedError, Value, is_dense

Sizes = Sequence[int]


class Pooling(Layer):
    c_type = "nn_pooling"

    def backward(self, d_out: Buffer, gradients: Gradients) -> list[Call]:
        kept = self.input if self.fields["kind"] == "NN_POOL_MAX" else None
        return [Call("nn_pooling_backward", (self, gradients.to_replace(self.input), d_out, kept))]


def _pool(graph: Graph, x: Value, kind: str, windows: Sequence[dict[str, int]]) -> Value:
    """Pools the last two axes. All the others, within an example, are channels."""
    rows, (height, width) = Rows(x, row_rank=2), windows
    fields = {"kind": kind, "height": height, "width": width, "channels": rows.count}
    source = dense(graph, x, np.moveaxis(rows.positions[0], 0, -1))
    out = graph.buffer(rows.count * height["out"] * width["out"])
    graph.add(Pooling([source], out, fields))
    return rows.result(out, height["out"], width["out"], rows_last=True)


def _windows(
    x: Value, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> list[dict[str, int]]:
    moves = [
        np.broadcast_to(each, 2).tolist() for each in (kernel, stride or kernel, padding, dilation)
    ]
    windows = [window(*each) for each in zip(x.shape[-2:], *moves, strict=True)]
    for each in windows if ceil_mode else ():
        # One more window takes what the others leave, unless it would start in the padding.
        start = each["out"] * each["stride"] - each["padding"]
        last_end = start - each["stride"] + each["dilation"] * (each["kernel"] - 1) + 1
        each["out"] += last_end < each["in"] + each["padding"] and start < each["in"]
    return windows


@rule("max_pool2d")
def max_pool(
    graph: Graph,
    x: Value,
    kernel: Sizes,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    ceil: bool,
) -> Value:
    return _pool(graph, x, "NN_POOL_MAX", _windows(x, kernel, stride, padding, dilation, ceil))


@rule("max_pool1d")
def max_pool_1d(
    graph: Graph,
    x: Value,
    kernel: Sizes,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    ceil: bool,
) -> Value:
    moves = [1, *kernel], [1, *(stride or kernel)], [0, *padding], [1, *dilation]
    return max_pool(graph, x[..., None, :], *moves, ceil)[..., 0, :]


@rule("avg_pool2d")
def average_pool(
    graph: Graph,
    x: Value,
    kernel: Sizes,
    stride: Sizes,
    padding: Sizes,
    ceil: bool,
    count_include_pad: bool,
    divisor: int | None,
) -> Value:
    if divisor:
        raise UnsupportedError("has a divisor_override. Leave that out, and multiply its result")
    kind = "NN_POOL_PADDED_MEAN" if count_include_pad else "NN_POOL_MEAN"
    return _pool(graph, x, kind, _windows(x, kernel, stride, padding, [1], ceil))


@rule("adaptive_avg_pool2d")
def adaptive_pool(graph: Graph, x: Value, sizes: Sizes, kind: str = "NN_POOL_MEAN") -> Value:
    pairs = zip(x.shape[-2:], np.broadcast_to(sizes, 2).tolist(), strict=True)
    return _pool(graph, x, kind, [{"in": size, "out": out} for size, out in pairs])


@rule("adaptive_max_pool2d")
def adaptive_max_pool(graph: Graph, x: Value, sizes: Sizes) -> tuple[Value, None]:
    return adaptive_pool(graph, x, sizes, "NN_POOL_MAX"), None


@rule("adaptive_max_pool1d")
def adaptive_max_pool_1d(graph: Graph, x: Value, sizes: Sizes) -> tuple[Value, None]:
    return adaptive_pool(graph, x[..., None, :], [1, *sizes], "NN_POOL_MAX")[..., 0, :], None


def reduce(
    graph: Graph, x: Value, axes: Sizes | None, keep_axes: bool, _dtype: object = None, *, kind: str
) -> Value:
    axes = sorted(axis % x.rank for axis in axes or range(x.rank))
    rows = Rows(x.viewed(np.moveaxis, axes, range(-len(axes), 0)), row_rank=len(axes))
    positions = np.sort(rows.positions[0].reshape(rows.count, -1))
    length = positions.shape[1]
    # The input needs no copy if it lies as (outer, length, channels), for any number of channels.
    channels = int(positions[0, 1] - positions[0, 0]) if length > 1 else 1
    fits = channels > 0 and rows.count % channels == 0
    if not fits or not is_dense(
        positions.reshape(-1, channels, length).swapaxes(1, 2), positions.size
    ):
        channels = rows.count
    source = dense(graph, x, positions.reshape(-1, channels, length).swapaxes(1, 2))
    windows = {"height": window(rows.count // channels, 1), "width": window(length, length)}
    out = graph.buffer(rows.count)
    graph.add(Pooling([source], out, {"kind": kind, **windows, "channels": channels}))
    return rows.result(out).viewed(np.expand_dims, tuple(axes) if keep_axes else ())


RULES["mean.dim"] = partial(reduce, kind="NN_POOL_MEAN")
RULES["sum.dim_IntList"] = partial(reduce, kind="NN_POOL_SUM")
RULES["mean.default"] = lambda graph, x, _: reduce(graph, x, None, False, kind="NN_POOL_MEAN")
RULES["sum.default"] = lambda graph, x, _: reduce(graph, x, None, False, kind="NN_POOL_SUM")
RULES["amax"] = partial(reduce, kind="NN_POOL_MAX")


@rule("max.dim")
def maximum(graph: Graph, x: Value, axis: int, keep_axis: bool) -> tuple[Value, None]:
    return reduce(graph, x, [axis], keep_axis, kind="NN_POOL_MAX"), None


@rule("amin")
def least(graph: Graph, x: Value, axes: Sizes, keep_axes: bool) -> Value:
    most = reduce(graph, affine(graph, x, -1), axes, keep_axes, kind="NN_POOL_MAX")
    return affine(graph, most, -1)


@rule("min.dim")
def minimum(graph: Graph, x: Value, axis: int, keep_axis: bool) -> tuple[Value, None]:
    return least(graph, x, [axis], keep_axis), None


@rule("var.correction")
def variance(
    graph: Graph, x: Value, axes: Sizes | None, correction: float | None, keep_axes: bool
) -> Value:
    mean = reduce(graph, x, axes, True, kind="NN_POOL_MEAN")
    squares = power(graph, add(graph, x, mean, -1), 2)
    count = x.positions.size // mean.positions.size - (1 if correction is None else correction)
    total = reduce(graph, squares, axes, keep_axes, kind="NN_POOL_SUM")
    return affine(graph, total, 1 / count if count > 0 else np.nan)


@rule("std.correction")
def deviation(graph: Graph, x: Value, *arguments: Any) -> Value:
    return power(graph, variance(graph, x, *arguments), 0.5)


@rule("linalg_vector_norm")
def norm(
    graph: Graph, x: Value, order: float, axes: Sizes | None, keep_axes: bool, _dtype: object
) -> Value:
    if order != 2:
        raise UnsupportedError(f"has the order {order}. The board has only the Euclidean norm")
    total = reduce(graph, power(graph, x, 2), axes, keep_axes, kind="NN_POOL_SUM")
    return power(graph, total, 0.5)


@rule("_weight_norm")
def weight_norm(graph: Graph, direction: Value, length: Value, kept_axis: int) -> Value:
    axes = [axis for axis in range(direction.rank) if axis != kept_axis]
    norms = norm(graph, direction, 2, axes, True, None)
    return multiply(graph, direction, divide(graph, length, norms))

"""LayerNorm, GroupNorm, InstanceNorm and BatchNorm."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hil.model.graph import Call, Gradients, Graph, Layer, rule
from hil.model.layers.arithmetic import add, multiply
from hil.model.layers.strided import dense
from hil.model.tensors import Buffer, Rows, UnsupportedError, Value


def _vector_bytes(layer: Layer, vectors: int) -> int:
    """Returns the scratch space for this many aligned vectors of the layer's features."""
    return int(vectors * 4 * (layer.fields["features"] + 3))


class LayerNorm(Layer):
    c_type = "nn_layer_norm"

    @property
    def scratch_bytes(self) -> int:
        return max(super().scratch_bytes, _vector_bytes(self, 6))

    def backward(self, d_out: Buffer, gradients: Gradients) -> list[Call]:
        arguments = (self, gradients.to_replace(self.input), d_out, self.input)
        return [Call("nn_layer_norm_backward", arguments)]


class BatchNorm(Layer):
    c_type = "nn_batch_norm"
    is_folded = False  # whether the convolution before it does its work

    def __init__(self, source: Buffer, out: Buffer, fields: dict[str, Any]) -> None:
        super().__init__([source], out, fields)
        statistics = Buffer(f"statistics_{out.name}", 2 * fields["features"], per_example=False)
        self.statistics = statistics if fields["learns"] else None

    @property
    def scratch_bytes(self) -> int:
        return max(super().scratch_bytes, _vector_bytes(self, 8) + 2048)

    @property
    def needs_whole_batch(self) -> bool:
        return self.statistics is not None

    def forward(self) -> list[Call]:
        if self.is_folded:
            return []
        arguments = (self, self.output, self.statistics, self.input)
        return [Call("nn_batch_norm_forward", arguments, in_place=(self.output, self.input))]

    def backward(self, d_out: Buffer, gradients: Gradients) -> list[Call]:
        weight, d_in = self.fields["weight"], gradients.to_replace(self.input)
        kept = self.input if self.statistics or (weight and not weight.frozen) else None
        arguments = (self, d_in, d_out, self.statistics, kept)
        return [Call("nn_batch_norm_backward", arguments, in_place=(d_in, d_out) if d_in else None)]

    def recompute(self, out: Buffer) -> Call | None:
        call = Call("nn_batch_norm_recompute", (self, out, self.statistics, self.input))
        return call if self.statistics else None


@rule("layer_norm")
def layer_norm(
    graph: Graph,
    x: Value,
    shape: Sequence[int],
    weight: Value | None,
    bias: Value | None,
    epsilon: float,
    _cudnn: bool = False,
) -> Value:
    rows = Rows(x, row_rank=len(shape))
    weight, bias = (each and each.viewed(np.ravel) for each in (weight, bias))
    fields = {"rows": rows.count, "features": int(np.prod(shape)), "epsilon": float(epsilon)}
    source = dense(graph, x, rows.positions[0])
    out = graph.buffer(source.size)
    graph.add(LayerNorm([source], out, {**fields, **graph.weights(weight=weight, bias=bias)}))
    return rows.result(out, *shape)


@rule("group_norm")
def group_norm(
    graph: Graph,
    x: Value,
    groups: int,
    weight: Value | None,
    bias: Value | None,
    epsilon: float,
    _cudnn: bool,
) -> Value:
    grouped = x.viewed(np.reshape, (x.shape[0], groups, -1))
    y = layer_norm(graph, grouped, grouped.shape[-1:], None, None, epsilon)
    y = y.viewed(np.reshape, x.shape).viewed(np.moveaxis, 1, -1)
    y = multiply(graph, y, weight) if weight else y
    return (add(graph, y, bias) if bias else y).viewed(np.moveaxis, -1, 1)


@rule("instance_norm")
def instance_norm(
    graph: Graph,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value | None,
    _variance: Value | None,
    _own_statistics: bool,
    _momentum: float,
    epsilon: float,
    cudnn: bool,
) -> Value:
    if mean:
        raise UnsupportedError("tracks running statistics. Leave track_running_stats out")
    return group_norm(graph, x, x.shape[1], weight, bias, epsilon, cudnn)


@rule("batch_norm")
def batch_norm(
    graph: Graph,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value | None,
    variance: Value | None,
    learns: bool,
    momentum: float,
    epsilon: float,
    _cudnn: bool,
) -> Value:
    if learns and mean and mean.known is not None:
        raise UnsupportedError("updates statistics that belong to no BatchNorm module. Use one")
    rows = Rows(x.viewed(np.moveaxis, 1, -1), row_rank=1)
    fields = {
        "rows": rows.count,
        "features": x.shape[1],
        "epsilon": float(epsilon),
        "momentum": float(momentum),
        "learns": learns,
        **graph.weights(weight=weight, bias=bias, running_mean=mean, running_var=variance),
    }
    source = dense(graph, x, rows.positions[0])
    out = graph.add(BatchNorm(source, graph.buffer(source.size), fields)).output
    return rows.result(out, x.shape[1]).viewed(np.moveaxis, -1, 1)

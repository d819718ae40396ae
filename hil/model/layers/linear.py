"""Linear layers, and the matrix products that come down to them."""

import numpy as np

from hil.model.graph import Call, Gradients, Graph, Layer, rule
from hil.model.layers.activation import affine
from hil.model.layers.arithmetic import add
from hil.model.layers.batched_matmul import BatchedMatmul, batched_matmul
from hil.model.layers.strided import dense
from hil.model.tensors import Buffer, Parameter, Positions, Rows, Value, is_dense


class WeightedLayer(Layer):
    """A linear or convolution layer. Only its weight's gradient needs its input."""

    # This is set if the layer may compute in int8. int8/reference.py needs it to follow the board.
    board_rows: Positions | None = None
    quantized_scratch_bytes = 0

    def allow_int8(self, x: Value, weight: Value, rows: Rows) -> None:
        """The reference recognizes only a call that is given the parameter as it stands."""
        stored = self.fields["weight"]
        if x.batched and weight.shape == stored.shape and is_dense(weight.positions, stored.size):
            self.board_rows = rows.board_rows

    @property
    def is_quantized(self) -> bool:
        return bool(self.fields["weight"].quantized)

    @property
    def scratch_bytes(self) -> int:
        return self.quantized_scratch_bytes or super().scratch_bytes

    def _function(self, name: str) -> str:
        prefix = "nn_quantized_" if self.is_quantized else "nn_"
        return f"{prefix}{self.c_type.removeprefix('nn_')}_{name}"

    def forward(self) -> list[Call]:
        return [Call(self._function("forward"), (self, self.output, self.input))]

    @property
    def mac(self) -> int:
        """Returns the multiply-adds of one example's forward pass."""
        weight: Parameter = self.fields["weight"]
        outputs: int = self.fields.get("out_features") or self.fields["out_channels"]
        return self.output.size * weight.size // outputs

    @property
    def updatable(self) -> list[Parameter]:
        """Returns the parameters whose whole gradient comes from one of its float matmuls."""
        is_one = self.fields.get("groups", 1) == 1 and not self.is_quantized
        return [
            each
            for each in (self.fields["weight"] if is_one else None, self.fields["bias"])
            if each
        ]

    def backward(self, d_out: Buffer, gradients: Gradients) -> list[Call]:
        kept = None if self.fields["weight"].frozen else self.input
        arguments = (self, gradients.to_replace(self.input), d_out, kept)
        return [Call(self._function("backward"), arguments)]


class Linear(WeightedLayer):
    c_type = "nn_linear"


@rule("linear")
def linear(
    graph: Graph, x: Value, weight: Value, bias: Value | None = None, *, by_matmul: bool = False
) -> Value:
    if weight.batched or weight.rank != 2:
        y = matmul(graph, x, weight.viewed(np.transpose))
        return add(graph, y, bias) if bias else y
    rows, (outputs, inputs) = Rows(x, row_rank=1), weight.shape
    # Taking the features in the order in which they lie saves a copy after a Flatten.
    order = np.argsort(rows.positions[0][0], kind="stable")
    if not (stored := graph.parameter(weight[:, order])):
        order = np.arange(inputs)
        stored = graph.parameter(weight)
    source = dense(graph, x, rows.positions[0][:, order])
    out = graph.buffer(rows.count * outputs)
    stored_bias = graph.parameter(bias) if stored and bias and bias.shape == (outputs,) else None
    if stored:
        sizes = {"rows": rows.count, "in_features": inputs, "out_features": outputs}
        layer = graph.add(Linear([source], out, {**sizes, "weight": stored, "bias": stored_bias}))
        if not by_matmul:
            layer.allow_int8(x, weight, rows)
    else:  # A weight that is computed, sliced or tied in another order is treated as an activation.
        copy = dense(graph, weight, weight.positions)
        graph.add(BatchedMatmul(source, copy, out, count=1, m=rows.count, n=outputs, k=inputs))
    y = rows.result(out, outputs)
    return add(graph, y, bias) if bias and not stored_bias else y


@rule("matmul", "mm", "bmm")
def matmul(graph: Graph, a: Value, b: Value) -> Value:
    if b.rank == 1:
        return matmul(graph, a, b[:, None])[..., 0]
    if a.rank == 1:
        return matmul(graph, a[None], b)[..., 0, :]
    b = b.viewed(np.swapaxes, -1, -2)
    if not b.batched and b.rank <= a.rank and b.positions.size == b.shape[-2] * b.shape[-1]:
        b = b.viewed(np.reshape, b.shape[-2:])  # as einsum gives it
    if b.rank == 2 and not b.batched:
        return linear(graph, a, b, by_matmul=True)
    if a.rank == 2 and not a.batched:
        return linear(graph, b, a, by_matmul=True).viewed(np.swapaxes, -1, -2)
    return batched_matmul(graph, a, b)


@rule("addmm", "baddbmm")
def add_matmul(graph: Graph, c: Value, a: Value, b: Value, beta: float, alpha: float) -> Value:
    product = matmul(graph, a, b)
    return add(graph, affine(graph, product, alpha), c, beta)

"""Copies and elementwise arithmetic, which reach their operands through strides."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hil.model.graph import Call, GradientOf, Gradients, Graph, Layer, rule
from hil.model.tensors import (
    Buffer,
    Parameter,
    Positions,
    Rows,
    Storage,
    UnsupportedError,
    Value,
    is_dense,
)

MAX_AXES = 6  # NN_MAX_AXES


@dataclass(frozen=True)
class Operand:
    """The positions that a layer visits in one example of a buffer, or in a parameter."""

    storage: Storage
    positions: Positions

    @staticmethod
    def of(graph: Graph, value: Value, positions: Positions) -> "Operand":
        storage = value.storage
        if isinstance(storage, Buffer):
            return Operand(storage, positions.ravel())
        # A parameter is laid out as it is visited, and a constant keeps only what is visited.
        visited, first = np.unique(positions, return_index=True)
        found = graph.parameter(Value(storage, visited[np.argsort(first)]))
        if found and storage.is_constant:
            order = np.argsort(np.argsort(first))
            return Operand(found, order[np.searchsorted(visited, positions.ravel())])
        storage.lay_out(np.arange(storage.size))
        return Operand(storage, storage.from_board(np.arange(storage.size)).take(positions.ravel()))

    @property
    def is_dense(self) -> bool:
        return isinstance(self.storage, Buffer) and is_dense(self.positions, self.storage.size)

    def gradient(self, gradients: Gradients) -> tuple[list[Call], Buffer | GradientOf, str]:
        """Returns the calls that prepare its gradient, that gradient, and an nn_write_mode."""
        if isinstance(self.storage, Parameter):
            return [], GradientOf(self.storage), "NN_ADD"
        if self.storage in gradients.written:
            return [], gradients.written[self.storage], "NN_ADD"
        gradient = gradients.to_replace(self.storage)
        assert gradient
        if is_dense(np.sort(self.positions), gradient.size):
            return [], gradient, "NN_REPLACE"
        return [Call("nn_zero", (gradient, gradient.size))], gradient, "NN_ADD"


def find_axes(visits: Positions) -> tuple[list[int], list[Positions]] | None:
    """Describes (operands, positions) as nested loops. Returns the loops' sizes, and for each loop
    the operands' strides, or None if MAX_AXES loops cannot do it."""
    sizes: list[int] = []
    strides: list[Positions] = []
    while (count := visits.shape[1]) > 1:
        steps = np.diff(visits)
        breaks = np.flatnonzero((steps != steps[:, :1]).any(axis=0)) + 1
        size = int(np.gcd.reduce([count, *breaks]))
        if size == 1 or len(sizes) == MAX_AXES:
            return None
        sizes.insert(0, size)
        strides.insert(0, steps[:, 0])
        visits = visits[:, ::size]
    return sizes or [1], strides or [np.zeros(len(visits), np.int64)]


def strided_fields(**operands: Operand) -> dict[str, Any]:
    """Returns a layer's `sizes`, and an nn_strides for each operand."""
    visits = np.stack([each.positions for each in operands.values()])
    axes = find_axes(visits)
    fields: dict[str, Any] = {"sizes": axes[0] if axes else [visits.shape[1]]}
    for number, (role, each) in enumerate(operands.items()):
        fields[role] = {"example": each.storage.size if isinstance(each.storage, Buffer) else 0}
        if axes:
            fields[role]["offset"] = int(each.positions[0])
            fields[role]["axes"] = [int(strides[number]) for strides in axes[1]]
        elif is_dense(each.positions, visits.shape[1]):
            fields[role]["axes"] = [1]
        else:
            fields[role]["table"] = each.positions
    return fields


class Copy(Layer):
    c_type = "nn_copy"

    def __init__(self, out: Operand, source: Operand) -> None:
        assert isinstance(out.storage, Buffer)
        fields = strided_fields(**{"out": out, "in": source})
        super().__init__([source.storage], out.storage, fields)
        self.source = source

    def backward(self, d_out: Buffer, gradients: Gradients) -> list[Call]:
        if not self.source.storage.needs_gradient:
            return []
        calls, d_in, mode = self.source.gradient(gradients)
        return [*calls, Call("nn_copy_backward", (self, d_in, mode, d_out))]


class Binary(Layer):
    c_type = "nn_binary"

    def __init__(self, kind: str, out: Buffer, a: Operand, b: Operand) -> None:
        super().__init__([a.storage, b.storage], out, {"kind": kind, **strided_fields(a=a, b=b)})
        self.kind, self.a, self.b = kind, a, b

    def forward(self) -> list[Call]:
        overwrites_a = self.a.is_dense and self.a.storage is not self.b.storage
        in_place = (self.output, self.input) if overwrites_a else None
        return [Call("nn_binary_forward", (self, self.output, *self.inputs), in_place)]

    def backward(self, d_out: Buffer, gradients: Gradients) -> list[Call]:
        multiplies, divides = self.kind == "NN_PRODUCT", self.kind == "NN_QUOTIENT"
        a, b = self.inputs
        needs = {
            "a": (self.a, [b if multiplies or divides else None]),
            "b": (self.b, [a if multiplies or divides else None, b if divides else None]),
        }
        calls = []
        for role, (operand, kept) in needs.items():
            if operand.storage.needs_gradient:
                before, gradient, mode = operand.gradient(gradients)
                arguments = (self, gradient, mode, d_out, *kept)
                calls += [*before, Call(f"nn_binary_backward_{role}", arguments)]
        return calls


def dense(graph: Graph, value: Value, positions: Positions, *, ids: bool = False) -> Buffer:
    """Returns a buffer that holds these positions of `value` in order, copying them if need be."""
    _check_type(value, ids=ids)
    source = Operand.of(graph, value, positions)
    if source.is_dense and isinstance(source.storage, Buffer):
        return source.storage
    out = Buffer(f"in_{graph.name}", positions.size, holds_ids=ids)
    graph.add(Copy(Operand(out, np.arange(out.size)), source))
    return out


def binary(graph: Graph, kind: str, a: Value, b: Value) -> Value:
    shape = np.broadcast_shapes(a.shape, b.shape)
    values = [_check_type(each).viewed(np.broadcast_to, shape) for each in (a, b)]
    rows = Rows(*values, row_rank=0)
    first, second = (Operand.of(graph, *each) for each in zip(values, rows.positions, strict=True))
    if kind in ("NN_SUM", "NN_PRODUCT") and not first.is_dense:
        first, second = second, first
    return rows.result(graph.add(Binary(kind, graph.buffer(rows.count), first, second)).output)


def _check_type(value: Value, *, ids: bool = False) -> Value:
    if ids != (isinstance(value.storage, Buffer) and value.storage.holds_ids):
        raise UnsupportedError(
            "is given numbers that are not the model's integer input"
            if ids
            else "computes with an integer input, which only an embedding can take. Have load() "
            "return floats"
        )
    return value


@rule("detach")
def detach(graph: Graph, x: Value) -> Value:
    rows = Rows(x, row_rank=0)
    out = Operand(graph.buffer(rows.count), np.arange(rows.count))
    copy = graph.add(Copy(out, Operand.of(graph, x, rows.positions[0])))
    copy.stops_gradient = True
    return rows.result(copy.output)


@rule("cat")
def concatenate(graph: Graph, parts: Sequence[Value], axis: int) -> Value:
    parts = [_check_type(part).viewed(np.moveaxis, axis, -1) for part in parts if all(part.shape)]
    rows = Rows(*parts, row_rank=1)
    length = sum(part.shape[-1] for part in parts)
    out = graph.buffer(rows.count * length)
    # If the parts' axis is not the innermost in memory, then the result's is not either.
    widest = max(rows.positions, key=lambda each: each.shape[1])
    rows_last = widest.shape[1] > 1 and abs(widest[0, 1] - widest[0, 0]) >= rows.count > 1
    places: Positions = np.arange(out.size)
    places = places.reshape(length, -1).T if rows_last else places.reshape(-1, length)
    ends = np.cumsum([part.shape[-1] for part in parts])
    pieces = np.split(places, ends[:-1], axis=1)
    for part, positions, piece in zip(parts, rows.positions, pieces, strict=True):
        order = np.argsort(piece, axis=None)
        source = Operand.of(graph, part, positions.ravel()[order])
        graph.add(Copy(Operand(out, piece.ravel()[order]), source))
    return rows.result(out, length, rows_last=rows_last).viewed(np.moveaxis, -1, axis)


@rule("constant_pad_nd")
def pad(graph: Graph, x: Value, widths: Sequence[int], fill: float) -> Value:
    for number, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        x = x.viewed(np.moveaxis, -1 - number, -1)
        x = x[..., max(-before, 0) : x.shape[-1] - max(-after, 0)]
        if max(before, after) > 0:
            left, right = (
                Value.constant(fill).viewed(np.broadcast_to, (*x.shape[:-1], max(width, 0)))
                for width in (before, after)
            )
            x = concatenate(graph, [left, x, right], -1)
        x = x.viewed(np.moveaxis, -1, -1 - number)
    return x

"""Copies and elementwise arithmetic, which reach their operands through strides."""

import math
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
        scales, divides = self.kind not in ("NN_SUM", "NN_DIFFERENCE"), self.kind == "NN_QUOTIENT"
        a, b = self.inputs
        needs = {
            "a": (self.a, [b if scales else None]),
            "b": (self.b, [a if scales else None, b if divides else None]),
        }
        calls = []
        for role, (operand, kept) in needs.items():
            if operand.storage.needs_gradient:
                before, gradient, mode = operand.gradient(gradients)
                arguments = (self, gradient, mode, d_out, *kept)
                calls += [*before, Call(f"nn_binary_backward_{role}", arguments)]
        return calls


def dense(graph: Graph, value: Value, positions: Positions) -> Buffer:
    """Returns a buffer that holds these positions of `value` in order, copying them if need be."""
    source = Operand.of(graph, value, positions)
    if source.is_dense and isinstance(source.storage, Buffer):
        return source.storage
    out = Buffer(f"in_{graph.name}", positions.size)
    graph.add(Copy(Operand(out, np.arange(out.size)), source))
    return out


def binary(graph: Graph, kind: str, a: Value, b: Value) -> Value:
    shape = np.broadcast_shapes(a.shape, b.shape)
    values = [each.viewed(np.broadcast_to, shape) for each in (a, b)]
    rows = Rows(*values, row_rank=0)
    first, second = (Operand.of(graph, *each) for each in zip(values, rows.positions, strict=True))
    if kind in ("NN_SUM", "NN_PRODUCT") and not first.is_dense:
        first, second = second, first
    return rows.result(graph.add(Binary(kind, graph.buffer(rows.count), first, second)).output)


@rule("detach")
def detach(graph: Graph, x: Value) -> Value:
    rows = Rows(x, row_rank=0)
    out = Operand(graph.buffer(rows.count), np.arange(rows.count))
    copy = graph.add(Copy(out, Operand.of(graph, x, rows.positions[0])))
    copy.stops_gradient = True
    return rows.result(copy.output)


def _is_interleaved(rows: Positions) -> bool:
    """Returns whether these rows lie side by side, as an image's channels do. A result keeps that
    order, so that the next convolution needs no copy."""
    first = rows[0].ravel()
    return len(first) > 1 and bool(abs(first[1] - first[0]) >= len(rows) > 1)


def _places(count: int, row_shape: Sequence[int], *, rows_last: bool) -> Positions:
    """Returns the positions of a buffer's rows, as (count, *row_shape)."""
    places: Positions = np.arange(count * math.prod(row_shape))
    return (places.reshape(-1, count).T if rows_last else places).reshape(count, *row_shape)


def _copy_into(graph: Graph, out: Buffer, places: Positions, x: Value, taken: Positions) -> None:
    order = np.argsort(places, axis=None)
    graph.add(Copy(Operand(out, places.ravel()[order]), Operand.of(graph, x, taken.ravel()[order])))


@rule("cat")
def concatenate(graph: Graph, parts: Sequence[Value], axis: int) -> Value:
    parts = [part.viewed(np.moveaxis, axis, -1) for part in parts if all(part.shape)]
    rows = Rows(*parts, row_rank=1)
    length = sum(part.shape[-1] for part in parts)
    out = graph.buffer(rows.count * length)
    rows_last = _is_interleaved(max(rows.positions, key=lambda each: each.shape[1]))
    ends = np.cumsum([part.shape[-1] for part in parts])
    pieces = np.split(_places(rows.count, [length], rows_last=rows_last), ends[:-1], axis=1)
    for part, positions, piece in zip(parts, rows.positions, pieces, strict=True):
        _copy_into(graph, out, piece, part, positions)
    return rows.result(out, length, rows_last=rows_last).viewed(np.moveaxis, -1, axis)


@rule("stack")
def stack(graph: Graph, parts: Sequence[Value], axis: int) -> Value:
    return concatenate(graph, [part.viewed(np.expand_dims, axis) for part in parts], axis)


def placed(
    graph: Graph,
    x: Value,
    axes: Sequence[int],
    sizes: Sequence[int],
    slices: Sequence[slice],
    fill: float,
) -> Value:
    """Returns a tensor whose `axes` have these sizes, with x at `slices` and `fill` elsewhere."""
    if tuple(sizes) == tuple(x.shape[axis] for axis in axes):
        return x
    last = range(-len(axes), 0)
    rows = Rows(x.viewed(np.moveaxis, axes, last), row_rank=len(axes))
    rows_last = _is_interleaved(rows.positions[0])
    out = graph.buffer(rows.count * math.prod(sizes))
    places = _places(rows.count, sizes, rows_last=rows_last)[(slice(None), *slices)]
    filler = Operand.of(graph, Value.constant(fill), np.zeros(out.size, np.int64))
    graph.add(Copy(Operand(out, np.arange(out.size)), filler))
    _copy_into(graph, out, places, x, rows.positions[0])
    return rows.result(out, *sizes, rows_last=rows_last).viewed(np.moveaxis, last, axes)


@rule("constant_pad_nd")
def pad(graph: Graph, x: Value, widths: Sequence[int], fill: float) -> Value:
    axes: list[int] = []
    sizes: list[int] = []
    slices: list[slice] = []
    for number, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        axis = x.rank - 1 - number
        x = x[(*[slice(None)] * axis, slice(max(-before, 0), x.shape[axis] - max(-after, 0)))]
        if max(before, after) > 0:
            end = max(before, 0) + x.shape[axis]
            axes.insert(0, axis)
            sizes.insert(0, end + max(after, 0))
            slices.insert(0, slice(max(before, 0), end))
    return placed(graph, x, axes, sizes, slices, fill)

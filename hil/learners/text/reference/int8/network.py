"""The transformer's forward and backward pass over a batch, from the int8 layers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hil.learners.text.reference.data import Windows
from hil.learners.text.reference.dropout import NO_DROPOUT, Dropout
from hil.learners.text.reference.int8 import layers
from hil.learners.text.reference.int8.layers import Attention, LayerNorm
from hil.learners.text.reference.int8.recipes import scale_of
from hil.learners.text.reference.int8.rows import Packed, Rows
from hil.learners.text.reference.int8.scalars import Floats, Integers, single
from hil.learners.text.reference.tensors import Array, Shape

SLICE_UNITS = 160
_ALL = slice(None)


class Piece(NamedTuple):
    """The gradient of a rectangle of a tensor, which is updated by itself."""

    name: str
    row: int
    column: int
    gradient: Rows

    @property
    def where(self) -> tuple[slice, slice]:
        rows, columns = self.gradient.integers.shape
        return slice(self.row, self.row + rows), slice(self.column, self.column + columns)


@dataclass(frozen=True)
class _Block:
    ln1: LayerNorm
    attention: Attention
    ln2: LayerNorm
    hidden: list[Packed]  # by slice


class Pass:
    """The constructor runs the forward pass. Rows are the batch's tokens, sequence by sequence."""

    def __init__(
        self,
        weights: dict[str, Integers],
        shape: Shape,
        inputs: Windows,
        dropout: Dropout = NO_DROPOUT,
    ) -> None:
        self._weights, self._shape, self._inputs, self._dropout = weights, shape, inputs, dropout
        self._kept_scale = 1 / (1 - single(dropout.rate))
        self._slices = [slice(i, i + SLICE_UNITS) for i in range(0, shape.ffn, SLICE_UNITS)]
        self._pieces: list[Piece] = []
        self.activations: dict[str, Array] = {}  # summed over the sequences

        symbols = self._matrix("embedding").unpacked()[inputs.ravel()]
        positions = self._matrix("position").unpacked()[np.arange(inputs.size) % inputs.shape[1]]
        self._x = self._note("embed", self._drop(symbols.plus(positions), site=0))
        self._blocks = [self._block(name, 3 * i) for i, name in enumerate(shape.blocks)]
        self._ln3 = self._norm("ln3")
        self.logits = self._note("logits", layers.linear(self._ln3.out, self._matrix("embedding")))

    def backward(self, d_logits: Packed) -> list[Piece]:
        """Returns the weights' gradients. From here on, the residual stream holds its gradient."""
        tied = layers.weight_gradient(d_logits, self._ln3.recomputed())
        d_h = layers.input_gradient(d_logits, self._matrix("embedding"))
        self._x = self._norm_backward("ln3", self._ln3, d_h).scaled(self._ln3.rstd)
        for i, name in reversed(list(enumerate(self._shape.blocks))):
            self._ffn_backward(name, self._blocks[i], site=3 * i + 3)
            self._attention_backward(name, self._blocks[i], site=3 * i + 2)

        d_x, context = self._drop(self._x, site=0), self._inputs.shape[1]
        positions = d_x[:context]
        for first in range(context, self._inputs.size, context):
            positions = positions.plus(d_x[first : first + context])
        self._pieces.append(Piece("position", 0, 0, positions))
        totals = [
            layers.running_sum(tied[[symbol]], d_x[self._inputs.ravel() == symbol])
            for symbol in range(self._shape.vocab)
        ]
        self._pieces.append(Piece("embedding", 0, 0, Rows.stacked(totals, axis=1)[0]))
        return self._pieces

    def _block(self, block: str, sites_before: int) -> _Block:
        sequences, context = self._inputs.shape
        ln1 = self._norm(f"{block}ln1")
        q, k, v = (layers.linear(ln1.out, self._matrix(f"{block}w{x}")).packed() for x in "qkv")
        mask = self._mask(sites_before + 1, (sequences, self._shape.heads, context, context))
        attention = Attention(q, k, v, mask * self._kept_scale, self._kept_scale)
        out = layers.linear(attention.out, self._matrix(f"{block}wo"))
        self._x = self._note(f"{block}attention", self._x.plus(self._drop(out, sites_before + 2)))

        ln2, hidden = self._norm(f"{block}ln2"), []
        for units in self._slices:
            up = layers.linear(ln2.out, self._matrix(f"{block}w1", units))
            hidden.append(up.plus(self._vector(f"{block}b1", units)).packed(least=0))
            out = layers.linear(hidden[-1], self._matrix(f"{block}w2", _ALL, units))
            if units.start == 0:
                out = out.plus(self._vector(f"{block}b2"))
            self._x = self._x.plus(self._drop(out, sites_before + 3))
        self._note(f"{block}ffn", self._x)
        return _Block(ln1, attention, ln2, hidden)

    def _ffn_backward(self, block: str, kept: _Block, site: int) -> None:
        d_out, h, d_h = self._drop(self._x, site).packed(), kept.ln2.recomputed(), []
        self._bias_backward(f"{block}b2", 0, d_out)
        for units, hidden in zip(self._slices, kept.hidden, strict=True):
            ungated = self._linear_backward(f"{block}w2", d_out, hidden, columns=units).packed()
            d_hidden = Packed(ungated.integers * (hidden.integers > 0), ungated.scale)
            self._bias_backward(f"{block}b1", units.start, d_hidden)
            d_h.append(self._linear_backward(f"{block}w1", d_hidden, h, rows=units))
        self._branch_backward(f"{block}ln2", kept.ln2, d_h)

    def _attention_backward(self, block: str, kept: _Block, site: int) -> None:
        d_out, h = self._drop(self._x, site).packed(), kept.ln1.recomputed()
        d_mix = self._linear_backward(f"{block}wo", d_out, kept.attention.out).packed()
        d_qkv = zip("qkv", kept.attention.backward(d_mix), strict=True)
        d_h = [self._linear_backward(f"{block}w{x}", d, h) for x, d in d_qkv]
        self._branch_backward(f"{block}ln1", kept.ln1, d_h)

    def _branch_backward(self, name: str, norm: LayerNorm, d_h: list[Rows]) -> None:
        total = d_h[0]
        for part in d_h[1:]:
            total = total.plus(part)
        self._x = self._x.plus(self._norm_backward(name, norm, total), norm.rstd)

    def _norm(self, name: str) -> LayerNorm:
        return LayerNorm(self._x, self._vector(f"{name}_gain"), self._vector(f"{name}_bias"))

    def _norm_backward(self, name: str, norm: LayerNorm, d_out: Rows) -> Rows:
        d_in, d_gain, d_bias = norm.backward(d_out)
        self._pieces += [Piece(f"{name}_gain", 0, 0, d_gain), Piece(f"{name}_bias", 0, 0, d_bias)]
        return d_in

    def _linear_backward(
        self, name: str, d_out: Packed, x: Packed, rows: slice = _ALL, columns: slice = _ALL
    ) -> Rows:
        gradient = layers.weight_gradient(d_out, x)
        self._pieces.append(Piece(name, rows.start or 0, columns.start or 0, gradient))
        return layers.input_gradient(d_out, self._matrix(name, rows, columns))

    def _bias_backward(self, name: str, column: int, d_out: Packed) -> None:
        for strip in layers.bias_gradient(d_out):
            self._pieces.append(Piece(name, 0, column, strip))
            column += strip.integers.size

    def _matrix(self, name: str, rows: slice = _ALL, columns: slice = _ALL) -> Packed:
        scale = scale_of(name, self._shape.tensors[name])
        return layers.top_bytes(self._weights[name][rows, columns], scale)

    def _vector(self, name: str, columns: slice = _ALL) -> Rows:
        scale = scale_of(name, self._shape.tensors[name])
        return Rows.measured(self._weights[name][:, columns], scale)

    def _mask(self, site: int, dimensions: tuple[int, ...]) -> Floats:
        sites = 1 + 3 * self._shape.layers
        return (self._dropout.mask(site, sites, dimensions) > 0).astype(np.float32)

    def _drop(self, x: Rows, site: int) -> Rows:
        if not self._dropout.rate:
            return x
        mask = self._mask(site, (*self._inputs.shape, self._shape.width)).astype(np.int64)
        one = np.ones((1, 1), np.int64)
        return x.times(Rows(mask.reshape(x.integers.shape), single(one) * self._kept_scale, one))

    def _note(self, name: str, x: Rows) -> Rows:
        self.activations[name] = x.values.reshape(*self._inputs.shape, -1).sum(axis=0)
        return x

"""The int8 layers. A layer that saves values for its backward pass is a class."""

import numpy as np
from numpy.typing import NDArray

from hil.learners.text.reference.int8.rows import Packed, Rows, matmul, shifted
from hil.learners.text.reference.int8.scalars import (
    LOG2_OF_E,
    TINY,
    Floats,
    Integers,
    exp2,
    in_order,
    nearest,
    rsqrt,
    single,
)

_EPSILON = 1e-5
_BIAS_STRIP = 16  # this many elements of a bias's gradient share a quantization scale
_PER_STEP = single(1) / 127


def top_bytes(weights: Integers, scale: Floats) -> Packed:
    return Packed(shifted(weights, 8), np.full((len(weights), 1), 256 * scale))


def linear(x: Packed, weights: Packed) -> Rows:
    return Rows.from_sums(matmul(x.integers, weights.integers.T), x.scale * weights.scale[0])


def input_gradient(d_out: Packed, weights: Packed) -> Rows:
    return Rows.from_sums(matmul(d_out.integers, weights.integers), d_out.scale * weights.scale[0])


def weight_gradient(d_out: Packed, x: Packed) -> Rows:
    factors, scale = _factors(d_out.scale * x.scale)
    return Rows.from_sums(matmul(shifted(d_out.integers * factors, 7).T, x.integers), 128 * scale)


def bias_gradient(d_out: Packed) -> list[Rows]:
    factors, scale = _factors(d_out.scale)
    sums = matmul(factors.T, d_out.integers)
    strips = range(0, sums.size, _BIAS_STRIP)
    return [Rows.from_sums(sums[:, first : first + _BIAS_STRIP], scale) for first in strips]


def _factors(x: Floats, axes: tuple[int, ...] = (0, 1)) -> tuple[Integers, Floats]:
    """Quantizes to -127..127, and returns the integers and their quantization scale."""
    most = np.maximum(np.abs(x).max(axis=axes, keepdims=True), TINY)
    return nearest(x * (127 / most)), most * _PER_STEP


class LayerNorm:
    def __init__(self, x: Rows, gain: Rows, bias: Rows) -> None:
        width = x.integers.shape[1]
        self._gain, self._bias, self._share = gain, bias, 1 / single(width)
        self._ones = Rows.measured(np.full((1, width), 2**14), 2.0**-14)
        mean = x.dot(self._ones) * self._ones.scale * self._share
        variance = np.maximum(x.dot(x) * self._share - mean * mean, 0)
        self.rstd = rsqrt(variance * x.scale * x.scale + _EPSILON)
        x = x.scaled(self.rstd)
        normed = x.plus(self._ones, -mean * x.scale)
        self.out = normed.times(gain).plus(bias).packed()
        self._kept = normed.packed().unpacked()

    def recomputed(self) -> Packed:
        """Returns the output as the backward pass recomputes it, from the saved int8 values."""
        return self._kept.times(self._gain).plus(self._bias).packed()

    def backward(self, d_out: Rows) -> tuple[Rows, Rows, Rows]:
        """Returns the gradients of the input (not yet times `rstd`), the gain and the bias."""
        normed, g = self._kept, d_out.times(self._gain)
        mean = g.dot(self._ones) * self._ones.scale * g.scale * self._share
        along = g.dot(normed) * normed.scale * g.scale * self._share
        d_in = g.plus(normed, -along).plus(self._ones, -mean)
        sums = _sum_of_halves(Rows.stacked([d_out.times(normed), d_out], axis=1))
        return d_in, sums[:, 0], sums[:, 1]


def _sum_of_halves(rows: Rows) -> Rows:
    """Sums each worker's half along the first axis, both at once. The first may be the longer."""
    count, *others = rows.integers.shape
    zeros, cut = Rows.measured(np.zeros((1, 2, *others), np.int64), 0), (count + 1) // 2
    both = running_sum(zeros, rows[np.arange(count // 2)[:, None] + [0, cut]])
    return running_sum(both[:, 0], rows[count // 2 : cut]).plus(both[:, 1])


def running_sum(total: Rows, rows: Rows) -> Rows:
    for t in range(len(rows.integers)):
        total = total.plus(rows[t : t + 1])
    return total


class Attention:
    """Coefficients are sequences x heads x tokens x tokens. `mask` is 0 where one is dropped."""

    def __init__(self, q: Packed, k: Packed, v: Packed, mask: Floats, kept_scale: Floats) -> None:
        self._q, self._k, self._v, self._mask, self._kept_scale = q, k, v, mask, kept_scale
        self._sequences, self._heads, self._context, _ = mask.shape
        self._scale = rsqrt(q.integers.shape[1] // self._heads)
        self._causal = np.tri(self._context, dtype=bool)
        scores = self._dots(q, k, q.scale * (self._scale * LOG2_OF_E))
        powers, total, _ = _exponentiated(scores, self._causal)
        self._weights = powers * (1 / total)
        self.out = self._mix(self._weights * mask, v)

    def backward(self, d_out: Packed) -> tuple[Packed, Packed, Packed]:
        d_weights = self._dots(d_out, self._v, d_out.scale * self._kept_scale * self._scale)
        d_weights = np.where(self._mask > 0, d_weights, 0)
        d_scores = (d_weights - in_order(d_weights * self._weights)) * self._weights
        return (
            self._mix(d_scores, self._k),
            self._mix(d_scores.swapaxes(2, 3), self._q),
            self._mix((self._weights * self._mask).swapaxes(2, 3), d_out),
        )

    def _by_head(self, x: Packed) -> Integers:
        return x.integers.reshape(self._sequences, self._context, self._heads, -1).swapaxes(1, 2)

    def _across(self, scale: Floats) -> Floats:
        return scale.reshape(self._sequences, 1, 1, self._context)

    def _dots(self, rows: Packed, others: Packed, scale: Floats) -> Floats:
        sums = matmul(self._by_head(rows), self._by_head(others).swapaxes(2, 3))
        scaled = sums.astype(np.float32) * self._across(others.scale)
        return scaled * self._across(scale).swapaxes(2, 3)

    def _mix(self, coefficients: Floats, rows: Packed) -> Packed:
        factors, scale = _factors(coefficients * self._across(rows.scale), axes=(1, 3))
        sums = matmul(factors, self._by_head(rows)).swapaxes(1, 2).reshape(rows.integers.shape)
        return Rows.from_sums(sums, scale.reshape(-1, 1)).packed()


def cross_entropy(logits: Rows, targets: NDArray[np.uint8]) -> tuple[float, Packed]:
    """Returns the mean loss and its gradient."""
    x = logits.integers.astype(np.float32) * (logits.scale * LOG2_OF_E)
    is_target = np.arange(x.shape[1]) == targets[:, None]
    powers, total, top = _exponentiated(x, np.True_)
    losses = (top[:, 0] - x[is_target]) * np.log(2) + np.log(total[:, 0].astype(np.float64))
    gradient = np.where(is_target, powers - total, powers)
    most = np.maximum(-gradient[is_target][:, None], 2.0**-20)
    packed = Packed(nearest(gradient * (127 / most)), most / (total * 127 * single(len(x))))
    return float(losses.mean()), packed


def _exponentiated(x: Floats, seen: NDArray[np.bool_] | np.bool_) -> tuple[Floats, Floats, Floats]:
    """Returns 2^(x - top) where `seen` is true and 0 elsewhere, the sum of those, and top."""
    top = np.where(seen, x, -np.inf).max(axis=-1, keepdims=True)
    powers = np.where(seen, exp2(np.minimum(x - top, 0)), 0)
    return powers, in_order(powers), top

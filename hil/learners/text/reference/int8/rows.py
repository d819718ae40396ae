"""Rows of integers with one quantization scale each, and their arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hil.learners.text.reference.int8.scalars import (
    TINY,
    Floats,
    Integers,
    bit_length,
    log2_of,
    nearest,
    single,
    two_to,
)
from hil.learners.text.reference.tensors import Array


@dataclass(frozen=True)
class Packed:
    """Int8 rows, which are the inputs of a matmul. `scale` has a last axis of 1."""

    integers: Integers
    scale: Floats

    def unpacked(self) -> "Rows":
        return Rows(256 * self.integers, self.scale / 256, np.full(self.scale.shape, 2**15))


@dataclass(frozen=True)
class Rows:
    """Int16 rows. `scale` and `peak` have a last axis of 1, and a single row broadcasts."""

    integers: Integers
    scale: Floats
    peak: Integers

    @classmethod
    def measured(cls, integers: Integers, scale: ArrayLike) -> Self:
        held = np.minimum(np.maximum(integers, -(2**15)), 2**15 - 1)  # quicker than np.clip
        peak = np.abs(held).max(axis=-1, keepdims=True)
        return cls(held, np.full(peak.shape, scale, np.float32), peak)

    @classmethod
    def from_sums(cls, sums: Integers, scale: Floats) -> Self:
        peak = np.abs(sums).max(axis=-1, keepdims=True)
        shift = 30 - bit_length(peak)
        return cls(sums << shift >> 16, scale * two_to(16 - shift), -(-(peak << shift) // 2**16))

    @classmethod
    def stacked(cls, parts: Sequence["Rows"], axis: int) -> Self:
        fields = zip(*((part.integers, part.scale, part.peak) for part in parts), strict=True)
        return cls(*(np.stack(field, axis) for field in fields))

    @property
    def values(self) -> Array:
        return self.integers * self.scale.astype(np.float64)

    def __getitem__(self, rows: Any) -> "Rows":
        return Rows(self.integers[rows], self.scale[rows], self.peak[rows])

    def scaled(self, times: Floats) -> "Rows":
        return replace(self, scale=self.scale * times)

    def plus(self, other: "Rows", times: ArrayLike = 1) -> "Rows":
        ours = np.where(self.peak, self.scale, 0)
        theirs = np.where(other.peak, other.scale * single(times), 0)
        scales = _log2_of_larger(ours, theirs)
        peaks = _log2_of_larger(ours * single(self.peak), theirs * single(other.peak))
        first, second = (nearest(scale * two_to(13 - scales)) for scale in (ours, theirs))
        total = self.integers * first + other.integers * second
        return Rows.measured(shifted(total, peaks - scales), two_to(peaks - 13))

    def times(self, other: "Rows") -> "Rows":
        shift = np.minimum(bit_length(self.peak * other.peak >> 15), 15)
        scale = self.scale * other.scale * two_to(shift)
        return Rows.measured(shifted(self.integers * other.integers, shift), scale)

    def dot(self, other: "Rows") -> Floats:
        """Returns the dot products of the integers, without their scales."""
        return np.asarray((self.integers * other.integers).sum(axis=-1, keepdims=True), np.float32)

    def packed(self, least: int = -127) -> Packed:
        shift = bit_length(self.peak >> 7)
        rounded = np.minimum(self.integers + (1 << shift >> 1), 2**15 - 1) >> shift
        return Packed(
            np.clip(rounded, least, 127), np.where(self.peak, self.scale * two_to(shift), 0)
        )


def shifted(integers: Integers, shift: Integers | int) -> Integers:
    """Divides by 2^shift, and rounds halves upwards."""
    return np.asarray((integers + (1 << shift >> 1)) >> shift)


def matmul(a: Integers, b: Integers) -> Integers:
    """An exact matmul: float64 holds any sum of int8 products, and is faster than int64."""
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64)


def _log2_of_larger(a: Floats, b: Floats) -> Integers:
    return log2_of(np.maximum(np.maximum(np.abs(a), np.abs(b)), TINY))

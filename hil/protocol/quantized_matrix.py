"""How a board stores an int8 layer's weights (nn/model/quantized_parameter.h)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

LANES = 16
LEAST_PEAK = 2.0**-60


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


def padded_columns(matrix: NDArray[Any]) -> NDArray[Any]:
    return np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % LANES)))


def stored_bytes(rows: int, columns: int, *, frozen: bool) -> int:
    return padded(4 * rows) + (1 if frozen else 2) * rows * padded(columns)


def scale_of_peak(peak: ArrayLike) -> NDArray[np.float32]:
    return np.asarray(peak, np.float32) * (np.float32(1) / np.float32(127))


@dataclass(frozen=True)
class QuantizedMatrix:
    """A weight is its row's scale times its integer / 256. A frozen one has no low byte."""

    scales: NDArray[np.float32]  # (rows, 1)
    integers: NDArray[np.int64]  # (rows, columns)
    frozen: bool

    @classmethod
    def of(cls, matrix: ArrayLike, *, frozen: bool) -> Self:
        """Quantizes a matrix so that each row's peak fills its range."""
        values, step = np.asarray(matrix, np.float64), 256 if frozen else 1
        scales = scale_of_peak(np.abs(values).max(axis=1, keepdims=True).clip(LEAST_PEAK))
        return cls(scales, np.rint(values / scales * (256 / step)).astype(np.int64) * step, frozen)

    @classmethod
    def from_bytes(cls, stored: ArrayLike, rows: int, columns: int) -> Self:
        raw = np.asarray(stored, np.uint8).ravel()
        planes = raw[padded(4 * rows) :].reshape(-1, rows, padded(columns))[:, :, :columns]
        integers, frozen = 256 * planes[0].astype(np.int8).astype(np.int64), len(planes) == 1
        if not frozen:
            integers += planes[1].astype(np.int64) - 128
        return cls(raw[: 4 * rows].view("<f4")[:, None], integers, frozen)

    def to_bytes(self) -> NDArray[np.uint8]:
        scales = self.scales.astype("<f4").tobytes().ljust(padded(4 * len(self.scales)), b"\0")
        biased = padded_columns(self.integers) + 128
        planes = np.stack([biased >> 8] if self.frozen else [biased >> 8, biased])
        return np.frombuffer(scales + planes.astype(np.uint8).tobytes(), np.uint8)

    @property
    def high(self) -> NDArray[np.int64]:
        """Returns the int8 values that the matmuls use."""
        return (self.integers + 128) >> 8

    @property
    def values(self) -> NDArray[np.float64]:
        return self.integers * (self.scales.astype(np.float64) / 256)

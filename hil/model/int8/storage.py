"""How the board stores a quantized parameter (nn/model/quantized_parameter.h)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.model.tensors import Parameter

Array = NDArray[np.float64]

LANES = 16
LEAST_PEAK = 2.0**-100
_GOLDEN = 0x9E3779B9
_UPDATED_AT_ONCE, _LEAST_SHARE, _DITHER_RANGE = 256, 0.75, 0.98


def padded(size: int, multiple: int = LANES) -> int:
    return -(-size // multiple) * multiple


def _shape(parameter: Parameter) -> tuple[int, int]:
    assert parameter.layout is not None
    rows, columns = parameter.layout.shape
    return rows, columns


def _scale_bytes(parameter: Parameter) -> int:
    return padded(4 * _shape(parameter)[0])


def plane_size(parameter: Parameter) -> int:
    rows, columns = _shape(parameter)
    return rows * padded(columns)


def weight_bytes(parameter: Parameter) -> int:
    return _scale_bytes(parameter) + (1 if parameter.frozen else 2) * plane_size(parameter)


def to_padded(parameter: Parameter, tensor: ArrayLike) -> NDArray[Any]:
    """Returns the board's matrix for a tensor in PyTorch's shape, such as a moment."""
    matrix = parameter.to_board(tensor)
    return np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % LANES)))


def from_padded(parameter: Parameter, matrix: ArrayLike) -> NDArray[Any]:
    rows, columns = _shape(parameter)
    return parameter.from_board(np.reshape(matrix, (rows, -1))[:, :columns])


def scale_of_peak(peak: ArrayLike) -> NDArray[np.float32]:
    return np.asarray(peak, np.float32) * (np.float32(1) / np.float32(127))


def dither(count: int) -> int:
    """Returns nn_dither(count)."""
    return (2**31 + count * _GOLDEN) % 2**32 >> 16


def to_bfloat16(values: ArrayLike, count: int) -> NDArray[np.float32]:
    """Rounds as the board does for the time number `count`."""
    bits = np.asarray(values, np.float32).view(np.uint32) + np.uint32(dither(count))
    return (bits & np.uint32(0xFFFF0000)).view(np.float32)


@dataclass(frozen=True)
class QuantizedWeights:
    """A weight is its row's scale times its integer / 256. Both have the board's layout."""

    parameter: Parameter
    scales: NDArray[np.float32]  # (rows, 1)
    integers: NDArray[np.int64]  # (rows, padded columns)

    @classmethod
    def of(cls, parameter: Parameter, tensor: ArrayLike) -> Self:
        """Quantizes a tensor in PyTorch's shape, so that each row's peak fills its range."""
        matrix = to_padded(parameter, tensor).astype(np.float64)
        scales = scale_of_peak(np.abs(matrix).max(axis=1, keepdims=True).clip(LEAST_PEAK))
        step = 256 if parameter.frozen else 1
        integers = np.rint(matrix / scales * (256 / step)).astype(np.int64) * step
        return cls(parameter, scales, integers)

    @classmethod
    def from_bytes(cls, parameter: Parameter, stored: ArrayLike) -> Self:
        raw, rows = np.asarray(stored).astype(np.uint8).ravel(), _shape(parameter)[0]
        planes = raw[_scale_bytes(parameter) :].reshape(-1, plane_size(parameter))
        integers = 256 * planes[0].view(np.int8).astype(np.int64)
        if not parameter.frozen:
            integers += planes[1].astype(np.int64) - 128
        return cls(parameter, raw[: 4 * rows].view("<f4")[:, None], integers.reshape(rows, -1))

    def to_bytes(self) -> NDArray[np.uint8]:
        scales = self.scales.astype("<f4").tobytes().ljust(_scale_bytes(self.parameter), b"\0")
        planes = [self.high] if self.parameter.frozen else [self.high, self.integers + 128]
        return np.frombuffer(scales + np.stack(planes).astype(np.uint8).tobytes(), np.uint8)

    @property
    def high(self) -> NDArray[np.int64]:
        """Returns the int8 values that the matmuls use."""
        return (self.integers + 128) >> 8

    @property
    def tensor(self) -> Array:
        """Returns the weights in PyTorch's shape."""
        return from_padded(self.parameter, self.integers * (self.scales.astype(np.float64) / 256))


@dataclass(frozen=True)
class Rounded:
    """A correct board stores values that are within `allowance` of these."""

    values: Array
    allowance: Array


def rounded_weights(
    exact: Array, before: QuantizedWeights, after: QuantizedWeights, step: int
) -> Rounded:
    """Returns what a step may store, if its optimizer gives `exact`. A row that changes its scale
    is rounded several times. A scale that is too coarse for its row earns no allowance."""
    peaks = np.abs(before.parameter.to_board(exact)).max(axis=1, keepdims=True).clip(LEAST_PEAK)
    last_place = np.minimum(after.scales, peaks / (127 * _LEAST_SHARE)) / 256
    parts = -(-before.integers.shape[1] // _UPDATED_AT_ONCE)
    kept = after.scales == before.scales
    shift = np.where(kept, last_place * _DITHER_RANGE * (dither(step) / 65536 - 0.5), 0)
    allowance = np.where(kept, last_place / 2, (parts + 1) * last_place + before.scales / 256)
    shift, allowance = (
        from_padded(before.parameter, np.broadcast_to(each, before.integers.shape))
        for each in (shift, allowance)
    )
    return Rounded(exact + shift, allowance)


def rounded_moments(exact: Array, step: int) -> Rounded:
    """Returns what a step may store of an optimizer's moment, whose new value is `exact`."""
    last_place = np.ldexp(np.sign(exact), np.frexp(exact)[1] - 8)
    return Rounded(exact + last_place * (dither(step) / 65536 - 0.5), np.abs(last_place) / 2)

"""How a step rounds what it stores of a quantized parameter (nn/model/quantized_parameter.c)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.model.tensors import Parameter
from hil.protocol.quantized_matrix import LEAST_PEAK, QuantizedMatrix

Array = NDArray[np.float64]

_GOLDEN = 0x9E3779B9
_UPDATED_AT_ONCE, _LEAST_SHARE = 256, 0.75
_HALF_A_PLACE = 0.52  # with the rounding of the float that holds a weight


def _dither(count: int) -> int:
    """Returns nn_dither(count)."""
    return (2**31 + count * _GOLDEN) % 2**32 >> 16


def to_bfloat16(values: ArrayLike, count: int) -> NDArray[np.float32]:
    """Rounds as the board does for the time number `count`."""
    bits = np.asarray(values, np.float32).view(np.uint32) + np.uint32(_dither(count))
    return (bits & np.uint32(0xFFFF0000)).view(np.float32)


@dataclass(frozen=True)
class Rounded:
    """A correct board stores values that are within `allowance` of these."""

    values: Array
    allowance: Array


def rounded_weights(
    parameter: Parameter, exact: Array, before: QuantizedMatrix, after: QuantizedMatrix, step: int
) -> Rounded:
    """Returns what a step may store, if its optimizer gives `exact`. A row that changes its scale
    is rounded several times. A scale that is too coarse for its row earns no allowance."""
    peaks = np.abs(parameter.to_board(exact)).max(axis=1, keepdims=True).clip(LEAST_PEAK)
    last_place = np.minimum(after.scales, peaks / (127 * _LEAST_SHARE)) / 256
    parts = -(-before.integers.shape[1] // _UPDATED_AT_ONCE)
    kept = after.scales == before.scales
    shift = np.where(kept, last_place * (_dither(step) / 65536 - 0.5), 0)
    allowance = np.where(
        kept, _HALF_A_PLACE * last_place, (parts + 1) * last_place + before.scales / 256
    )
    shift, allowance = (
        parameter.from_board(np.broadcast_to(each, before.integers.shape))
        for each in (shift, allowance)
    )
    return Rounded(exact + shift, allowance)


def rounded_moments(exact: Array, step: int) -> Rounded:
    """Returns what a step may store of an optimizer's moment, whose new value is `exact`."""
    last_place = np.ldexp(np.sign(exact), np.frexp(exact)[1] - 8)
    return Rounded(exact + last_place * (_dither(step) / 65536 - 0.5), np.abs(last_place) / 2)

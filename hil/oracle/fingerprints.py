"""Four sums that stand for a whole tensor on a slow serial line."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.oracle import draws
from hil.oracle.comparison import Array, Expected

SUMS = 4
# The coefficients are uniform in (-1, 1). So a difference of norm 1 moves a sum by this much on
# average, and by less than twice as much if it lies in a single element.
_COEFFICIENT_RMS = 1 / math.sqrt(3)
_MAX_OVERESTIMATE = 2


def fingerprint(x: NDArray[np.floating[Any]], number: int) -> NDArray[np.floating[Any]]:
    """Returns a tensor's four sums. `number` is its index, which chooses the coefficients."""
    return np.asarray(np.einsum("i,ij->j", x.ravel(), (_octets(number, x.size) - 127.5) / 128))


@lru_cache(64)
def _octets(number: int, size: int) -> NDArray[np.uint8]:
    key = draws.key(0, draws.Stream.FINGERPRINTS, number)
    return draws.draw(key, np.arange(size)).astype("<u4").view(np.uint8).reshape(-1, SUMS)


def expected_fingerprint(
    x: NDArray[np.floating[Any]], number: int, norm: float, rounding_norm: float = 0
) -> Expected:
    """Returns the expected sums. `rounding_norm` is the norm of what rounding can explain."""
    return Expected(fingerprint(x, number), norm, _MAX_OVERESTIMATE * rounding_norm)


def distance(differences: Array) -> float:
    """Estimates the norm of the difference between two tensors, from that of their sums."""
    return math.sqrt(np.mean(differences**2)) / _COEFFICIENT_RMS

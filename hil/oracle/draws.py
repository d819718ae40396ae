"""Counter-based random numbers, each a pure function of its key and its index."""

from enum import IntEnum
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

Words = NDArray[np.uint32]

GOLDEN = np.uint32(0x9E3779B9)


class Stream(IntEnum):
    WEIGHTS = 1
    MOMENTUM = 2
    BATCHES = 3
    ROUNDING = 4
    FINGERPRINTS = 5
    SAMPLING = 6
    SELFTESTS = 7
    DROPOUT = 8
    EPOCHS = 9


def _words(values: ArrayLike) -> Words:
    # NumPy's arrays wrap modulo 2^32 silently, whereas its scalars would warn.
    return np.atleast_1d(np.asarray(values, dtype=np.uint32))


def _mix(x: Words) -> Words:
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return _words(x ^ (x >> 16))


@lru_cache(1024)
def key(seed: int, stream: Stream, a: int) -> Words:
    return _mix(_mix(_mix(_words(seed) + GOLDEN) ^ _words(stream)) ^ _words(a))


def draw(key: Words, index: ArrayLike) -> Words:
    return _mix(key + _words(index) * GOLDEN)


def normal(key: Words, count: int) -> NDArray[np.float32]:
    """Returns normal(key, 0) to normal(key, count - 1). Each is exact in float32."""
    first = np.arange(count, dtype=np.uint32) * np.uint32(6)
    total = np.zeros(count, dtype=np.uint32)
    for offset in range(6):
        words = draw(key, first + np.uint32(offset))
        total += (words >> 16) + (words & 0xFFFF)
    return (total.astype(np.float32) - np.float32(393210)) / np.float32(65536)

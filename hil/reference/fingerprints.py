"""Four sums that stand for a whole tensor on a slow serial line."""

import numpy as np

from hil.reference import draws
from hil.reference.network import ACTIVATIONS
from hil.reference.tensors import TENSORS, Array

SUMS = 4

_SLOTS = TENSORS + ACTIVATIONS


def fingerprint(x: Array, name: str) -> Array:
    key = draws.key(0, draws.Stream.FINGERPRINTS, _SLOTS.index(name))
    octets = draws.draw(key, np.arange(x.size)).astype("<u4").view(np.uint8).reshape(-1, SUMS)
    return np.asarray(np.einsum("i,ij->j", x.ravel(), (octets - 127.5) / 128))

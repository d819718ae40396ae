"""How far one spectrum is from another, beyond what a little speed and load would explain."""

from typing import NamedTuple

import numpy as np

from hil.learners.vibration.bands import Bands, Floats

_SPEED_TOLERANCE = 0.02
_GAIN_TOLERANCE_DB = 1.5
_BROAD_LIMIT, NARROW_LIMIT = 1.2, 4.2


class Distance(NamedTuple):
    cost: float
    score: float
    feature: int


class Tolerance:
    def __init__(self, bands: Bands) -> None:
        shift = _SPEED_TOLERANCE * np.array(bands.edges[1:-1]) / bands.widths
        self._spill_db = 10 * np.log10(np.clip([shift, shift - 0.5], 1e-30, 1))

    def distances(
        self, levels: Floats, usual: Floats, variance: Floats, trust: Floats | float = 1
    ) -> list[Distance]:
        """The arrays are [axes, bands], or stacks of those. It returns a distance for each."""
        precision, features = 1 / variance.reshape(-1, *usual.shape[-2:]), (1, 2)
        gain_db = ((levels - usual) * precision).sum(features) / precision.sum(features)
        levels = levels - gain_db.clip(-_GAIN_TOLERANCE_DB, _GAIN_TOLERANCE_DB)[:, None, None]
        beyond = np.maximum(0, np.maximum(levels - self._reach(usual), usual - self._reach(levels)))
        square = beyond**2 * precision
        broad, narrow = (trust * square.mean(features)) ** 0.5, trust * square.max(features) ** 0.5
        scores = np.maximum(broad / _BROAD_LIMIT, narrow / NARROW_LIMIT)
        costs = np.log(np.square(np.square(1 + square / 3)) / precision).sum(features)
        furthest = square.reshape(len(square), -1).argmax(1)
        return list(map(Distance, costs.tolist(), scores.tolist(), furthest.tolist()))

    def _reach(self, levels: Floats) -> Floats:
        most = levels.copy()
        for away, spill_db in enumerate(self._spill_db, 1):
            upper, lower = most[..., away:], most[..., :-away]
            np.maximum(upper, levels[..., :-away] + spill_db[away:], out=upper)
            np.maximum(lower, levels[..., away:] + spill_db[:-away], out=lower)
        return most

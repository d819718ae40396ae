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

    def distance(
        self, levels: Floats, usual: Floats, variance: Floats, trust: float = 1
    ) -> Distance:
        gain_db = np.average(levels - usual, weights=1 / variance)
        levels = levels - np.clip(gain_db, -_GAIN_TOLERANCE_DB, _GAIN_TOLERANCE_DB)
        beyond = np.maximum(0, np.maximum(levels - self._reach(usual), usual - self._reach(levels)))
        square = beyond**2 / variance
        broad, narrow = (trust * square.mean()) ** 0.5, trust * square.max() ** 0.5
        score = max(broad / _BROAD_LIMIT, narrow / NARROW_LIMIT)
        cost = np.sum(np.log(variance) + 4 * np.log1p(square / 3))
        return Distance(float(cost), float(score), int(square.argmax()))

    def _reach(self, levels: Floats) -> Floats:
        most = levels.copy()
        for away, spill_db in enumerate(self._spill_db, 1):
            most[:, away:] = np.maximum(most[:, away:], levels[:, :-away] + spill_db[away:])
            most[:, :-away] = np.maximum(most[:, :-away], levels[:, away:] + spill_db[:-away])
        return most

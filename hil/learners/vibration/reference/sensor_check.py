"""Tells a sensor's faults from the machine's, by one window's raw samples."""

from typing import NamedTuple

import numpy as np

from hil.learners.vibration.bands import Floats

OK, CLIPPED, STUCK, MISSING = range(4)  # in order of severity

_LARGEST = 1e12
_LEAST_PILE, _PILE_RATIO, _HEAVY_SHARE, _LEAST_STEPS = 6, 4, 50, 16


class Finding(NamedTuple):
    fault: int = OK
    axis: int = 0
    slight: bool = False  # so little is clipped that the window may yet pass as normal


class SensorCheck:
    def __init__(self, *, flat_is_off: bool) -> None:
        self._flat_is_off = flat_is_off
        self._resolution: dict[int, float] = {}  # each axis's finest step so far

    def judge(self, window: Floats) -> Finding:
        found = Finding()
        for axis, samples in enumerate(window.T):
            if not (np.abs(samples) <= _LARGEST).all():
                return Finding(MISSING, axis)
            values, counts = np.unique(samples, return_counts=True)
            if len(values) == 1 and not self._flat_is_off:
                return Finding(STUCK, axis)
            steps = np.abs(np.diff(samples))
            finest = steps[steps > 0].min(initial=self._resolution.get(axis, np.inf))
            self._resolution[axis] = finest
            if values[-1] - values[0] <= _LEAST_STEPS * finest:  # a few counts pile up anywhere
                continue
            ends = (counts[:2], counts[:-3:-1])
            piled = sum(a for a, b in ends if a >= _LEAST_PILE and a > _PILE_RATIO * b)
            if piled * _HEAVY_SHARE >= len(samples):
                return Finding(CLIPPED, axis)
            if piled:
                found = Finding(CLIPPED, axis, slight=True)
        return found

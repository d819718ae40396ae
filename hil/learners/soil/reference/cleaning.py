"""Turns readings into the series, removing spikes, frost and the jump from a moved probe."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hil.learners.soil.record import HOUR_S
from hil.learners.soil.reference.series import DAY, PERIOD_S, Scales, Series

_BRIDGED_S = 13 * HOUR_S
_JUMP_JITTERS = 6.1


class Reading(NamedTuple):
    time_s: int
    raw: float
    smooth: float


def _between(a: Reading, b: Reading) -> Iterator[tuple[int, float]]:
    span_s, last = b.time_s - a.time_s, b.time_s // PERIOD_S
    first = a.time_s // PERIOD_S + 1
    if not (bridged := 0 < span_s <= _BRIDGED_S):
        first = last if span_s or b.time_s % PERIOD_S < 60 else last + 1
    for period in range(first, last + 1):
        back = (b.time_s - period * PERIOD_S) / span_s if bridged else 0
        yield period, b.smooth + back * (a.smooth - b.smooth)


class Disturbance:
    def __init__(self) -> None:
        self.since = self._step_period = 0
        self._before = self._lowest = self._step = 0.0

    @property
    def moved(self) -> bool:
        return self._step >= 0.6 * (self._before - self._lowest)

    def figures(self) -> dict[str, float]:
        return {
            "disturbed_since": self.since, "level_before": self._before, "lowest": self._lowest,
            "largest_fall": self._step,
        }  # fmt: skip

    def note_step(self, period: int, fall: float) -> None:
        if fall > self._step or (not self.since and period - self._step_period > DAY / 2):
            self._step, self._step_period = fall, period

    def watch(self, series: Series, scales: Scales, period: int, value: float) -> None:
        series.put(period, math.nan if self.since else value)
        level = scales.wet * value
        if self.since:
            self._lowest = min(self._lowest, level)
            recovered = level > (self._before + self._lowest) / 2
            if recovered or period - self.since >= (DAY if self.moved else 14 * DAY):
                self.since = 0
        elif scales.wet:
            earlier = scales.wet * series.at(period - np.arange(DAY, 3 * DAY + 1))
            if earlier.min() - level > 1.5 * (np.ptp(earlier) + scales.rain):
                self.since, self._before, self._lowest = period, earlier.min(), level
                for back in range(DAY):
                    series.put(period - back, math.nan)


class Cleaner:
    def __init__(self, series: Series) -> None:
        self.disturbance = Disturbance()
        self.interval_s = 0.0
        self.trusted = self.latest = Reading(-1, 0, 0)
        self._series, self._count, self._jitter = series, 0, 0.0

    def figures(self) -> dict[str, float]:
        return self.disturbance.figures() | {
            "readings": self._count, "jitter": self._jitter, "interval_s": self.interval_s,
            "trusted": self.trusted.smooth,
        }  # fmt: skip

    def clean(self, scales: Scales, time_s: int, value: float, *, outage: bool) -> float:
        reading = Reading(time_s, value, value)
        if self._count == 0:
            self.trusted, self._count = reading, 1
        elif outage and abs(value - self.latest.raw) > _JUMP_JITTERS * self._jitter + scales.rain:
            self._series.put(self.latest.time_s // PERIOD_S, math.nan)
            self.trusted = reading
        else:
            if not self._was_spike(reading):
                self._trust(scales)
            self._track_usual(reading)
            kept = max(0, 1 - (time_s - self.trusted.time_s) / HOUR_S)
            reading = Reading(time_s, value, value + kept * (self.trusted.smooth - value))
        self.latest = reading
        if self._is_implausible(scales, reading):
            reading = reading._replace(smooth=self.trusted.smooth)
        for period, between in _between(self.trusted, reading):
            self._series.put(period, math.nan if self.disturbance.since else between)
        return reading.smooth

    def _trust(self, scales: Scales) -> None:
        fall = scales.wet * (self.trusted.raw - self.latest.raw)
        self.disturbance.note_step(self.latest.time_s // PERIOD_S, fall)
        for period, value in _between(self.trusted, self.latest):
            self.disturbance.watch(self._series, scales, period, value)
        self.trusted = self.latest

    def _was_spike(self, after: Reading) -> bool:
        jump = abs(self.latest.raw - self.trusted.raw)
        return (
            jump > _JUMP_JITTERS * self._jitter
            and after.time_s - self.trusted.time_s <= _BRIDGED_S
            and abs(after.raw - self.trusted.raw) < 0.293 * jump
        )

    def _track_usual(self, reading: Reading) -> None:
        step = min(abs(reading.raw - self.latest.raw), 8 * self._jitter or math.inf)
        span_s = min(reading.time_s - self.latest.time_s, 2 * self.interval_s or math.inf)
        self._jitter += (step - self._jitter) / self._count
        self.interval_s += (span_s - self.interval_s) / min(self._count, 8)
        self._count = min(self._count + 1, 200)

    def _is_implausible(self, scales: Scales, reading: Reading) -> bool:
        last = self.trusted
        rise = scales.wet * (reading.raw - last.raw)
        if abs(rise) <= _JUMP_JITTERS * self._jitter or reading.time_s - last.time_s > _BRIDGED_S:
            return False
        day = np.append(self._series.at(last.time_s // PERIOD_S - np.arange(DAY)), last.raw)
        lowest = float(np.nanmin(scales.wet * day))
        return scales.wet * reading.raw < lowest - scales.rain or rise > 8 * scales.spread

"""Computes a record's forecasts, one reading at a time."""

import math
from dataclasses import replace

import numpy as np

from hil.learners.soil.forecast import Forecast
from hil.learners.soil.record import DAY_S, HOUR_S, Record, Values
from hil.learners.soil.reference.cleaning import Cleaner
from hil.learners.soil.reference.regression import Query
from hil.learners.soil.reference.series import DAY, PERIOD_S, Scales, Series, measure, rainless
from hil.learners.soil.settings import WET, SoilSettings

_DAY_TO_HORIZON = 2.4

Numbers = tuple[float | None, float | None, float | None, float | None]
_UNKNOWN: Numbers = (None, None, None, None)


def forecast_record(record: Record, settings: SoilSettings) -> list[Forecast]:
    plot = _Plot(settings)
    values = record.values.astype(np.float32).tolist()
    return [*filter(None, map(plot.read, record.times_s.tolist(), values))]


class _Forecaster:
    def __init__(self, dry_at: float | None) -> None:
        self._dry_at = dry_at
        self._widths = {-1: 2.0, 1: 2.0}  # drier and wetter, in expected errors
        self._open: dict[int, tuple[float, float]] = {}
        self._last_error = 0.0
        self._errors = np.zeros(3)  # of the straight line, the regression and "no change"

    def _skills(self) -> Values:
        if not self._errors[1]:
            return np.array([0.0, 1, 0])
        least, worse = self._errors.min(), self._errors > self._errors.min()
        ratios: Values = np.divide(least, self._errors, out=np.ones(3), where=worse)
        return ratios**2

    def _blend(self, changes: Values) -> float:
        return float(np.average(changes, weights=self._skills() ** 2))

    def verify(self, query: Query) -> None:
        then = query.now - 3 * DAY
        lenient = replace(query.scales, rain=1.5 * query.scales.rain)
        weight = rainless(query.series, lenient, np.array([then]), 3 * DAY)[0]
        if weight and then in self._open:
            value, error = self._open[then]
            wet, start = query.scales.wet, query.series.one(then)
            outcome = wet * (query.series.one(query.now) - start)
            changes = np.array([-3 * _daily_fall(query, then), wet * (value - start), 0])
            miss = (outcome - self._blend(changes)) / error
            self._errors += weight * (np.abs(outcome - changes) - self._errors) / 30
            for side, width in self._widths.items():
                beyond = np.clip(0.5 + 2 * (side * miss - width), 0, 1)
                self._widths[side] = np.clip(width * (1 + 0.15 * weight * (beyond - 0.08)), 0.3, 10)

    def hold(self, value: float) -> Numbers:
        width = 2 * max(self._widths.values()) * self._last_error
        return (value, value - width, value + width, None) if width else _UNKNOWN

    def forecast(self, query: Query) -> Numbers:
        wet = query.scales.wet
        if not wet or not query.scales.spread or query.scales.days < 10:
            return _UNKNOWN
        now, last = wet * query.series.one(query.now), query.regress(3)
        tomorrow = query.regress(1) if self._dry_at is not None or not last else None
        if not last:
            if not tomorrow:
                return _UNKNOWN
            change = tomorrow[0] - now
            last = now + _DAY_TO_HORIZON * change, _DAY_TO_HORIZON * tomorrow[1] + abs(change) / 4
        level, self._last_error = last
        self._open[query.now] = wet * level, self._last_error
        blended = now + self._blend(np.array([-3 * _daily_fall(query, query.now), level - now, 0]))
        low, high = sorted(wet * (blended + side * w * last[1]) for side, w in self._widths.items())
        next_level = tomorrow[0] if tomorrow else now + (level - now) / _DAY_TO_HORIZON
        return wet * blended, low, high, self._hours_to_dry(query, now, next_level, level)

    def _hours_to_dry(self, query: Query, now: float, tomorrow: float, last: float) -> float | None:
        if self._dry_at is None:
            return None
        dry = query.scales.wet * self._dry_at
        if now <= dry:
            return 0
        if tomorrow <= dry:
            hours = 24 * (now - dry) / (now - tomorrow)
        elif last <= dry:
            hours = 24 + 48 * (tomorrow - dry) / (tomorrow - last)
        else:
            days = query.days_between(last, dry, (tomorrow - last) / 2)
            hours = math.inf if days is None else 24 * (3 + days)
        skills = self._skills()[:2]
        speed = skills @ [_daily_fall(query, query.now) / 24 / (now - dry), 1 / hours]
        return float(skills.sum() / speed) if speed * 33 * 24 > skills.sum() else None


def _daily_fall(query: Query, period: int) -> float:
    days = np.array([1, 3])
    falls = query.scales.wet * (query.series.at(period - DAY * days) - query.series.one(period))
    return float(np.mean(np.fmax(falls, 0) / days))


class _Plot:
    def __init__(self, settings: SoilSettings) -> None:
        self._direction_is_set = settings.drying != "auto"
        self._dry_at = None if settings.dry_at is None else float(np.float32(settings.dry_at))
        self._series = Series()
        self._scales = Scales(WET[settings.drying])
        self._cleaner = Cleaner(self._series)
        self._forecaster = _Forecaster(self._dry_at)
        self._dry_s: float | None = None  # when it will be dry, unless water has come since
        self._needs_water, self._driest = False, 0.0

    def read(self, time_s: int, value: float) -> Forecast | None:
        day, late_s = divmod(time_s, DAY_S)
        new_day = day > self._cleaner.latest.time_s // DAY_S
        midnight = new_day and late_s < max(60, 0.95 * self._cleaner.interval_s)
        level = self._cleaner.clean(self._scales, time_s, value)
        if new_day:
            self._scales = measure(
                self._series, self._scales.wet, direction_is_set=self._direction_is_set
            )
            numbers = self._forecast(day * DAY if midnight else time_s // PERIOD_S, level)
        if self._dry_at is not None:
            self._watch_water_need(time_s, level, self._dry_at)
        if not midnight:
            return None
        plain = (None if number is None else float(number) for number in numbers)
        return Forecast(day * DAY_S, self._phase(numbers), self._scales.wet, *plain)

    def _forecast(self, period: int, level: float) -> Numbers:
        query = Query(self._series, self._scales, period)
        if math.isnan(self._series.one(query.now)):
            numbers = self._forecaster.hold(level)
        else:
            self._forecaster.verify(query)
            numbers = self._forecaster.forecast(query)
        self._dry_s = None if numbers[3] is None else period * PERIOD_S + numbers[3] * HOUR_S
        if self._needs_water and numbers[0] is not None:
            levels = np.array([*self._series.at(period - np.arange(DAY + 1)), numbers[0]])
            self._needs_water = not (self._scales.wet * (levels - self._dry_at) > 0).all()
        if not self._needs_water:
            self._driest = self._scales.wet * level
        return numbers

    def _watch_water_need(self, time_s: int, value: float, dry_at: float) -> None:
        wet, rain = self._scales.wet, self._scales.rain
        level = wet * self._cleaner.trusted.smooth
        self._driest = min(self._driest, level)
        if level - self._driest > 2 * rain and level - wet * dry_at > rain:
            self._needs_water, self._driest, self._dry_s = False, level, None
        elif wet and not self._needs_water and not self._cleaner.disturbance.since:
            due = self._dry_s is not None and self._dry_s - time_s <= DAY_S
            if due or wet * value <= wet * dry_at:
                self._needs_water, self._driest = True, level

    def _phase(self, numbers: Numbers) -> str:
        if self._cleaner.disturbance.since:
            return "moved" if self._cleaner.disturbance.moved else "frozen"
        if self._needs_water:
            return "water_soon"
        return "learning" if numbers[0] is None else "forecasting"

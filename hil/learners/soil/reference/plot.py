"""Computes a record's forecasts, one reading at a time."""

import copy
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
    plot = Reference(settings)
    values = record.values.astype(np.float32).tolist()
    return [*filter(None, map(plot.read, record.times_s.tolist(), values))]


class _Forecaster:
    def __init__(self) -> None:
        self.widths = {-1: 2.0, 1: 2.0}  # drier and wetter, in expected errors
        self._open: dict[int, tuple[float, float]] = {}
        self._last_error = 0.0
        self._errors = np.zeros(3)  # of the straight line, the regression and "no change"

    def figures(self) -> dict[str, float]:
        names = ("drier", "wetter", "line_error", "regression_error", "no_change_error")
        return dict(zip(names, [*self.widths.values(), *self._errors], strict=True))

    def error_ratio(self) -> float:
        _, regression, no_change = self._errors
        return float(min(regression / no_change, 10)) if no_change else 1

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
            for side, width in self.widths.items():
                beyond = np.clip(0.5 + 2 * (side * miss - width), 0, 1)
                self.widths[side] = np.clip(width * (1 + 0.15 * weight * (beyond - 0.08)), 0.3, 10)

    def hold(self, value: float) -> Numbers:
        width = 2 * max(self.widths.values()) * self._last_error
        return (value, value - width, value + width, None) if width else _UNKNOWN

    def forecast(self, query: Query, dry_at: float | None) -> Numbers:
        wet = query.scales.wet
        if not wet or not query.scales.spread or query.scales.days < 10:
            return _UNKNOWN
        now, last = wet * query.series.one(query.now), query.regress(3)
        tomorrow = query.regress(1) if dry_at is not None or not last else None
        if not last:
            if not tomorrow:
                return _UNKNOWN
            change = tomorrow[0] - now
            last = now + _DAY_TO_HORIZON * change, _DAY_TO_HORIZON * tomorrow[1] + abs(change) / 4
        level, self._last_error = last
        self._open[query.now] = wet * level, self._last_error
        blended = now + self._blend(np.array([-3 * _daily_fall(query, query.now), level - now, 0]))
        low, high = sorted(wet * (blended + side * w * last[1]) for side, w in self.widths.items())
        if dry_at is None or not tomorrow:
            return wet * blended, low, high, None
        return wet * blended, low, high, self._hours(query, now, tomorrow[0], level, wet * dry_at)

    def _hours(
        self, query: Query, now: float, tomorrow: float, last: float, dry: float
    ) -> float | None:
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


class Reference:
    """All that the learner knows of one plot."""

    def __init__(self, settings: SoilSettings) -> None:
        self._direction_is_set = settings.drying != "auto"
        self._dry_at = None if settings.dry_at is None else float(np.float32(settings.dry_at))
        self.series = Series()
        self._scales = Scales(WET[settings.drying])
        self._cleaner = Cleaner(self.series)
        self.forecaster = _Forecaster()
        self._level, self._numbers = math.nan, _UNKNOWN
        self._dry_s: float | None = None  # when it will be dry, unless water has come since
        self.needs_water, self._driest = False, 0.0

    def read(self, time_s: int, value: float, *, outage: bool = False) -> Forecast | None:
        day, late_s = divmod(time_s, DAY_S)
        new_day = day > self._cleaner.latest.time_s // DAY_S
        midnight = new_day and late_s < max(60, 0.95 * self._cleaner.interval_s)
        self._level = self._cleaner.clean(self._scales, time_s, value, outage=outage)
        if new_day:
            self._scales = measure(
                self.series, self._scales.wet, direction_is_set=self._direction_is_set
            )
            self._forecast(day * DAY if midnight else time_s // PERIOD_S)
        if self._dry_at is not None:
            self._watch_water_need(self._dry_at)
        if not midnight:
            return None
        plain = (None if number is None else float(number) for number in self._numbers)
        return Forecast(day * DAY_S, self._phase(), self._scales.wet, *plain)

    def change_dry_at(self, dry_at: float) -> None:
        self._dry_at, self._dry_s = dry_at, None
        query = Query(self.series, self._scales, self._cleaner.latest.time_s // PERIOD_S)
        if not math.isnan(self.series.one(query.now)):
            hours = copy.deepcopy(self.forecaster).forecast(query, dry_at)[3]
            self._expect_dry(query.now, hours)
        self.needs_water, self._driest = self._is_due(), self._scales.wet * self._level

    def report(self) -> dict[str, object]:
        """Returns the fields of a report that is sent now."""
        forecast = zip(("moisture_72h", "low_72h", "high_72h"), self._numbers[:3], strict=True)
        return dict(forecast) | {
            "phase": self._phase(), "moisture": self._level, "hours_to_dry": self._hours_left(),
            "days_learned": self._scales.days,
        }  # fmt: skip

    def figures(self) -> dict[str, float]:
        """Returns the numbers that it carries from one reading to the next."""
        own = {"level": self._level, "driest": self._driest, "needs_water": self.needs_water}
        return vars(self._scales) | self._cleaner.figures() | self.forecaster.figures() | own

    def _forecast(self, period: int) -> None:
        query = Query(self.series, self._scales, period)
        if math.isnan(self.series.one(query.now)):
            self._numbers = self.forecaster.hold(self._level)
        else:
            self.forecaster.verify(query)
            self._numbers = self.forecaster.forecast(query, self._dry_at)
        value, _, _, hours = self._numbers
        self._expect_dry(period, hours)
        if self.needs_water and value is not None:
            levels = np.array([*self.series.at(period - np.arange(DAY + 1)), value])
            self.needs_water = not (self._scales.wet * (levels - self._dry_at) > 0).all()
        if not self.needs_water:
            self._driest = self._scales.wet * self._level

    def _expect_dry(self, period: int, hours: float | None) -> None:
        self._dry_s = None if hours is None else period * PERIOD_S + hours * HOUR_S

    def _hours_left(self) -> float | None:
        wet, now_s = self._scales.wet, self._cleaner.latest.time_s
        if self._dry_at is None or not wet or self._cleaner.disturbance.since:
            return None
        if wet * self._level <= wet * self._dry_at:
            return 0
        return None if self._dry_s is None else max(0, (self._dry_s - now_s) / HOUR_S)

    def _is_due(self) -> bool:
        return (hours := self._hours_left()) is not None and hours <= 24

    def _watch_water_need(self, dry_at: float) -> None:
        wet, rain = self._scales.wet, self._scales.rain
        level = wet * self._cleaner.trusted.smooth
        self._driest = min(self._driest, level)
        if level - self._driest > 2 * rain and level - wet * dry_at > rain:
            self.needs_water, self._driest, self._dry_s = False, level, None
        elif not self.needs_water and self._is_due():
            self.needs_water, self._driest = True, level

    def _phase(self) -> str:
        if self._cleaner.disturbance.since:
            return "moved" if self._cleaner.disturbance.moved else "frozen"
        if self.needs_water:
            return "water_soon"
        return "learning" if self._numbers[0] is None else "forecasting"

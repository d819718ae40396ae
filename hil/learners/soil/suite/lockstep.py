"""Gives the same readings to the board and to the reference, and compares all that follows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytest

from hil.files.samples import Samples
from hil.learners.soil.forecast import Forecast
from hil.learners.soil.record import Record, spell_time
from hil.learners.soil.reference.plot import Reference
from hil.learners.soil.settings import SoilSettings
from hil.procedures.replay import Replay
from hil.protocol.client import Client
from hil.protocol.state import read_array
from hil.radio import decode

# The place of each among the floats of the firmware's `soil_state`.
PLACES = {
    "version": 0, "wet": 1, "spread": 2, "rain": 3, "days": 4, "readings": 5, "jitter": 6,
    "interval_s": 7, "trusted": 11, "disturbed_since": 16, "level_before": 17, "lowest": 18,
    "largest_fall": 19, "drier": 21, "wetter": 22, "line_error": 23, "regression_error": 24,
    "no_change_error": 25, "level": 35, "hours_to_dry": 41, "driest": 42, "watered": 43,
    "needs_water": 44,
}  # fmt: skip
_NONE = 1e29  # this value or more means that there is none
# Readings are in percent. This is over ten times float32's error.
_TOLERANCE = 0.002
_FORECAST_TOLERANCE = 0.02  # a fit to few examples magnifies that error
_HOURS_SHARE = 0.001
_LEAST_BY_RADIO = -50
_RADIO_STEPS = {"hours_to_dry": 1, "days_learned": 1}  # moisture has steps of 0.05


def _expect_alike(
    what: str, found: Mapping[str, Any], due: Mapping[str, Any], *, by_radio: bool = False
) -> None:
    for name in sorted(found.keys() & due.keys()):
        ours, theirs = found[name], due[name]
        tolerance = _FORECAST_TOLERANCE if name.endswith("_72h") else _TOLERANCE
        tolerance += by_radio * _RADIO_STEPS.get(name, 0.05) / 2
        if name == "interval_s":
            tolerance = 0.1
        if name == "hours_to_dry":
            tolerance += _HOURS_SHARE * (24 + (theirs or 0))
        if by_radio and isinstance(theirs, float):
            theirs = max(theirs, _LEAST_BY_RADIO)
        are_numbers = isinstance(ours, int | float) and isinstance(theirs, int | float)
        assert ours == theirs or (are_numbers and abs(ours - theirs) <= tolerance), (
            f"{what} has {name} = {ours}, and the reference's {theirs}"
        )


class Lockstep:
    def __init__(self, client: Client, settings: SoilSettings) -> None:
        self._client = client
        self.replay, self.reference = Replay(client, settings.settings()), Reference(settings)

    def play(self, record: Record, *, after_outage: bool = False) -> None:
        """Compares each forecast, score and message, and then the state."""
        reference, values = self.reference, record.values.astype(np.float32)
        times_s, forecasts, scores, reports, alarms_s = record.times_s.tolist(), [], [], {}, []
        for time_s, value in zip(times_s, values.tolist(), strict=True):
            needed_water, outage = reference.needs_water, after_outage and time_s == times_s[0]
            if forecast := reference.read(time_s, value, outage=outage):
                forecasts.append(forecast)
                scores.append(reference.forecaster.error_ratio())
            reports[time_s] = reference.report()
            alarms_s += [time_s] * (reference.needs_water != needed_water)

        samples = Samples(values[:, None], times_s=record.times_s, time_lost=after_outage)
        played, since = self.replay.play_all([samples]), f"from {spell_time(times_s[0])}"
        found = [Forecast.unpack(each) for each in played.records]
        assert [f.time_s for f in found] == [f.time_s for f in forecasts], (
            f"{since}, it forecast on other days than the reference"
        )
        for ours, theirs in zip(found, forecasts, strict=True):
            _expect_alike(f"the forecast of {spell_time(ours.time_s)}", vars(ours), vars(theirs))
        assert played.scores == pytest.approx(scores, rel=0.01), (
            f"{since}, its scores are not the regression's error over that of no change"
        )
        sent_s = [times_s[0] + alarm.time_s for alarm in played.alarms]
        assert sent_s == alarms_s, (
            f"it sent alarms at {[*map(spell_time, sent_s)]}, not at {[*map(spell_time, alarms_s)]}"
        )
        for uplink in played.uplinks:
            time_s = times_s[0] + uplink.time_s
            what = f"the message of {spell_time(time_s)}"
            _expect_alike(what, decode(uplink.message), reports[time_s], by_radio=True)

        when, due = f"at {spell_time(times_s[-1])}", reference.report()
        metrics = {name: None if np.isnan(x) else x for name, x in played.measurements.items()}
        whole_days = int(reference.figures()["days"] + _TOLERANCE)
        _expect_alike(
            f"{when}, `metrics`",
            metrics | {"phase": played.phase},
            due | {"days_learned": whole_days},
        )
        self.expect_state(when, read_array(self._client, 1))

    def expect_state(self, when: str, state: bytes) -> dict[str, float]:
        floats = np.frombuffer(state, "<f4")
        found = {name: float(floats[place]) for name, place in PLACES.items()}
        _expect_alike(f"{when}, its state", found, self.reference.figures())
        return found

    def expect_series(self) -> None:
        newest, *values = np.frombuffer(read_array(self._client, 0), "<f4")
        series = self.reference.series
        assert newest == series.newest, f"its newest slot is {newest:.0f}, not {series.newest}"
        found = np.where(np.array(values) < _NONE, values, np.nan)
        due = series.at(series.newest - np.arange(len(values)))
        wrong = np.flatnonzero(~np.isclose(found, due, rtol=0, atol=_TOLERANCE, equal_nan=True))
        assert not len(wrong), (
            f"{wrong[0]} slots back, its series holds {found[wrong[0]]}, and not {due[wrong[0]]}"
        )

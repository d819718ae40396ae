"""It reports what it forecasts, in the probe's calibration, and ignores impossible readings."""

import dataclasses

import numpy as np
import pytest

from hil.board import Board
from hil.files.samples import Samples
from hil.learners.soil.record import Record
from hil.learners.soil.settings import SoilSettings
from hil.learners.soil.suite.plots import DRY_AT, GARDEN, play
from hil.procedures.replay import Replay
from hil.radio import decode

_DRYING = dataclasses.replace(GARDEN, rain_every_days=1e9, seasons=0, demand=0.012)


def test_a_calibrated_report_has_the_days_forecast(board: Board) -> None:
    plot = _DRYING.record(31)
    plot = plot.until(plot.times_s[30 * 24])  # a midnight
    percent = Record("", plot.times_s, 100 * plot.values)
    forecast = play(board, percent, 100 * DRY_AT).forecasts[-1]
    settings = SoilSettings(dry_at=100 * DRY_AT, dry_mv=2600, wet_mv=1300)
    millivolts = Samples(2600 - 13 * percent.values[:, None], times_s=plot.times_s)
    played = Replay(board.client, settings.settings()).play_all([millivolts])
    due = {key: getattr(forecast, key) for key in ("moisture_72h", "low_72h", "high_72h")}
    due |= {"hours_to_dry": forecast.hours_to_dry, "moisture": percent.values[-1]}
    report = decode(played.uplinks[-1].message)
    for source, found in (("`metrics`", played.measurements), ("the report", report)):
        for key, value in due.items():
            assert found[key] == pytest.approx(value, abs=1 if key == "hours_to_dry" else 0.05), (
                f"in {source}, {key} is {found[key]}, and not {value}"
            )
        assert 29 <= found["days_learned"] <= 30, f"after 30 days, {source} has {found}"
    assert played.phase == forecast.phase, f"its phase is {played.phase}, not {forecast.phase}"


def test_a_reading_that_cannot_be_true_is_ignored(board: Board) -> None:
    """One is not a number, one is too large, and two are not later than the reading before."""
    plot = _DRYING.record(16)
    times_s = np.insert(plot.times_s, [300] * 4, plot.times_s[299] + np.array([1, 2, 0, -9000]))
    values = np.insert(plot.values, [300] * 4, [np.nan, 1e13, 0.3, 0.3])
    assert play(board, Record("", times_s, values)).forecasts == play(board, plot).forecasts

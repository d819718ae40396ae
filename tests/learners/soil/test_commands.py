import json

import numpy as np
import pytest

from hil.learners.soil.record import spell_time
from hil.learners.soil.synthetic import Plot


def test_the_bench_passes(hil, tmp_path):
    done = hil("run", "--learner", "soil", "--bench", "virtual", "--seed", "7")
    assert done.returncode == 0, done.stdout + done.stderr
    (board,) = json.loads((tmp_path / "results/results.json").read_text())["boards"]
    assert "error_ratio" in [each["name"] for each in board["measurements"]]


def test_raw_counts_in_a_csv_file_are_forecast_and_scored(hil, tmp_path):
    record = Plot(gain=-3500, offset=3100, interval_s=1800).record(130)
    rows = zip(map(spell_time, record.times_s), record.values.round(), strict=True)
    (tmp_path / "<b>bed.csv").write_text("".join(f"{time},{value:.0f}\n" for time, value in rows))
    done = hil("replay", "soil", "<b>bed.csv", "--dry-at", "2600", "--json")
    result = json.loads(done.stdout)
    assert result["state_bytes"] <= 64 << 10
    assert result["drying"] == "rises"
    assert result["score"]["ratio"] < 0.6 * result["score"]["trend_ratio"]
    first, *_, last = forecasts = result["forecasts"]
    assert (len(forecasts), first["time"], first["moisture_72h"]) == (131, "2024-03-01T00:00", None)
    assert last["low_72h"] < last["moisture_72h"] < last["high_72h"]
    assert any(forecast["hours_to_dry"] for forecast in forecasts)
    page = (tmp_path / result["page"]).read_text()
    assert "&lt;b&gt;bed.csv" in page
    assert "as it learned" in page


def test_a_short_flat_record_says_what_it_lacks(hil, tmp_path):
    (tmp_path / "flat.csv").write_text("2024-03-21 00:00,0.2\n2024-03-21 01:00,0.2\n")
    done = hil("replay", "soil", "flat.csv")
    assert done.returncode == 0
    assert "knows too little" in done.stdout
    assert "is the probe stuck" in done.stderr


def test_a_real_station_is_forecast(hil, tmp_path, klingon_data):
    lines = (klingon_data / "soil/AAMU-jtg.stm").read_bytes().split(b"\r")
    (tmp_path / "start.stm").write_bytes(b"\r".join(lines[:15_000]) + b"\r")
    score = json.loads(hil("replay", "soil", "start.stm", "--json").stdout)["score"]
    assert score["ratio"] < 0.4
    assert score["coverage_percent"] == pytest.approx(80, abs=10)


def test_a_plot_that_defeats_the_regression_is_no_worse_than_no_change(hil, klingon_data):
    hobo = klingon_data / "meadow/RCSM1_Apr2022.csv"
    result = json.loads(hil("replay", "soil", hobo, "--column", "3", "--json").stdout)
    assert result["score"]["ratio"] <= 1


def test_a_plot_that_dries_steadily_is_timed_as_well_as_by_a_line(hil, klingon_data):
    campbell = klingon_data / "meadow/CR800_Table2_Sept2021.dat"
    result = json.loads(hil("replay", "soil", campbell, "--dry-at", "0.22", "--json").stdout)
    assert result["hours_score"]["error_h"] <= result["hours_score"]["straight_line_error_h"]


def test_a_plot_that_only_wanders_is_forecast_nearly_as_well_as_by_no_change(hil, tmp_path):
    """Nothing beats "no change" here, but the days that look rainless all fell."""
    levels = 0.3 + np.random.default_rng(1).normal(0, 0.0006, 24 * 330).cumsum()
    rows = (f"{spell_time(1_700_006_400 + 3600 * n)},{x:.4f}\n" for n, x in enumerate(levels))
    (tmp_path / "bed.csv").write_text("".join(rows))
    done = hil("replay", "soil", "bed.csv", "--drying", "falls", "--rain", "0.015", "--json")
    assert json.loads(done.stdout)["score"]["ratio"] < 1.15

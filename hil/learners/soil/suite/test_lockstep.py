"""Plots that are hard in each known way give exactly the reference's forecasts, messages and state.

The records do not follow the run's seed, since with some seeds rounding would cross a threshold.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pytest

from hil.files.samples import Samples
from hil.learners.soil.record import DAY_S, HOUR_S, Record
from hil.learners.soil.settings import SoilSettings
from hil.learners.soil.suite.lockstep import PLACES, Lockstep
from hil.learners.soil.synthetic import START_S, Plot
from hil.procedures import endless
from hil.procedures.endless import JobState
from hil.procedures.replay import Replay
from hil.suite.stream.example import example  # noqa: F401
from hil.suite.stream.field import InField, in_field  # noqa: F401
from hil.suite.virtual import OnVirtual, on_virtual  # noqa: F401

_NAME = "hard plots, against the reference"
_GARDEN = Plot(rain_every_days=12, water_at=0.13, gain=100)
_DRYING = replace(_GARDEN, rain_every_days=1e9, seasons=0, demand=0.012)


def _only(record: Record, kept: np.typing.ArrayLike) -> Record:
    return Record("", record.times_s[np.asarray(kept)], record.values[np.asarray(kept)])


def _uneven() -> Record:
    """Readings come from ten minutes to fifteen hours apart, at any second, with spikes."""
    record = replace(_GARDEN, interval_s=600, spikes=0.03, demand=0.03).record(36, 2)
    draws = np.random.default_rng(2)
    steps = draws.choice([1, 2, 4, 6, 12, 39, 78, 90], 600, p=[0.2] * 4 + [0.1, 0.06, 0.02, 0.02])
    record = _only(record, (kept := np.cumsum(steps))[kept < len(record.values)])
    return replace(record, times_s=record.times_s + draws.choice([0, 59, 60], len(record.times_s)))


def _disturbed() -> Record:
    """The probe is moved, a frost thaws, and another lasts for so long that it is believed."""
    record = replace(_DRYING, demand=0.003, interval_s=2 * HOUR_S).record(62, 3)
    days = (record.times_s - START_S) / DAY_S
    shapes = (
        ([6.1, 6.6, 7.5, 7.9], [0, 7, 7, 0]), ([17.3, 17.35], [0, 6]),
        ([26.5, 27.4, 29, 31], [0, 9, 10, 0]), ([40.1, 40.2, 40.7], [0, 5, 11]),
    )  # fmt: skip
    return replace(record, values=record.values + 12 - sum(np.interp(days, *s) for s in shapes))


def _years() -> Record:
    """It is read for some weeks of each season, until its series has wrapped, and again after a
    break that empties it. The reading rises as the soil dries, and the clock passes 2038."""
    record = replace(_GARDEN, interval_s=3 * HOUR_S, gain=-100, seasons=0.9).record(1560, 4)
    days = (record.times_s - START_S) / DAY_S
    spans = ((0, 16), (120, 128), (250, 258), (440, 448), (742, 768), (1550, 1560))
    record = _only(record, np.any([(a <= days) & (days < b) for a, b in spans], axis=0))
    return replace(record, times_s=record.times_s + 4500 * DAY_S)


def _jumpy() -> Record:
    """The reading steps up and down, by a little or a lot, and stays there."""
    record = replace(_DRYING, gain=-100, demand=0.004, interval_s=7200).record(14, 7)
    steps = np.zeros(len(record.values))
    steps[[20, 40, 44, 60, 66, 90, 102, 120, 133, 150]] = 3, -4, 3, -5, 9, -6, 6, 12, -60, 5
    return replace(record, values=record.values + np.cumsum(steps))


def _wandering() -> Record:
    """Nothing shows for weeks which way is wet."""
    hours = np.arange(0, 38 * 24, 4)
    values = 30 + 2 * np.sin(hours / 17) + np.sin(hours / 5.3)
    return Record("", START_S + HOUR_S * hours, values)


_PLOTS = {
    "uneven": (_uneven, SoilSettings(dry_at=17)),
    "disturbed": (_disturbed, SoilSettings(dry_at=20, drying="falls")),
    "years": (_years, SoilSettings(dry_at=-15)),
    "jumpy": (_jumpy, SoilSettings(dry_at=-20, drying="rises")),
    "wandering": (_wandering, SoilSettings(dry_at=28.5)),
    "watered-often": (
        lambda: replace(_DRYING, water_at=0.25, demand=0.025, interval_s=7200).record(24, 5),
        SoilSettings(),
    ),
    "slow": (
        lambda: replace(_DRYING, demand=0.006, interval_s=6 * HOUR_S, water_at=0).record(45, 6),
        SoilSettings(dry_at=11, drying="falls"),
    ),
    "flat-and-undated": (
        lambda: Record("", 6 * HOUR_S * np.arange(56), np.full(56, 25.0)),
        SoilSettings(dry_at=20, drying="falls"),
    ),
}


def _stretches(record: Record, count: int) -> Iterator[Record]:
    return (_only(record, part) for part in np.array_split(np.arange(len(record.values)), count))


@pytest.mark.parametrize("plot", _PLOTS)
def test_a_hard_plot_matches_the_reference(on_virtual: OnVirtual, plot: str) -> None:  # noqa: F811
    make_record, settings = _PLOTS[plot]
    both = Lockstep(on_virtual(_NAME).client, settings)
    for number, stretch in enumerate(_stretches(make_record(), 12)):
        both.play(stretch)
        if number % 5 == 0:
            both.expect_series()
    both.expect_series()


def _drawn_plot(seed: int) -> tuple[Record, SoilSettings]:
    """A coarse probe is read at whole hours or near them, so readings and times often lie exactly
    on a limit. The soil dries, is watered, and has dips that last for hours."""
    draws = np.random.default_rng(seed)
    usual_h, days = draws.choice([1, 2, 4]), draws.choice([8, 16, 24, 34])
    steps_h = draws.choice([usual_h, 1, 12, 13, 14], 24 * days, p=[0.9, *[0.025] * 4])
    hours = (hours := np.cumsum(steps_h))[hours < 24 * days]
    count, quantum = len(hours), draws.choice([1 / 64, 1 / 4, 1])

    def events(share: float, size: float) -> np.typing.NDArray[np.float64]:
        return draws.exponential(size, count) * (draws.random(count) < share)

    dips = np.convolve(events(0.04, 2), np.ones(draws.integers(1, 5)))[:count]
    values = np.cumsum(events(0.015, 4) - events(0.004, 5)) - hours * draws.uniform(-0.01, 0.05)
    values += draws.choice([0, 1]) * -dips + draws.normal(0, draws.choice([0.02, 0.2]), count)
    values = draws.choice([1, -1, 1 / 16]) * np.rint(values / quantum) * quantum + 40
    times_s = START_S + HOUR_S * hours + draws.choice([0, 0, 0, 60], count) * draws.choice([0, 1])
    drying = draws.choice(["auto", "auto", "falls"])
    return Record("", times_s, values), SoilSettings(
        dry_at=draws.choice(values), drying=str(drying)
    )


@pytest.mark.parametrize("seed", [60, 67, 96, 158, 181, 197])
def test_a_drawn_plot_matches_the_reference(on_virtual: OnVirtual, seed: int) -> None:  # noqa: F811
    """Of the first 400 seeds, these together put the most rules to the test."""
    record, settings = _drawn_plot(seed)
    both = Lockstep(on_virtual(_NAME).client, settings)
    for stretch in _stretches(record, 5):
        both.play(stretch)
    both.expect_series()


def test_it_finds_which_way_is_wet_when_the_reference_does(on_virtual: OnVirtual) -> None:  # noqa: F811
    """In these short records, a faint trend and a few jumps may each point either way."""
    client, draws = on_virtual(_NAME).client, np.random.default_rng(8)
    times_s = START_S + 2 * HOUR_S * np.arange(9 * 12)
    for _ in range(10):
        jumps = draws.normal(0, 2, len(times_s)) * (draws.random(len(times_s)) < 0.03)
        values = 25 + np.cumsum(draws.normal(draws.normal(0, 0.01), 0.1, len(times_s)) + jumps)
        Lockstep(client, SoilSettings()).play(Record("", times_s, values))


def test_a_jump_after_a_power_cut_is_not_joined_up(on_virtual: OnVirtual) -> None:  # noqa: F811
    """The clock does not show how long the power was off, but the size of the jump does."""
    both = Lockstep(on_virtual(_NAME).client, SoilSettings(dry_at=10, drying="falls"))
    jumps = np.cumsum([0, 0, 0, 0, 0.2, -0.7, 1.1, -1.6, 2.2, -3, 5, -5])
    for jump, stretch in zip(jumps, _stretches(_DRYING.record(13), len(jumps)), strict=True):
        both.play(replace(stretch, values=stretch.values + jump), after_outage=True)
    both.expect_series()


def test_the_range_keeps_within_its_limits(on_virtual: OnVirtual) -> None:  # noqa: F811
    """It would take months of forecasts to reach them, so its two ends start beyond them."""
    make_record, settings = _PLOTS["slow"]
    both = Lockstep(on_virtual(_NAME).client, settings)
    state = np.frombuffer(both.replay.save()[1], "<f4").copy()
    state[[PLACES["drier"], PLACES["wetter"]]] = 0.125, 20
    both.replay.restore((b"", state.tobytes()))
    both.reference.forecaster.widths = {-1: 0.125, 1: 20}
    both.play(make_record().until(START_S + 18 * DAY_S))


def test_a_new_threshold_is_heeded_at_once(in_field: InField) -> None:  # noqa: F811
    """The probe is unplugged, so that no later reading can do it. The plot dries by 1% a day."""
    field = in_field("changing `dry_at`", fault="no-sensor")
    settings, record = SoilSettings(dry_at=1), _DRYING.record(17)
    hour = 19  # which is past 2¹⁶ s into the day
    record = record.until(START_S + 16 * DAY_S + hour * HOUR_S)
    record = replace(record, times_s=record.times_s + 2**14 * DAY_S)  # to a day past 2¹⁵
    both = Lockstep(field.client, settings)
    both.play(record)
    state = JobState(both.replay.save(), 17, (), 0, int(record.times_s[-1]))
    plot = np.frombuffer(state.arrays[1], "<f4").copy()
    plot[PLACES["watered"]] = 1  # which hides the day's hours to dry, but not those of a change
    state = replace(state, arrays=(state.arrays[0], plot.tobytes()))
    field.deploy(state=state, settings=settings.settings())
    live = field.run_until(lambda live: live.alarms, "it misses that the probe is gone")
    known = [name for name, value in live.measurements.items() if not np.isnan(value)]
    assert (live.phase, known) == ("no_probe", ["days_learned"]), (
        f"with no probe, it is {live.phase}, and gives {live.measurements}"
    )
    alarms, reference = 1, both.reference
    reading = record.values[-1]
    for dry_at in (reading + 2, reading + 3, -reading - 3, reading - 0.2, reading - 1.5):
        when, needed_water = f"with `dry_at` at {dry_at:.1f}%", reference.needs_water
        reference.change_dry_at(dry_at)
        sign = "minus" if dry_at < 0 else "plus"
        field.client.request("change", dry_at=abs(float(dry_at)), dry_at_sign=sign)
        alarms += reference.needs_water != needed_water
        assert field.live().alarms == alarms, f"{when}, an alarm is missing, or is needless"
        found = both.expect_state(when, endless.read_saved(field.client, lambda _: None).arrays[1])
        if hours := reference.report()["hours_to_dry"]:
            assert found["hours_to_dry"] - hour == pytest.approx(hours, rel=0.01), (
                f"{when}, the plot is to be dry at {found['hours_to_dry']} hours past midnight"
            )


def test_the_state_of_another_release_is_upgraded_or_left_alone(on_virtual: OnVirtual) -> None:  # noqa: F811
    replay = Replay(on_virtual(_NAME).client, SoilSettings().settings())
    reading = Samples(np.full((1, 1), 25.0), times_s=np.array([START_S]))
    assert np.isnan(replay.phase()[1]["moisture"]), "it reports a moisture before any reading"
    plot = replay.save()[1]
    for version in (1, 3):
        before = np.frombuffer(plot, "<f4").copy()
        errors = [PLACES[name] for name in ("line_error", "regression_error", "no_change_error")]
        before[[PLACES["version"], *errors]] = version, 7, 5, 3
        replay.restore((b"", before.tobytes()))
        played, after = replay.play_all([reading]), np.frombuffer(replay.save()[1], "<f4")
        if version == 1:
            assert after[[PLACES["version"], *errors]].tolist() == [2, 3, 5, 3], (
                "in a state of version 1, the line's error must start as that of no change"
            )
        else:
            assert played.phase == "newer_format", f"with a newer state it is {played.phase}"
            assert (after == before).all(), "it changed a state of a newer version"

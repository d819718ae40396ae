"""What it reports, and when, is what docs/vibration.md says."""

import struct

import numpy as np
import pytest

from hil.files.samples import Recording, Samples
from hil.learners.vibration.machine import Run, from_time
from hil.learners.vibration.monitor import Monitor
from hil.learners.vibration.suite.lockstep import PLACES
from hil.learners.vibration.suite.small_machine import (
    A_MINUTE,
    MACHINE,
    TRAINING,
    altered,
    trained,
)
from hil.procedures.raw_requests import refused_key
from hil.procedures.replay import Replay
from hil.protocol.tensors import list_tensors
from hil.radio.messages import decode
from hil.suite.virtual import OnVirtual, on_virtual  # noqa: F401

_NAME = "the times and figures of its reports"


def test_a_heartbeat_has_the_latest_and_the_hourly_score(on_virtual: OnVirtual) -> None:  # noqa: F811
    monitor = Monitor(on_virtual(_NAME).client, MACHINE.settings().changed(heartbeat_s=600))
    monitor.learn(TRAINING)
    runs = [Run(1.0, 1210)]
    outcome = monitor.watch(MACHINE.recording("", runs, take=1, bearing=from_time(900, 0.5)))
    hourly = [0.0]
    for score in outcome.scores:
        hourly.append(hourly[-1] + (score - hourly[-1]) / 3600)
    beats = [(each.time_s, decode(each.message)) for each in outcome.uplinks]
    beats = [(time_s, beat) for time_s, beat in beats if "hourly_score" in beat]
    assert [time_s for time_s, _ in beats] == [0, 600, 1200], f"its heartbeats are {beats}"
    for (time_s, beat), phase in zip(beats[1:], ("watching", "alarm"), strict=True):
        due = phase, len(MACHINE.speeds), outcome.scores[time_s - 1], hourly[time_s]
        found = tuple(beat[key] for key in ("phase", "states", "score", "hourly_score"))
        assert found == pytest.approx(due, abs=0.0051), f"a heartbeat says {found}, not {due}"
    due_metrics = {
        "states": len(MACHINE.speeds), "learned_s": len(monitor.training[0].scores),
        "unlearned_percent": 0, "score": outcome.scores[-1], "hourly_score": hourly[-1],
    }  # fmt: skip
    metrics = monitor.replay.phase()[1]
    assert metrics == pytest.approx(due_metrics, abs=1e-3), f"{metrics} should be {due_metrics}"


def test_an_alarm_clears_after_five_calm_minutes(on_virtual: OnVirtual) -> None:  # noqa: F811
    monitor = trained(on_virtual(_NAME).board)
    runs = [Run(1.0, 400)]
    outcome = monitor.watch(MACHINE.recording("", runs, take=1, bearing=lambda s: 1.0 * (s < 50)))
    calm = [n for n, score in enumerate(outcome.scores, 1) if n > 50 and score < 0.8]
    last = outcome.uplinks[-1]
    assert decode(last.message)["type"] == "vibration-cleared", "the alarm was never cleared"
    assert last.time_s == calm[299] - 1, f"it cleared at {last.time_s} s, not at {calm[299]} s"


@pytest.mark.parametrize(("value", "phase"), [(0, "sensor-stuck"), (1e13, "sensor-missing")])
def test_a_sensor_fault_is_reported_after_ten_seconds(
    on_virtual: OnVirtual,  # noqa: F811
    value: float,
    phase: str,
) -> None:
    """It is withdrawn after six times as long."""
    monitor = trained(on_virtual(_NAME).board)

    def faulty_for(fault_s: int, seconds: int) -> Recording:
        recording = MACHINE.recording("", [Run(1.0, seconds)], take=1)
        return altered(recording, lambda g: g[: round(fault_s * MACHINE.rate_hz), 0].fill(value))

    assert not monitor.watch(faulty_for(9, 20)).sensor_reports, "9 s of a fault were reported"
    monitor.watch(faulty_for(10, 11))
    assert monitor.replay.phase()[0] == phase, f"after 10 s of a fault it is not {phase}"
    heartbeat = monitor.replay.play_all(faulty_for(1, 1).pieces()).uplinks[0]
    assert decode(heartbeat.message)["phase"] == "sensor-fault", "a heartbeat hides the fault"
    last_s = monitor.watch(faulty_for(20, 90)).uplinks[-1].time_s
    assert 79 <= last_s <= 80, f"a fault that ended at 20 s was withdrawn at {last_s} s"


def test_the_margin_and_the_window_are_heeded(on_virtual: OnVirtual) -> None:  # noqa: F811
    client, scores = on_virtual(_NAME).client, []
    for margin in (1, 2.5):
        monitor = Monitor(client, MACHINE.settings().changed(margin=margin))
        monitor.learn(TRAINING)
        scores.append(
            margin * np.array(monitor.watch(MACHINE.recording("", A_MINUTE, take=1)).scores)
        )
    assert np.allclose(*scores), "the margin does not divide the scores"
    assert refused_key(client, "configure rate=100 window=0.31") == "window", "31 samples sufficed"
    replay = Replay(client, MACHINE.settings().changed(rate=100.0, window=0.77).settings())
    records = replay.play(TRAINING.pieces(), start_s=10**8)
    ends = [struct.unpack_from("<IH", record) for record in records]
    due = [divmod(10**11 + 770 * n, 1000) for n in range(1, TRAINING.frames // 77 + 1)]
    assert ends == due, "the windows' records have the wrong times"


def test_no_window_spans_two_replays(on_virtual: OnVirtual) -> None:  # noqa: F811
    """The command `replay` is itself a gap, whatever the flags of the next `feed`."""
    client, settings = on_virtual(_NAME).client, MACHINE.settings()
    client.request("configure", **settings.settings())
    for _ in range(2):
        client.request("replay")
        client.request("feed", data=bytes(2 * settings.channels * (settings.window_frames - 1)))
    assert client.status().step == 0, "it joins the frames of two replays in one window"


def test_it_learns_for_ten_minutes_after_the_order_normal(on_virtual: OnVirtual) -> None:  # noqa: F811
    monitor = trained(on_virtual(_NAME).board)
    monitor.accept(MACHINE.recording("a new speed", [Run(1.25, 60)], take=1))
    played = monitor.replay.play_all(MACHINE.recording("", [Run(1.25, 610)], take=2).pieces())
    assert played.scores.count(0) == 600, f"it learned for {played.scores.count(0)} s"


@pytest.mark.parametrize(("windows", "learn_s"), [(2**24 - 4, 0), (86_395, 86_400)])
def test_it_counts_the_windows_of_a_long_life(
    on_virtual: OnVirtual,  # noqa: F811
    windows: int,
    learn_s: int,
) -> None:
    """A month of the shortest windows is past 2²⁴, where adding 1 to a float changes nothing."""
    client, forgotten = on_virtual(_NAME).client, 70_000
    settings = MACHINE.settings().changed(learn_s=learn_s)
    replay = Replay(client, settings.settings())
    replay.play_all(MACHINE.recording("", [Run(1.0, 10)]).pieces())
    weights, state, *_ = replay.save()
    status = next(each for each in list_tensors(client) if each.name == "status")
    floats = np.frombuffer(state, "<f4").copy()
    for name, count in (("learned", windows), ("seen", windows), ("forgotten", forgotten)):
        floats[status.offset // 4 + PLACES[name]] = count
    replay.restore((weights, floats.tobytes()))
    played = replay.play_all(MACHINE.recording("", [Run(1.0, 20)], take=1).pieces())
    counted, due = played.measurements["learned_s"], learn_s or windows + 20
    assert np.float32(counted) == due, f"it has learned for {counted:,.0f} s, and not {due:,}"
    percent = played.measurements["unlearned_percent"]
    assert percent == pytest.approx(100 * forgotten / due, rel=1e-3), (
        f"it has forgotten {forgotten:,} of {due:,} windows, and calls that {percent}%"
    )


def test_a_steps_time_includes_all_its_blocks(on_virtual: OnVirtual) -> None:  # noqa: F811
    """The last of this window's hundreds of blocks is a few percent of the work."""
    client = on_virtual(_NAME).client
    replay = Replay(client, MACHINE.settings().changed(rate=16_000.0, window=1.0).settings())
    noise = np.random.default_rng(1).integers(-999, 999, (32_000, MACHINE.channels), np.int16)
    work_us = replay.play_all([Samples(noise)]).work_us
    steps_us = sum(step.us for step in client.steps(1))
    assert steps_us > work_us / 4, f"its steps took {steps_us} us, and `feed` reports {work_us}"

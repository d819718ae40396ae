"""A live job gets the right samples, grows old, and is restored and restarted."""

import math
import struct

from hil.procedures import endless
from hil.procedures.endless import JobState
from hil.procedures.job_fixture import answer
from hil.procedures.raw_requests import ask
from hil.suite.stream.example import ReferenceReplay
from hil.suite.stream.field import Field, InField
from hil.virtual.signal import Signal

_LATEST_START_S, _LAST_STEP = 3_899_000_000, 10**9 - 1
_MOST_SLOTS = 32
_ACCELEROMETER_UNIT = 0.000122
_ADC_NOISE_COUNTS = 8


def check_live_samples(field: Field) -> None:
    """The board says how many frames it has fed to the learner, and what the last one was."""
    plan, frames = field.example.plan, 0
    field.deploy(signal=field.example.signal)
    signal = Signal(field.virtual.flash)
    assert signal.is_there()
    skipped = list(range(int(10 * plan.rate_hz)))  # the sensor starts a little after the signal
    for _ in range(6):
        while (reply := field.client.request("live")).integer("frames") == frames:
            field.expect_scores("with the example as its signal")
        frames, unit = reply.integer("frames"), abs(reply.real("unit"))
        fed = [value for (value,) in struct.iter_unpack("<f", reply.data("last_frame"))]
        if plan.rate_hz:
            times_s = {n: field.start_s + (n + frames - 1) / plan.rate_hz for n in skipped}
        else:
            last_s = reply.integer("time_s") // plan.period_s * plan.period_s
            times_s = {n: max(field.start_s, last_s - n * plan.period_s) for n in (0, 1)}
        counts = 1 if plan.rate_hz else _ADC_NOISE_COUNTS
        skipped = [n for n, s in times_s.items() if _agree(fed, signal.at(s), unit, counts)]
        assert skipped, (
            f"frame {frames:,} of the live job was {[round(value, 4) for value in fed]}, and a "
            "replay of the same signal has another. Look in the driver for a wrong order of "
            "channels, a wrong unit, or frames that are lost or read twice. The signal must also "
            "be within the sensor's range."
        )


def _agree(fed: list[float], frame: list[float], unit: float, counts: int) -> bool:
    """A sensor gives 16 bits. It cannot give NaN, which stands for an empty cell of a recording."""
    clipped = (min(max(value / unit, -32768), 32767) for value in frame)
    return not any(abs(a / unit - b) > counts for a, b in zip(fed, clipped, strict=True))


def test_the_live_samples_are_those_of_a_replay(in_field: InField) -> None:
    check_live_samples(in_field("live samples", fast_world=False))


def test_it_outlives_its_sensors_faults(in_field: InField) -> None:
    field = in_field("a sensor that fails", stepped=True)
    field.deploy()
    is_imitated = not field.example.learner.bypass_driver
    unit = field.client.request("live").real("unit")
    if is_imitated and math.isclose(unit, _ACCELEROMETER_UNIT, rel_tol=1e-4):
        for fault in ("nack", "fifo-overrun", "sensor-reset"):
            field.virtual.restart(fault=fault)
            gaps = field.live().gaps
            field.run_until(
                lambda live, least=gaps + 2: live.gaps >= least,  # type: ignore[misc]
                f"under the fault {fault}, it does not notice lost samples, or not a second time",
            )
            field.expect_scores(f"under the fault {fault}")
    field.virtual.restart(fault="no-sensor")
    field.run_until(
        lambda live: not live.sensor and "samples-lost" in field.troubles(),
        "with its sensor unplugged, it does not report samples-lost",
    )
    endless.give_order(field.client, "restart")  # With no sensor, it then learns nothing.
    for order in endless.read_orders(field.client):
        reply = ask(field.client, f"order what={order}")
        assert reply.word == "ok" or "reason" in reply.keys, f"`{order}` is refused with no reason"
    field.virtual.restart(fault=None)
    field.expect_scores("once its sensor is plugged in again")


def test_an_old_job_fills_every_slot_and_goes_on(in_field: InField) -> None:
    """It starts in the year 2093, a few scores before their count wraps."""
    field = in_field("a job's slots, clock and count of steps wrapping", stepped=True)
    client = field.client
    fresh = field.example.start(client).save()
    field.deploy(state=JobState(fresh, _LAST_STEP - 2, (), 10**8, _LATEST_START_S))
    field.run_until(lambda _: client.status().step < 10**8, "its count of steps never wraps")
    saved = [client.request("checkpoint") for _ in range(_MOST_SLOTS + 2)]
    slots, before = {each.integer("slot") for each in saved}, field.live()
    assert len(slots) > 2 or before.ten_year_s > 3000, "its checkpoints wear out the same two slots"
    client.request("change")
    field.virtual.restart("poweron")
    after, status = field.live(), client.status()
    assert status.resumed_step >= saved[-1].integer("step") and not status.fallback, (  # noqa: PT018
        f"once every slot had been used, a power cut took it back to step {status.resumed_step}"
    )
    assert (after.power_cuts, after.troubles & ~1) == (1, before.troubles), (
        f"after a power cut it counts {after.power_cuts} of them, and reports {field.troubles()}"
    )
    assert after.time_s >= before.time_s and after.deployed_s == field.start_s - 10**8, (  # noqa: PT018
        f"a power cut moved its clock from {before.time_s:,} to {after.time_s:,}, or lost its age"
    )
    field.expect_scores("after the power cut")


def test_a_restored_job_can_be_restarted_and_exported(
    in_field: InField, reference_replay: ReferenceReplay
) -> None:
    field = in_field("restoring, restarting and exporting a live job", stepped=True)
    client, history = field.client, [(10**5 * n, n / 2) for n in range(1, 301)]
    field.deploy(state=JobState(reference_replay.state, history[-1][0], history, 10**7, 0))
    restored = client.history()  # which has room for 256 points, so it has merged some
    assert restored[0].step <= 10**6 and client.status().step >= history[-1][0], (  # noqa: PT018
        "a restored job does not have the scores that it was given"
    )
    exported = endless.read_saved(client, lambda _: None)
    assert [*map(len, exported.arrays)] == [*map(len, reference_replay.state)], (
        "the export of a live job does not hold its whole state"
    )
    assert answer(client, "checkpoint", kept=True) == "no-checkpoint"
    for order in endless.read_orders(client).keys() - {"restart"}:
        code = answer(client, "order", what=order)
        assert code in ("ok", "bad-argument"), f"the order `{order}` is answered {code}"
    for _ in range(2):  # A repeated order must not replace the checkpoint that the first one kept.
        endless.give_order(client, "restart")
    for _ in range(_MOST_SLOTS + 2):
        client.request("checkpoint")
    field.virtual.restart()
    assert client.status().step < exported.step, "after the order `restart`, it has its old scores"
    if field.live().restarted_s or field.live().ten_year_s <= 3000:  # it has a slot to spare
        kept = endless.read_saved(client, lambda _: None, before_restart=True)
        assert kept.step >= exported.step, "the checkpoint from before a restart was overwritten"

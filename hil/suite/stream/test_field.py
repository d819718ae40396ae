"""A live job gets the right samples, grows old, and is changed, restored and restarted."""

import math
import struct
from collections.abc import Iterator

from hil.procedures import endless
from hil.procedures.endless import JobState
from hil.procedures.job_fixture import answer
from hil.procedures.raw_requests import ask, expect_answers, refused_key
from hil.protocol.frames import Value
from hil.protocol.settings import Scalar, SettingSpec
from hil.suite.stream.example import ReferenceReplay
from hil.suite.stream.field import Field, InField
from hil.virtual.signal import Signal

_LATEST_START_S, _LAST_STEP = 3_899_000_000, 10**9 - 1
_JOURNAL_RECORDS, _MOST_SLOTS = 224, 32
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
    field = in_field("a sensor that fails")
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


def test_an_old_job_fills_every_ring_and_goes_on(in_field: InField) -> None:
    """It starts in the year 2093, a few scores before their count wraps."""
    field = in_field("a job's rings, clock and count of steps wrapping")
    client = field.client
    fresh = field.example.start(client).save()
    field.deploy(state=JobState(fresh, _LAST_STEP - 2, (), 10**8, _LATEST_START_S))
    field.run_until(lambda _: client.status().step < 10**8, "its count of steps never wraps")
    for number in range(1, _JOURNAL_RECORDS + 50):
        code = answer(client, "change")  # which writes the journal
        assert code == "ok", f"record {number} of the journal was not written: the answer is {code}"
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
        f"once the journal had wrapped, a power cut moved its clock from {before.time_s:,} to "
        f"{after.time_s:,}, or lost its age"
    )
    field.expect_scores("after the power cut")


def test_a_restored_job_can_be_restarted_and_exported(
    in_field: InField, reference_replay: ReferenceReplay
) -> None:
    field = in_field("restoring, restarting and exporting a live job")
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


def _other_values(row: SettingSpec, value: Value) -> Iterator[Scalar]:
    if row.choices:
        yield from (word for word in row.choices if word != value)
        return
    assert isinstance(value, int | float) and row.min is not None and row.max is not None  # noqa: PT018
    step = 1 if row.kind is int else min(max(abs(value), 1), row.max - row.min) / 64
    yield from (other for other in (value + step, value - step) if row.min <= other <= row.max)


def other_settings(field: Field) -> dict[str, Scalar]:
    """Returns a value other than the job's for each setting that has one."""
    now = endless.read_settings(field.client)
    rows = (row for row in field.client.settings() if row.name in now)
    return {row.name: other for row in rows for other in [*_other_values(row, now[row.name])][:1]}


def test_a_changed_setting_outlives_a_power_cut(in_field: InField) -> None:
    field = in_field("changing a live job")
    client = field.client
    field.deploy()
    expected, changeable = endless.read_settings(client), endless.changeable_settings(client)
    taken = list[str]()
    for name, value in {**other_settings(field), "seed": 77, "steps": 5, "workers": 1}.items():
        if value == expected.get(name):
            continue
        refused = refused_key(client, f"change {name}={value}".replace("e+", "e"))
        assert refused or name in changeable, f"{name} was changed, though it is not changeable"
        taken += [] if refused else [name]
    assert not (taken and field.has_settings(expected)), f"changing {taken} changed nothing"
    expected = endless.read_settings(client)  # The learner's `resolve` may have adjusted them.
    expect_answers(client, "with a live job", {
        "bad-argument": ["change checkpoint_s=59", "change checkpoint_s=604801", "order what=none"],
        "ok": [f"change utc_s={field.start_s}", "change checkpoint_s=604800",
               "change checkpoint_s=60"],
        "guarded": ["configure", "replay", "deploy time_s=2000000000"],
    })  # fmt: skip
    # This tries other settings in the job's place. The job must then come back as it was.
    keys = field.example.settings.settings()
    assert client.request("preflight", **keys).flag("sensor"), "`preflight` finds no sensor"
    client.load()
    field.expect_scores("after `preflight` and `load`")
    field.virtual.restart("poweron")
    assert field.has_settings(expected), (
        f"after its changes and a power cut, the job's settings are not {expected}"
    )
    before = field.live()
    after = field.run_until(
        lambda live: live.checkpoints > before.checkpoints + 2, "it never saves"
    )
    most = 3 + 2.2 * (after.time_s - before.time_s) / 60
    assert after.checkpoint_s == 60 and after.checkpoints - before.checkpoints <= most, (  # noqa: PT018
        f"told to save every 60 s, it did so {after.checkpoints - before.checkpoints} times in "
        f"{after.time_s - before.time_s} s"
    )

"""The live job gets every sample that its sensor gives, and is told of those that are lost."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from hil.files.samples import Samples
from hil.procedures import endless
from hil.procedures.job_fixture import answer
from hil.protocol.state import read_state
from hil.suite.stream.example import example  # noqa: F401
from hil.suite.stream.field import RADIO, WEEK_S, YEAR_2065_S, Field, InField, in_field  # noqa: F401
from hil.suite.stream.journal import rewrite_journal
from hil.suite.stream.sample_buffer import expect_sample_buffer
from hil.suite.virtual import on_virtual  # noqa: F401
from hil.virtual.signal import remove_signal

_SETTLE_FRAMES, _READ_GAP_S = 16, 0.25
_LEFT_TO_WRITE_S = 0.6  # of about 0.8 s, which is long enough for the FIFO to overflow
_UNIT = np.float32(0.122e-3)


def _run_to_second(field: Field, second: float) -> None:
    """Runs until this second of a minute on the world's clock, by which the faults are timed."""
    field.virtual.run_for((second - field.virtual.run_for(0).world_ms / 1000) % 60)


# Each fault comes once a minute. The seconds are the least and the most that it may then cost.
@pytest.mark.parametrize(
    ("fault", "lost_s"),
    [("fifo-overrun", (7.1, 7.7)), ("nack", (3, 4.7)), ("sensor-reset", (1, 2.7))],
)
def test_the_live_weights_are_those_of_a_replay_with_the_same_gaps(
    in_field: InField,  # noqa: F811
    fault: str,
    lost_s: tuple[float, float],
) -> None:
    field = in_field("lost samples", stepped=True, fault=fault)
    virtual, client, plan = field.virtual, field.client, field.example.plan
    counts = np.random.default_rng(1).integers(-30_000, 30_000, (round(110 * plan.rate_hz), 2))
    numbers = {(frame.astype(np.float32) * _UNIT).tobytes(): n for n, frame in enumerate(counts)}
    _run_to_second(field, 40)
    signal = Samples(counts.astype(np.int16), float(_UNIT))
    field.deploy_old(signal=signal)
    runs = dict[int, int]()  # the frames fed by the end of each run, by those skipped before it
    answers = set[bool]()
    for _ in range(98):
        age_s = virtual.run_for(0.9).board_ms / 1000 - field.start_s
        reply = client.request("live")
        frames, last = reply.integer("frames"), numbers.get(reply.data("last_frame"))
        assert last is not None, f"frame {frames} of the live job is not one of its signal's"
        if 0 < age_s < 10:
            late_s = age_s - last / plan.rate_hz
            assert late_s < _READ_GAP_S + 0.05, f"its last frame is {late_s:.2f} s old"
        runs[last + 1 - frames] = frames
        answers.add(reply.flag("sensor"))
    skipped, ends = [*runs], [0, *runs.values()]
    gaps_s = [round((later - earlier) / plan.rate_hz, 1) for earlier, later in pairwise(skipped)]
    assert len(gaps_s) == 2 and all(lost_s[0] <= s <= lost_s[1] for s in gaps_s), (  # noqa: PT018
        f"the fault came twice, and it lost {gaps_s} s of samples"
    )
    assert _SETTLE_FRAMES <= skipped[0] <= _SETTLE_FRAMES + 10, (
        f"it drops the first {skipped[0]} frames, and the sensor takes {_SETTLE_FRAMES} to settle"
    )
    if fault != "sensor-reset":  # after which it is soon started again
        assert (False in answers) == (fault == "nack"), f"under that fault, `sensor` is {answers}"
    field.expect("after two gaps", gaps=2, troubles=4, sensor=True)
    live = client.status().step, client.hash().sha256
    client.discard()
    pieces = [
        replace(signal, values=signal.values[offset + begin : offset + end], gap=True)
        for offset, (begin, end) in zip(skipped, pairwise(ends), strict=True)
    ]
    scores = field.example.start(client).play_all(pieces).scores
    assert (len(scores), client.hash().sha256) == live, (
        "the live job's weights are not those of a replay of the same frames, with the same gaps"
    )


@pytest.mark.parametrize(
    ("sensor", "channels", "rate"), [("accelerometer", 3, 3332), ("microphone", 1, 16_000)]
)
def test_it_loses_nothing_at_its_top_rate(
    in_field: InField,  # noqa: F811
    sensor: str,
    channels: int,
    rate: int,
) -> None:
    """It goes on reading while it writes a checkpoint and talks to the modem."""
    field = in_field("the top rates", stepped=True, weak_flash=True)
    virtual, client = field.virtual, field.client
    settings = field.example.settings.changed(sensor=sensor, channels=channels, rate=float(rate))
    expect_sample_buffer(field, settings, 4000 if sensor == "microphone" else 682)
    field.deploy(RADIO, settings=settings.settings(), checkpoint_s=WEEK_S)
    remove_signal(virtual.flash)
    virtual.restart()  # The sensor now feels the built-in machine, which is quicker to compute.
    began_ms = virtual.run_for(1).board_ms
    before = client.request("live").integer("frames")
    virtual.impose(modem_script=["", *["+VER: ERROR\r\n"] * 3])  # It is silent for three seconds.
    client.request("radio", region="US915")
    virtual.impose(modem_script=None)
    for verb, keys in (("checkpoint", {}), ("radio", {"region": "US915"}), ("checkpoint", {})):
        client.request(verb, **keys)
    seconds = (virtual.run_for(1).board_ms - began_ms) / 1000
    fed_s = (client.request("live").integer("frames") - before) / rate
    field.expect(f"at {rate} Hz", gaps=0, troubles=0, sensor=True)
    assert abs(fed_s - seconds) < 0.06, f"in {seconds:.2f} s, it was fed {fed_s:.2f} s of samples"
    exported = endless.read_saved(client, lambda _: None).arrays  # which checks their CRC
    assert [*map(len, exported)] == [*map(len, read_state(client))], "its export is cut short"
    for fault, answers in ((None, True), ("no-sensor", False)):
        virtual.restart(fault=fault)
        client.load()
        assert not client.status().fallback, f"at {rate} Hz, it cannot load its own checkpoint"
        found = client.request("preflight", **settings.settings()).flag("sensor")
        assert found == answers, f"under the fault {fault}, `preflight` says sensor={found:d}"


def test_samples_after_a_gap_are_not_joined_to_those_held(in_field: InField) -> None:  # noqa: F811
    """The gap comes while a checkpoint is being written, so the learner cannot be fed. The sensor
    must then be left to overflow, which is a second gap."""
    field = in_field("a gap during a checkpoint", stepped=True)
    virtual, client = field.virtual, field.client
    settings = field.example.settings.changed(sensor="accelerometer", channels=3, rate=3332.0)
    field.deploy(settings=settings.settings(), checkpoint_s=WEEK_S)
    remove_signal(virtual.flash)
    delay_ms = round(53_000 - virtual.run_for(0).world_ms) % 60_000
    virtual.restart(fault="fifo-overrun", boot_delay_ms=delay_ms)
    began_ms = virtual.run_for(0.1).world_ms
    client.request("checkpoint")
    takes_s = (virtual.run_for(0).world_ms - began_ms) / 1000
    _run_to_second(field, 59 - takes_s + _LEFT_TO_WRITE_S)
    field.expect("before the fault", gaps=0)
    client.request("checkpoint")
    virtual.run_for(0.1)
    field.expect("after a gap early in a checkpoint", gaps=2, sensor=True)


def test_a_missing_sensor_is_reported_after_ten_tries(in_field: InField) -> None:  # noqa: F811
    """It is tried once a second."""
    field = in_field("a missing sensor", stepped=True, fault="no-sensor")
    field.deploy_old()
    field.virtual.run_for(8.9)
    field.expect("after nine tries", phase="learning", sensor=False, alarms=0, gaps=0, troubles=4)
    field.virtual.run_for(0.2)
    live = field.expect("after ten tries", phase="sensor-missing", alarms=1)
    (alarm,) = field.example.decode(live.waiting)
    assert (alarm["sensor"], alarm["axis"]) == ("missing", "x"), f"its alarm is {alarm}"
    for fault in ("no-sensor", "nack"):
        _run_to_second(field, 55)
        rewrite_journal(field.virtual, troubles=16)
        field.virtual.restart(fault=fault)
        _run_to_second(field, 57 + _READ_GAP_S + 0.05)  # The bus has then failed for one read.
        field.expect(f"under the fault {fault}, with another flag set", troubles=16 + 4)
    field.client.discard()
    field.client.request("configure", rate=100)
    code = answer(field.client, "deploy", time_s=field.start_s)
    assert (code, field.client.status().job) == ("bad-argument", "none"), (
        "it stores a job whose rate the sensor does not have"
    )

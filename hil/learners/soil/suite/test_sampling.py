"""The live job reads its probe once at each multiple of its period, and learns as a replay does."""

import struct

import numpy as np

from hil.files.samples import Samples
from hil.learners.soil.settings import SoilSettings
from hil.procedures import endless
from hil.radio import messages
from hil.suite.stream.example import example  # noqa: F401
from hil.suite.stream.field import FAST_RADIO, SENDING_S, WEEK_S, YEAR_2065_S, InField, in_field  # noqa: F401
from hil.suite.stream.journal import read_journal
from hil.suite.stream.sample_buffer import expect_sample_buffer
from hil.suite.virtual import on_virtual  # noqa: F401


def test_each_reading_is_taken_once_and_on_time(in_field: InField) -> None:  # noqa: F811
    """The soil gets wetter twice. Only the first time follows a power cut, which the learner must
    be told of. The clock is also put back, and the job is restarted."""
    field = in_field("the times of readings", stepped=True)
    virtual, client, period_s = field.virtual, field.client, field.example.plan.period_s
    periods = np.arange(0, 20, 0.25)
    millivolts = 2400 + periods - 300 * (periods >= 6.25) - 300 * (periods >= 12.25)
    signal = Samples(millivolts[:, None], times_s=periods * period_s)
    replayed = Samples(millivolts[:1, None], times_s=np.array([YEAR_2065_S + WEEK_S]))
    field.example.start(client).play_all([replayed])  # whose time must not linger
    field.deploy_old(signal=signal)
    readings, time_s, frames = list[Samples](), field.start_s, 0
    for number in range(17):
        if number in (3, 7, 15):
            client.request("checkpoint")
            if number == 15:
                utc_s = field.live().time_s - 3 * period_s // 2
                client.request("change", utc_s=utc_s - read_journal(virtual).zone_s)
                field.expect("once a host has put its clock back", time_s=utc_s)
                client.request("checkpoint")
            virtual.restart("poweron" if number == 7 else "software")
            frames = 0
        if number:
            time_s = field.next_reading_s(time_s)
            field.run_to(time_s - field.live().time_s + virtual.run_for(0).board_s - 0.01)
            taken = client.request("live").integer("frames")
            assert taken == frames, f"it takes a reading before number {number + 1} is due"
        virtual.run_for(0.02)
        reply, frames = client.request("live"), frames + 1
        assert (reply.integer("frames"), reply.flag("sensor")) == (frames, True), (
            f"it does not take reading {number + 1} once, when it is due"
        )
        values = np.array([struct.unpack("<f", reply.data("last_frame"))], np.float32)
        readings.append(Samples(values, times_s=np.array([time_s]), time_lost=number == 7))
    live = endless.read_saved(client, lambda _: None).arrays

    virtual.impose(fault="no-sensor")
    field.feed_a_while()
    field.expect("with its probe unplugged", sensor=False, phase="no_probe", troubles=1 + 4)
    virtual.restart()
    field.expect("with its probe unplugged, after a reset", sensor=False)
    client.discard()
    replay = field.example.start(client)
    replay.play_all(readings)
    assert replay.save() == live, (
        "the live job's state is not that of a replay of its readings. The learner was given a "
        "wrong time, or was not told of a power cut, or was told twice."
    )


def test_it_needs_room_for_one_reading(in_field: InField) -> None:  # noqa: F811
    field = in_field("the buffer for samples", stepped=True, weak_flash=True)
    expect_sample_buffer(field, field.example.settings, 1)


def test_a_new_threshold_holds_at_once(in_field: InField) -> None:  # noqa: F811
    field = in_field("changing the threshold and the period", stepped=True)
    field.deploy_old()
    field.client.request("change", dry_at=99, every_min=10)
    field.expect("with a threshold above its reading", phase="water_soon", alarms=1)
    field.virtual.run_for(1800)
    frames = field.client.request("live").integer("frames")
    assert frames == 3, f"told to read every 10 minutes, it took {frames} in half an hour"


def test_a_first_threshold_needs_no_sign(in_field: InField) -> None:  # noqa: F811
    """A downlink can set only one number."""
    field = in_field("the first threshold of a job", stepped=True)
    field.deploy(FAST_RADIO, settings=SoilSettings().settings())
    field.virtual.run_for(SENDING_S)
    assert endless.read_settings(field.client)["dry_at_sign"] == "none", "it invents a threshold"
    field.send_downlink(struct.pack(">BHf", 16, messages.setting_key("dry_at"), 0.5))
    found = SoilSettings.stored(endless.read_settings(field.client)).dry_at
    assert found == 0.5, f"told by radio that `dry_at` is 0.5, a job that had none has {found}"

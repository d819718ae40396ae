"""`feed` takes frames, and reports what came of them, as docs/reference/protocol.md says."""

import struct
import time

import numpy as np

from hil.files.samples import Samples
from hil.procedures.job_fixture import answer
from hil.procedures.signals import split
from hil.protocol.error_codes import RefusedError
from hil.protocol.frames import Value
from hil.radio.messages import is_alarm
from hil.suite.stream.field import YEAR_2065_S, InField

_LAST_STEP, _FEED_BYTES, _BLOCK_FRAMES = 10**9 - 1, 672, 32


def test_a_replay_keeps_time_whatever_the_samples_type(in_field: InField) -> None:
    """It begins in the year 2065, shortly before a heartbeat is due."""
    field = in_field("the times and types of a replay", of_library=True)
    example, plan, signal = field.example, field.example.plan, field.example.signal
    start_s = YEAR_2065_S - 40.999
    unit = 2.0 ** np.ceil(np.log2(np.abs(signal.values * signal.unit).max() / 32767))
    counts = np.rint(signal.values * signal.unit / unit).astype(np.int16)
    times_s = None if signal.times_s is None else signal.times_s - signal.times_s[0] + int(start_s)
    plays, states = [], set()
    for values, each in ((counts, unit), (counts * unit, 1), (counts * 4.0, unit / 4)):
        replay = example.start(field.client)
        plays.append(replay.play_all([Samples(values, each, times_s)], start_s=start_s))
        states.add(field.client.hash().sha256)
    whole, real, scaled = plays
    assert whole.scores == real.scores == scaled.scores and len(states) == 1, (  # noqa: PT018
        "the same samples teach it otherwise as int16, as float32, and with another `unit`"
    )
    for played, piece_bytes in ((whole, 2), (real, 4)):
        if times_s is None:
            piece = _FEED_BYTES // (piece_bytes * plan.channels)
            firsts = [at for at in range(len(counts)) if at % piece % _BLOCK_FRAMES == 0]
            blocks_s = np.array(firsts) / plan.rate_hz + start_s
            window = len(counts) // len(played.scores)
            ends = window * np.arange(1, len(played.scores) + 1)
            due_s = blocks_s[np.searchsorted(firsts, ends) - 1] - int(start_s)
            assert np.abs(due_s - 0.5 - played.times_s).max() < 0.502, (
                "a score's time is not that of the block in which its window ends"
            )
        else:
            blocks_s = times_s
            assert set(played.times_s) <= set(times_s - int(start_s)), "a score's time is wrong"
        every_s = int(example.settings.settings().get("heartbeat_s", 86_400))
        firsts_of_each = np.unique(blocks_s // every_s, return_index=True)[1]
        due = [int(time_s) - int(start_s) for time_s in blocks_s[firsts_of_each]]
        beats = [each.time_s for each in played.uplinks if not is_alarm(each.message)]
        assert beats == due, f"it sends heartbeats after {beats} s, and they are due after {due} s"
        alarms = 0
        for fields in example.decode(each.message for each in played.uplinks):
            alarms += "age_s" in fields
            said = fields["alarm_number"], fields.get("age_s"), fields.get("troubles")
            assert said in ((alarms % 8, 0, None), (alarms % 8, None, [])), (
                f"after {alarms} alarms, a replay sends {fields}"
            )


def test_feed_takes_each_frame_once(in_field: InField) -> None:
    field = in_field("the position of a replay", of_library=True)
    client, plan = field.client, field.example.plan
    frame = struct.pack("<I", 10**9) * (not plan.rate_hz) + bytes(2 * plan.channels)
    replay, position = field.example.start(client), 2**16 + 5
    times_s = None if plan.rate_hz else np.full(position, 10**9)
    replay.play_all([Samples(np.zeros((position, plan.channels), np.int16), times_s=times_s)])
    for behind, due in ((None, 4), (3, 1), (4, 0), (-1, 0), (2**16, 0), (-(2**16), 0), (0, 4)):
        keys = {} if behind is None else {"at": position - behind}
        taken = client.request("feed", data=4 * frame, **keys).integer("taken")
        position += due
        fed = client.request("fed")
        assert (taken, fed.integer("at")) == (due, position), (
            f"given four frames from {behind} before its position, it takes {taken}, and not {due}"
        )
        assert (fed.integer("us"), fed.data()) == (0, b""), "`fed` repeats what `feed` has reported"
    code = answer(client, "feed", ms=999, flags=3, s=2**32 - 1, at=2**32 - 1, data=frame)
    assert code == "ok", f"`feed` with the highest value of each key is answered {code}"

    for quiet in ([{"data": b"\0"}], [{"data": b"\0"}, {"data": frame}]):
        try:
            client.feed(quiet)
        except RefusedError:
            pass
        else:
            raise AssertionError("`fed` does not report that a quiet `feed` was refused")
        assert client.request("fed").integer("at") == position, "it goes on after a bad `feed`"


def test_feed_has_the_documented_defaults(in_field: InField) -> None:
    field = in_field("the defaults of `feed`", of_library=True)
    client, plan, outcomes = field.client, field.example.plan, []
    counts = np.random.default_rng(1).integers(-999, 999, (10, 20 * plan.channels), np.int16)
    defaults: dict[str, Value] = {"type": "int16", "unit": 1, "s": 0, "ms": 0, "flags": 0}
    for keys in ({}, defaults):
        replay, transcript = field.example.start(client), b""
        for day, row in enumerate(counts):
            timed = struct.pack("<Ih", 86_400 * day, row[0])
            data = row.tobytes() if plan.rate_hz else timed
            transcript += client.request("feed", data=data, **keys).data()
        outcomes.append((transcript, replay.save()))
    assert outcomes[0] == outcomes[1], f"`feed` does not default to {defaults}"


def test_the_steps_are_counted_and_timed(in_field: InField) -> None:
    """Their count wraps after 999,999,999."""
    field = in_field("the count and the times of steps", of_library=True)
    client, signal = field.client, field.example.signal
    signal = split(signal, [6000])[0]
    count = len(field.example.start(client).play_all([signal]).scores)
    for before_wrap in (None, min(2, count - 1)):
        replay = field.example.start(client)
        first_step = 0 if before_wrap is None else _LAST_STEP - before_wrap
        if first_step:
            client.request("scores", data=struct.pack("<If", first_step, 1))
        began_s = time.monotonic()
        played = replay.play_all([signal])
        elapsed_us = 1e6 * (time.monotonic() - began_s)
        scores, steps = played.scores[before_wrap:], client.steps(1)
        found = [step.loss for step in steps], client.status().step, client.history()[-1].step
        assert found == (scores[:64], len(scores), len(scores)), (
            f"{len(played.scores)} scores after step {first_step:,}, it is at step {found[1]:,} "
            "with other scores or another history"
        )
        if first_step:
            history = [(point.step, point.train_loss) for point in client.history()]
            assert history == [*enumerate(scores, 1)], "its history does not begin again at step 1"
        steps_us = sum(step.us for step in steps)
        assert 0 < steps_us <= played.work_us <= elapsed_us, (
            f"its steps took {steps_us} us of the {played.work_us} us that `feed` reports, in a "
            f"replay of {elapsed_us:.0f} us"
        )


def test_a_live_step_is_timed_without_the_waits_around_it(in_field: InField) -> None:
    """On this clock, the flash and the probe take time, and computing takes none."""
    field = in_field("the times of live steps", of_library=True, stepped=True, flash_clock=True)
    field.deploy_old()
    for _ in range(2):
        field.client.request("checkpoint")
        field.expect_scores("after a checkpoint")
    times_us = [step.us for step in field.client.steps(1)]
    assert not any(times_us), f"steps that took no time are reported as {times_us} us"

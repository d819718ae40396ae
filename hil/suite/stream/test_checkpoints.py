"""A live job writes its checkpoints when docs/field.md says, and lets a host read them."""

import math
from dataclasses import replace

import numpy as np

from hil.files.samples import Samples
from hil.procedures.raw_requests import expect_answers
from hil.procedures.store_format import (
    ARRAYS_AT,
    ARRAYS_CRC_AT,
    MORE_SLOTS_AT,
    Checkpoint,
    history,
)
from hil.protocol.state import read_state
from hil.suite.stream.field import WEEK_S, Field, InField
from hil.suite.stream.journal import read_journal, rewrite_journal

_ELAPSED_US_AT = 40  # from docs/reference/checkpoints.md
_ERASE_CYCLES, _AFTER_BOOT_S, _EXPORT_QUIET_S = 100_000, 10, 3


def _ten_year_s(slots: int) -> int:
    """An interval can hold two checkpoints, of which the regular one comes a sixteenth early."""
    return math.ceil(2 * 16 / 15 * 3652.5 * 86_400 / (_ERASE_CYCLES * slots))


def _with_dropouts(field: Field, seconds: float, *spans_s: tuple[float, float]) -> Samples:
    """Returns a healthy signal that is zero in these spans. A learner raises an alarm when each
    one begins, and another when it ends."""
    healthy, rate_hz = field.healthy_signal, field.example.plan.rate_hz
    times_s = np.arange(0, seconds, 1 / rate_hz if rate_hz else 60)
    values = healthy.values[np.arange(len(times_s)) % (len(healthy.values) if rate_hz else 1)]
    for from_s, to_s in spans_s:
        values[(from_s <= times_s) & (times_s < to_s)] = 0
    return Samples(values, healthy.unit, None if rate_hz else times_s)


def test_checkpoints_come_when_they_are_due(in_field: InField) -> None:
    """One comes a sixteenth before each interval ends. An alarm brings one forward, but only once
    in an interval, and not in the first seconds of a boot."""
    field = in_field("the times of checkpoints", of_library=True, stepped=True)
    virtual, interval_s = field.virtual, 272 * (1 + field.example.plan.period_s // 68)
    period_s, spans = interval_s * 15 // 16, ((0, 0.1), (2.2, 2.5))
    spans_s = [(interval_s * begin, interval_s * end) for begin, end in spans]
    signal = _with_dropouts(field, 3.6 * interval_s, *spans_s)
    field.deploy_old(signal=signal, checkpoint_s=interval_s)
    start_s, by_host_s = field.start_s, field.start_s + interval_s // 6
    field.run_to(by_host_s)
    field.client.request("checkpoint")
    field.run_to(start_s + 3.5 * interval_s)

    journal = read_journal(virtual)
    alarms_s = [alarm.time_s for alarm in journal.waiting_alarms]
    ages_us = [
        int.from_bytes(virtual.read(at + _ELAPSED_US_AT, 8), "little") for at in virtual.slots()
    ]
    found_s = [journal.deployed_s + us // 10**6 for us in reversed(ages_us)]
    story = (
        f"told to save every {interval_s} s, with alarms after {[s - start_s for s in alarms_s]} s "
        f"and `checkpoint` after {by_host_s - start_s} s, it saved after "
        f"{[s - start_s for s in found_s]} s"
    )
    assert len(alarms_s) >= 4 and len(found_s) >= 6, story  # noqa: PT018
    last_s, early_from_s = start_s - 1, start_s + _AFTER_BOOT_S
    for saved_s in found_s:
        regular_s = max(last_s, start_s) + period_s
        alarm_s = next((max(s, early_from_s) for s in alarms_s if s > last_s), math.inf)
        due_s = min(regular_s, alarm_s, by_host_s if by_host_s > last_s else math.inf)
        late_s = 1 if due_s == alarm_s else 0  # An alarm can come late in its second.
        assert due_s <= saved_s <= due_s + late_s, (
            f"{story}. One was due after {due_s - start_s} s."
        )
        early_from_s = int(alarm_s) + period_s if due_s == alarm_s else early_from_s
        last_s = saved_s
    field.expect("after its checkpoints", checkpoints=len(found_s), saved_s=last_s)


def test_its_checkpoints_spare_the_flash(in_field: InField) -> None:
    field = in_field("the intervals between checkpoints", of_library=True, stepped=True)
    field.deploy()
    shortest_s = _ten_year_s(2 + field.virtual.read_word(MORE_SLOTS_AT))
    field.expect("by default", ten_year_s=shortest_s, checkpoint_s=max(shortest_s, 300))
    field.deploy(checkpoint_s=2**16 + 16)
    field.virtual.run_for(30)
    field.expect("30 s into an interval of 18 hours", checkpoint_s=2**16 + 16, checkpoints=0)
    if not field.example.plan.rate_hz:
        field.deploy_old(checkpoint_s=60)
        for readings in (1, 2, 3):
            field.run_to(field.next_reading_s(field.live().time_s + 1) - 1)
            field.expect(f"after {readings} readings, and a wait", checkpoints=readings)


def test_a_host_can_read_a_checkpoint_in_peace(in_field: InField) -> None:
    field = in_field("exporting a live job", of_library=True, stepped=True)
    virtual, client = field.virtual, field.client
    field.deploy_old(checkpoint_s=64)
    field.feed_a_while()
    reply, status, state = client.request("checkpoint"), client.status(), read_state(client)
    slot, saved = virtual.slots()[0], field.live()
    said = [reply.integer(key) for key in ("step", "us", "slot", "crc")]
    due = [status.saved_step, status.checkpoint_us, slot, virtual.read_word(slot + ARRAYS_CRC_AT)]
    assert said == due, f"`checkpoint` gives the step, us, slot and crc {said}, and not {due}"
    event = client.exchange.link.events["saved"].keys
    assert [event.get("step"), event.get("us")] == [*map(str, due[:2])], f"`saved` says {event}"

    due_s = max(saved.saved_s + 60, field.next_reading_s(saved.saved_s))
    field.run_to(due_s - 1)
    for seconds in (2, _EXPORT_QUIET_S - 0.1):
        client.request("saved", slot=slot, offset=0)
        virtual.run_for(seconds)
    field.expect("while a host reads a checkpoint", checkpoints=saved.checkpoints)
    virtual.run_for(0.2)
    field.expect("3 s after a host last read a checkpoint", checkpoints=saved.checkpoints + 1)

    slot_bytes = ARRAYS_AT + sum(-(-len(array) // 256) * 256 for array in state)
    last, size = virtual.board.identity.store_bytes - slot_bytes, len(state[0])
    expect_answers(client, "with a live job", {
        "ok": [f"saved slot={last} offset=0", f"saved slot=0 offset={size}"],
        "bad-argument": [f"saved slot={last + 1} offset=0", f"saved slot=0 offset={size + 1}",
                         "saved slot=0 offset=0 array=4"],
        "no-checkpoint": ["checkpoint kept=1"],
    })  # fmt: skip


def test_a_restart_keeps_the_checkpoint_that_is_worth_more(in_field: InField) -> None:
    """Within a week, a second restart replaces it only with one that has learned for longer."""
    field = in_field("the checkpoint that a restart keeps", of_library=True, stepped=True)
    virtual, client = field.virtual, field.client
    field.deploy_old()
    slots, kept = 2 + virtual.read_word(MORE_SLOTS_AT), (0, 0)
    field.expect("before any restart", restarted_s=0)
    # Each row has the scores since the last restart, and the seconds since the kept one.
    for scores, after_s, is_kept in (
        (70_000, 0, True), (69_999, 0, False), (70_000, 0, True), (5, WEEK_S - 5, False),
        (5, WEEK_S + 5, True),
    ):  # fmt: skip
        _set_step(field, scores, kept[1] + after_s if after_s else 0)
        before = field.live()
        client.request("order", what="restart")
        when = f"after a restart at step {scores}, {after_s} s after one at step {kept[0]}"
        live = field.expect(
            when, checkpoints=before.checkpoints + 2, ten_year_s=_ten_year_s(slots - 1)
        )
        kept = (scores, live.restarted_s) if is_kept else kept
        found = (client.request("checkpoint", kept=True).integer("step"), live.restarted_s)
        assert found == kept and (not is_kept or 0 <= kept[1] - before.time_s <= 1), (  # noqa: PT018
            f"{when}, it keeps the checkpoint of the step and the time {found}"
        )
        field.expect("after `checkpoint kept=1`", checkpoints=live.checkpoints)


def _set_step(field: Field, step: int, time_s: int) -> None:
    """Has the job resume from a checkpoint of this step, and at this local time unless it is 0."""
    virtual, plan = field.virtual, field.example.plan
    slot = field.client.request("checkpoint").integer("slot")
    saved = Checkpoint.read(virtual, slot, list(map(len, read_state(field.client))))
    replace(saved, step=step, history=history([], origin=step)).write(virtual, slot)
    if time_s:
        rewrite_journal(virtual, time_s=time_s, skew_s=-(plan.period_s // 2) * plan.sleeps)
    virtual.restart()

"""What a live job keeps over each kind of restart, and when it goes on after a stop."""

import math
import struct
import zlib
from dataclasses import replace

from hil.checks.continuity import check_fields
from hil.procedures import endless
from hil.procedures.job_fixture import answer, require
from hil.procedures.raw_requests import expect_answers, expect_keys
from hil.procedures.signals import split
from hil.procedures.store_format import ARRAYS_AT, ARRAYS_CRC_AT
from hil.procedures.virtual_board import RECORD_BYTES
from hil.radio import messages
from hil.results.job_mark import TEST_JOB_MARK
from hil.suite.stream.field import WEEK_S, YEAR_2065_S, InField
from hil.suite.stream.journal import (
    RECORDS,
    RECORDS_PER_SECTOR,
    Alarm,
    outbox_of,
    place_of,
    read_journal,
    read_ring,
    rewrite_journal,
)

_RETRY_S, _LONGEST_PAUSE_S, _SYNC_AFTER_BOOT_S = 10, 60, 10
_CRASHED, _FLASH_FAILED, _ALARMS_MERGED = 2, 8, 16
_FOR_GOOD, _SOME_OF_A_CHECKPOINT = 10**6, 24
_COUNTS = {
    "power_cuts": 70_001, "gaps": 70_002, "alarms": 70_003, "airtime_ms": 70_004,
    "transmissions": 70_005, "sf": 12, "sub_band": 7,
}  # fmt: skip
_ALARMS = [Alarm(0, n, 10, 0, bytes(range(n, n + 10)), 0, 0) for n in range(8)]
# Each of these is the least that the firmware must refuse.
_FOREIGN_JOURNALS: list[dict[str, int | bytes]] = [
    {"version": 2}, {"region": 5}, {"sf": 13}, {"sf": 6}, {"outcome": 9}, {"waiting": 9},
    {"last_uplink": b"\x0c"}, {"outbox": outbox_of(_ALARMS[0]._replace(length=11))},
    {"outbox": outbox_of(*_ALARMS[:7], _ALARMS[7]._replace(length=11))},
]  # fmt: skip


def test_a_new_job_starts_from_nothing(in_field: InField) -> None:
    """That holds for the job after another too, and neither leaks memory."""
    field = in_field("what `deploy` stores", of_library=True, stepped=True)
    virtual, client, free_bytes = field.virtual, field.client, []
    time_s, keeps_time = YEAR_2065_S, not field.example.plan.rate_hz
    for keys, deployed_s, zone_s, sync_due_s in (
        (f"age_s={10**9} utc_s={time_s - 70_000}", time_s - 10**9, 70_000, time_s + WEEK_S),
        ("", time_s, 0, 0),
    ):
        field.deploy()
        client.request("change", checkpoint_s=999)
        client.request("order", what="restart")
        client.discard()
        free_bytes.append(client.memory().internal_free)
        client.request("configure", **field.example.settings.settings())
        wrong = (f"age_s={10**9 + 1}", "utc_s=999999999", "eval_windows=0", "checkpoint_s=604801")
        expect_answers(client, "with a model", {
            "bad-argument": ["deploy", *(f"deploy time_s={time_s} {key}" for key in wrong)],
            "ok": [f"deploy time_s={time_s} {keys}"],
        })  # fmt: skip
        when = f"after `deploy time_s={time_s} {keys}`"
        field.expect(
            when, error="none", time_s=time_s, deployed_s=deployed_s, checkpoints=0, power_cuts=0,
            gaps=0, alarms=0, troubles=0, awake_ms=0, asleep_ms=0, region="none", sf=0, sub_band=0,
            outcome="none", must_join=False, acknowledged_s=0, transmit_s=2**32 - 1,
            transmissions=0, airtime_ms=0, last_uplink="", restarted_s=0, waiting=(),
        )  # fmt: skip
        require(check_fields(
            f"{when}, in its journal", read_journal(virtual)._asdict(), sequence=1, time_s=time_s,
            deployed_s=deployed_s, zone_s=zone_s * keeps_time, sync_due_s=sync_due_s * keeps_time,
        ))  # fmt: skip
        require(check_fields(when, client.request("job").keys, eval_windows=1, steps=10**9))
        expect_keys(client, {
            "live": "frames last_frame unit restarted_s sub_band data",
            "job": "mode seed steps workers seeded checkpoint_every eval_windows exported",
        })  # fmt: skip
    assert free_bytes[0] == free_bytes[1], f"a live job leaks {free_bytes[0] - free_bytes[1]} bytes"


def test_a_job_starts_from_the_model_in_memory(in_field: InField) -> None:
    """A model that the seed does not give is checkpointed at once. A replay's time must not linger.
    A host can then correct the clock, but only of a job that keeps the time of day."""
    field = in_field("the model that `deploy` stores", of_library=True, stepped=True)
    client, example, time_s = field.client, field.example, YEAR_2065_S + 100
    signal = split(example.signal, [1])[0]
    if signal.times_s is not None:
        signal = replace(signal, times_s=signal.times_s * 0 + time_s + WEEK_S)
    for verb in ("feed", "scores"):
        client.discard()
        if verb == "feed":
            example.start(client).play_all([signal], start_s=time_s + WEEK_S)
        else:
            client.request("configure", **example.settings.settings())
            client.request("scores", data=struct.pack("<If", 5, 1))
        keys = {"utc_s": time_s} if verb == "feed" else {}
        client.request("deploy", time_s=time_s, age_s=10**8, eval_windows=TEST_JOB_MARK, **keys)
        field.expect(f"after `{verb}` and `deploy`", checkpoints=1, saved_s=time_s)
        field.run_to(time_s + 5)
        assert client.request("live").integer("frames"), "it does not read its sensor at once"
        client.request("checkpoint")
        client.request("change", utc_s=time_s + 70_005)
        ahead_s = 70_000 * bool(keys and not example.plan.rate_hz)
        field.expect("told the time by a host", saved_s=time_s + 5, time_s=time_s + 5 + ahead_s)


def test_it_knows_a_power_cut_from_a_crash_and_a_reset(in_field: InField) -> None:
    """Its journal has large counts and a full outbox, all of which it must keep."""
    field = in_field("each kind of restart", of_library=True, stepped=True)
    virtual, client, plan = field.virtual, field.client, field.example.plan
    for reason, troubles in (("software", []), ("panic", ["crashed"]), ("poweron", ["power-cut"])):
        field.deploy_old()
        client.request("checkpoint")
        field.run_to(field.start_s + 5)
        stored = rewrite_journal(
            virtual, **_COUNTS, acknowledged_s=field.start_s - 5, outcome=8, must_join=1, waiting=8,
            last_uplink=bytes([11, *range(11)]), troubles=16, skew_s=7,
            outbox=outbox_of(*(alarm._replace(time_s=field.start_s) for alarm in _ALARMS)),
        )  # fmt: skip
        virtual.restart(reason)
        is_cut, when = reason == "poweron", f"after a reset by {reason}"
        boot_s = virtual.chip.status().board_s
        assert boot_s == stored.time_s or not is_cut, f"{when}, its clock is not the journal's"
        skew_s = 7 + is_cut * plan.sleeps * plan.period_s // 2
        ages = [31 if is_cut else 0] * 8  # The code 31 is an unknown age.
        live = field.expect(
            when, **_COUNTS | {"power_cuts": stored.power_cuts + is_cut}, time_s=boot_s + skew_s,
            deployed_s=stored.deployed_s, acknowledged_s=stored.acknowledged_s + skew_s,
            outcome="no-room", must_join=True, last_uplink=bytes(range(11)).hex(), error="none",
            waiting=tuple(
                bytes([a.message[0] | 128, *a.message[1:], a.number << 5 | age])
                for a, age in zip(_ALARMS, ages, strict=True)
            ),
        )  # fmt: skip
        found = messages.troubles(live.troubles)
        assert found == [*troubles, "alarms-merged"], f"{when}, it reports {found}"
        virtual.run_for(_SYNC_AFTER_BOOT_S)
        assert read_journal(virtual) == stored, "a boot writes, so a boot loop wears out the flash"
        field.expect(f"{when}, and 10 s", sensor=True, checkpoints=1)
        client.request("change", checkpoint_s=999)  # which loads the job again
        client.request("change")
        require(check_fields(
            f"{when}, in its journal", read_journal(virtual)._asdict(), skew_s=skew_s,
            power_cuts=live.power_cuts, time_lost=int(is_cut and not plan.rate_hz),
            sync_due_s=stored.sync_due_s and boot_s + _SYNC_AFTER_BOOT_S,
        ))  # fmt: skip
        field.feed_a_while()
        client.request("change")
        assert not read_journal(virtual).time_lost, "its learner is told of lost time for ever"


def test_its_journal_goes_round_its_ring(in_field: InField) -> None:
    """It goes round twice, since only the second lap needs each sector to be erased. The sequence
    number passes 16 bits, and some places are spoiled, as a power cut would."""
    field = in_field("the journal's ring", of_library=True, stepped=True)
    virtual, client = field.virtual, field.client
    field.deploy_old()
    rewrite_journal(virtual, sequence=2**16 - 100)
    virtual.restart()
    index, spoiled = 0, {3, 20, 21, 2 * RECORDS_PER_SECTOR - 1}
    while index <= 2 * RECORDS + 1:
        while (index := index + 1) in spoiled:
            virtual.write(place_of(index), bytes(RECORD_BYTES))
        code = answer(client, "change")  # which writes the journal
        assert code == "ok", f"record {index} of the journal was not written: the answer is {code}"
        if index % RECORDS_PER_SECTOR > 1 and index - 1 not in spoiled and index != RECORDS - 1:
            continue
        ring = read_ring(virtual)
        assert [*ring][-1] == index % RECORDS, f"record {index} of the journal is at {[*ring][-1]}"
        assert len(ring) >= min(index, RECORDS - RECORDS_PER_SECTOR) - len(spoiled), (
            f"after {index} records, the journal holds only {len(ring)}"
        )
        if index >= RECORDS - 1 and (index + 1) % RECORDS <= 2:
            rewrite_journal(virtual, gaps=index)
            virtual.restart()
            field.expect(f"with its newest journal at {index % RECORDS}", gaps=index, troubles=0)
    virtual.flip_bit(place_of(index) + 100)
    virtual.restart()
    field.expect("with its newest journal damaged", gaps=index - 1)


def test_it_stops_at_a_journal_that_it_cannot_read(in_field: InField) -> None:
    field = in_field("a journal of later firmware", of_library=True, stepped=True)
    virtual, client = field.virtual, field.client
    field.deploy_old(checkpoint_s=64)
    sound = read_journal(virtual)._replace(region=4, sf=7)._asdict()
    for changes in _FOREIGN_JOURNALS:
        stored = rewrite_journal(virtual, **sound | changes)
        virtual.restart()
        field.expect(
            f"with {[*changes]} out of range", phase="failed", error="corrupt", troubles=_CRASHED
        )
    stopped_s = virtual.chip.status().board_s
    expect_answers(client, "with a job that has stopped", {
        "no-job": ["checkpoint", "change", "radio region=none change=1"],
        "no-model": ["order what=restart"],
    })  # fmt: skip
    field.run_to(stopped_s + _RETRY_S + 5)
    assert read_journal(virtual) == stored, "it writes over a journal that it cannot read"
    rewrite_journal(virtual, **sound | {"region": 0})
    field.run_to(stopped_s + 2 * _RETRY_S + 65)
    due_s = stopped_s + 2 * _RETRY_S + 60
    field.expect("a minute after it was due to try again", checkpoints=1, saved_s=due_s)
    rewrite_journal(virtual, region=4)
    virtual.restart()
    field.expect("with the last region in its journal", region="AS923")


def test_it_tries_a_failed_flash_again(in_field: InField) -> None:
    """It does so after a minute for the journal, and after an interval for a checkpoint."""
    field = in_field("trying the flash again", of_library=True, stepped=True, weak_flash=True)
    virtual, client = field.virtual, field.client
    field.deploy_old(checkpoint_s=96)
    rewrite_journal(virtual, troubles=_ALARMS_MERGED)  # which a new flag must not replace
    virtual.restart()
    virtual.run_for(0)
    for verb, failed_s in (("checkpoint", 5), ("change", 100)):
        field.run_to(field.start_s + failed_s)
        virtual.impose(sound_flash_calls=0, failing_flash_calls=_FOR_GOOD)
        expect_answers(client, "with a flash that fails", {"flash": [verb]})
        tried = {call.offset for call in virtual.chip.calls() if call.kind in "we"}
        virtual.impose(failing_flash_calls=0)
        assert verb != "change" or len(tried) == 2 * RECORDS_PER_SECTOR, (
            f"it tries {len(tried)} places for a record of the journal, and not two sectors' worth"
        )
        stored = read_journal(virtual)
        virtual.run_for(70)
        journal = read_journal(virtual)
        found = journal.sequence > stored.sequence, journal.time_s - field.start_s, journal.troubles
        assert found == (True, failed_s + 60, _FLASH_FAILED | _ALARMS_MERGED), (
            f"the flash failed in `{verb}` after {failed_s} s, and the journal was last written "
            f"after {found[1]} s, with the troubles {messages.troubles(journal.troubles)}"
        )
    field.expect("once the flash works again", checkpoints=1, saved_s=field.start_s + 5 + 90)

    # The journal is written first, so this fails only the checkpoint.
    field.deploy_old()
    field.feed_a_while()
    client.request("checkpoint")
    rewrite_journal(virtual, troubles=_ALARMS_MERGED)
    virtual.restart()
    virtual.run_for(0)
    virtual.impose(sound_flash_calls=_SOME_OF_A_CHECKPOINT, failing_flash_calls=_FOR_GOOD)
    expect_answers(client, "with a flash that fails", {"flash": ["checkpoint"]})
    virtual.impose(failing_flash_calls=0)
    field.expect(
        "after a checkpoint has failed", troubles=_FLASH_FAILED | _ALARMS_MERGED, checkpoints=1
    )


def test_it_goes_back_to_its_checkpoint_after_an_error(in_field: InField) -> None:
    field = in_field("errors that stop a live job", of_library=True, stepped=True, weak_flash=True)
    virtual, client = field.virtual, field.client
    field.deploy_old(step=70_000)
    rewrite_journal(virtual, troubles=_ALARMS_MERGED)
    virtual.restart()
    virtual.run_for(0)
    last = sum(call.kind == "a" for call in virtual.chip.calls()) - 1  # which is for the samples
    for when in ("in the order `restart`", "at a boot"):
        if when == "at a boot":
            virtual.restart(failing_allocation=last)
        else:
            virtual.impose(failing_allocation=0)
            expect_answers(client, "with no memory", {"no-memory": ["order what=restart"]})
        virtual.run_for(_RETRY_S - 1)
        when = f"after it ran out of memory {when}"
        field.expect(
            when,
            phase="failed",
            error="no-memory",
            troubles=_CRASHED | _ALARMS_MERGED,
            sensor=False,
        )
        virtual.run_for(2)
        assert field.live().sensor and client.status().step >= 70_000, f"{when}, it does not go on"  # noqa: PT018
    virtual.impose(failing_allocation=None)

    weights, *others = endless.read_saved(client, lambda _: None).arrays
    slot, checkpoints = virtual.slots()[0], field.live().checkpoints
    weights = weights[:-4] + struct.pack("<f", math.inf)
    virtual.write(slot + ARRAYS_AT, weights)
    virtual.rewrite_record(slot, ARRAYS_CRC_AT, zlib.crc32(b"".join([weights, *others])))
    virtual.restart()
    expect_answers(client, "with a state that is not finite", {"not-finite": ["checkpoint"]})
    field.expect(
        "with a state that is not finite",
        phase="failed",
        error="not-finite",
        checkpoints=checkpoints,
    )


def test_a_job_that_is_paused_goes_on(in_field: InField) -> None:
    """`preflight` tries other settings in the job's place, until `load` or for a minute."""
    field = in_field("pausing a live job", of_library=True, stepped=True)
    virtual, client = field.virtual, field.client
    field.deploy_old()
    for checkpoints, is_left in ((1, False), (2, True)):
        field.feed_a_while()
        step = client.status().step
        assert client.request("preflight", **field.example.settings.settings()).flag("sensor"), (
            "`preflight` finds no sensor"
        )
        virtual.run_for(_LONGEST_PAUSE_S - 1 if is_left else 1)
        field.expect("after `preflight`", phase="failed", checkpoints=checkpoints)
        if is_left:
            virtual.run_for(1.1)
        else:
            client.load()
        live = field.expect("at the end of a pause", error="none", troubles=0)
        assert live.phase != "failed", (
            f"it stays paused after {'a minute' if is_left else '`load`'}"
        )
        assert client.status().resumed_step == step, "a pause loses what the job has learned"
    if not field.example.plan.rate_hz:
        client.request("checkpoint")
        client.request("preflight")
        field.expect("after `preflight`, with nothing to save", checkpoints=checkpoints + 1)
    virtual.restart(fault="no-sensor")
    assert not client.request("preflight").flag("sensor"), "`preflight` finds a missing sensor"

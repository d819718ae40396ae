"""An endless job's checkpoints and journal. benchmarks/field runs some of these at full size."""

import os
import random
import struct
import zlib

import pytest

from hil.radio import decode
from hil.virtual.world import SENSOR_FAULTS

CUTS = int(os.environ.get("HIL_FIELD_CUTS", "40"))
DAYS = int(os.environ.get("HIL_FIELD_DAYS", "2"))
GAUGE = {"sensor": "gauge", "rate": 0, "period_s": 60, "window": 1}
BLOCK, JOURNAL = 65536, slice(8192, 65536)


def counts(rig):
    return struct.unpack("<6f", rig.ok("weights", offset=0).data)


def test_it_is_guarded_until_it_is_discarded(deploy):
    rig = deploy()
    rig.live(5)
    assert rig.status().pick("job guarded left_s") == ("endless", 1, 0)
    assert rig.ok("job").mode == "endless"
    for verb in ("configure", "release", "replay", "feed", "write", "deploy", "scores", "exported"):
        assert rig.ask(verb).code == "guarded"
    rig.ok("discard", confirm=1)
    rig.boot()
    assert rig.status().pick("job guarded") == ("none", 0)
    assert rig.ask("live").code == rig.ask("exported").code == "no-job"


def test_a_new_job_inherits_nothing_from_the_slots_of_the_last(deploy):
    rig = deploy()
    rig.live(400)
    rig.ok("discard", confirm=1)
    rig.ok("configure")
    rig.ok("deploy", time_s=1_700_000_000)
    rig.boot()
    assert rig.ok("live").pick("checkpoints alarms deployed_s") == (0, 0, 1_700_000_000)


def test_a_power_cut_stops_the_clock_and_the_learner_is_told_but_a_reset_does_not(deploy):
    rig = deploy()
    rig.live(100)
    rig.boot("software")
    rig.live(1)
    assert rig.ok("live").pick("time_s power_cuts troubles") == (1_800_000_101, 0, 0)
    assert counts(rig)[3] == 0
    rig.boot()
    rig.live(1)
    assert rig.ok("live").pick("time_s power_cuts troubles") == (1_800_000_057, 1, 1)
    assert counts(rig)[3] == 1


def test_no_number_of_crashes_ends_it_and_they_wear_nothing(deploy):
    rig = deploy()
    rig.live(70)
    before = rig.flash[:]
    for _ in range(6):
        rig.boot("brownout")
        rig.live(3)
    assert rig.ok("live").pick("phase troubles") == ("learning", 2)
    assert rig.flash[:] == before


def test_damaged_checkpoints_fall_back_round_the_ring(deploy):
    rig = deploy()
    rig.live(9 * 56 + 5)  # seven slots, so the newest is in the second
    steps = [saved.step for saved in rig.events("saved")]
    for slot in (1, 0, 6):
        rig.flash[(slot + 1) * BLOCK + 4096] ^= 1
    rig.boot()
    rig.live(60)
    assert rig.status().pick("resumed_step fallback") == (steps[-4], 1)
    rig.boot()
    rig.live(0)
    assert rig.status().resumed_step > steps[-4] + 50


def test_a_learner_that_diverges_goes_back_to_its_checkpoint(deploy):
    rig = deploy(diverge_at=70)
    rig.live(75)
    assert rig.ok("live").pick("phase error") == ("failed", "not-finite")
    rig.live(10)
    assert rig.ok("live").phase == "learning"
    assert 55 <= counts(rig)[0] < 70


def test_flash_that_will_not_hold_a_write_is_reported_and_got_past(deploy):
    rig = deploy()
    rig.live(50)
    rig.set(weak_writes=34)  # all of the journal's tries, and both of the checkpoint's
    rig.live(10)
    assert rig.ok("live").pick("checkpoints troubles") == (0, 8)
    rig.live(60)
    rig.boot()
    assert rig.ok("live").pick("checkpoints troubles") == (1, 9)


def test_a_torn_journal_record_is_stepped_over(deploy):
    rig = deploy(alarm_every=2)
    rig.flash[8192 + 256 : 8192 + 300] = bytes(44)
    rig.live(3)
    rig.boot("software")
    assert rig.ok("live").pick("alarms troubles") == (1, 0)


def test_a_journal_of_a_later_release_is_left_alone(deploy):
    rig = deploy()
    record = bytearray(rig.flash[JOURNAL][:252])
    record[4] = 2
    rig.flash[8192 : 8192 + 256] = record + struct.pack("<I", zlib.crc32(record))
    before = rig.flash[:]
    rig.boot()
    rig.live(100)
    assert rig.ok("live").pick("phase error") == ("failed", "corrupt")
    assert rig.flash[:] == before


@pytest.mark.parametrize(("what", "windows", "orders"), [("normal", 20, 1), ("restart", 0, 0)])
def test_an_order_is_in_flash_before_it_is_answered(deploy, what, windows, orders):
    rig = deploy()
    rig.live(20.5)
    rig.ok("order", what=what)
    rig.boot()
    assert counts(rig)[:2] == (windows, orders)
    rig.live(5.5)
    assert counts(rig)[0] == windows + 5


def test_a_checkpoint_stands_still_to_be_read(deploy):
    rig = deploy(ballast=10)
    rig.live(10.5)
    saved = rig.ok("checkpoint")
    rig.live(100)
    arrays = [rig.ok("saved", slot=saved.slot, array=n, offset=0).data for n in range(2)]
    assert struct.unpack_from("<f", arrays[0]) == (10,)
    assert zlib.crc32(b"".join(arrays)) == saved.crc
    assert rig.ask("saved", slot=1 << 19, offset=0).key == "slot"


def test_a_picture_that_falls_due_in_a_discard_does_not_read_the_freed_learner(deploy):
    rig = deploy()
    rig.set(has_display=1)
    while len(rig.i2c) < 8:
        rig.wait(10)
    rig.wait(2970)
    rig.i2c.clear()
    rig.ok("discard", confirm=1)
    assert rig.i2c


def test_commands_in_any_order_harm_nothing(deploy):
    """The sanitizers judge."""
    rig, draw = deploy("US915", alarm_every=2, diverge_at=30), random.Random(3)
    rig.set(has_display=1)
    commands = [
        "discard confirm=1", "configure alarm_every=2 diverge_at=9", "configure sensor=inmp441",
        "deploy time_s=1800000000", "deploy time_s=1800000000 radio=1", "radio region=EU868",
        "replay", "feed data=AAAA", "feed data=AAAAAAAA", "order what=restart", "order what=normal",
        "live", "phase", "load", "release", "checkpoint", "saved slot=65536 offset=0", "hash",
        "write offset=0 data=AADAfw==", "stop", "exported", "metrics", "scores data=AQAAAAAAAAA=",
        "preflight", "preflight sensor=inmp441 rate=8000", "change alarm_every=3",
        "change rate=208", "radio change=1 region=none", "radio change=1 region=US915",
        "checkpoint kept=1",
    ]  # fmt: skip
    deployments = 0
    for _ in range(600):
        command = draw.choice(commands)
        deployments += rig.ask(command).code is None and command.startswith("deploy")
        rig.wait(draw.choice([0, 1000, 2900]))
    assert deployments > 3


def numbered(message):
    """Without the age or the troubles, which change from try to try."""
    return message[:-1] + bytes([message[-1] & 0xE0])


def cut_often(rig, power_off, *, interval_s, step_s, before_run=lambda cut: None):
    """Half of the cuts are aimed at a write or an erase, and tear it. Gives the alarms heard."""
    draw, announced, worst_s, torn, step = random.Random(7), set(), 0, 0, rig.status().step

    def announcements():
        return {numbered(bytes.fromhex(alarm["data"])) for alarm in rig.events("alarm")}

    for cut in range(CUTS):
        before_run(cut)
        rig.modem.in_range = cut % 7 > 0
        rig.set(cut_in=draw.randint(1, 40) * (cut % 2), tear_seed=cut)
        began_ms = rig.world_ms
        try:
            rig.live(draw.uniform(0, 3 * interval_s))
        except power_off:
            torn += 1
        reached = step + (rig.world_ms - began_ms) // (1000 * step_s)
        announced |= announcements()
        rig.set(cut_in=0)
        rig.boot()
        step = rig.status().step
        worst_s = max(worst_s, (reached - step) * step_s)
        assert worst_s <= interval_s, f"cut {cut}"
        assert rig.status().fallback == 0
    rig.modem.in_range = True
    for _ in range(86400 // interval_s):  # it may be hours before the board can join
        rig.live(interval_s)
        announced |= announcements()
        heard = {numbered(sent.payload) for sent in rig.air if sent.heard and sent.payload}
        if announced <= heard:
            break
    print(
        f"\n{CUTS} cuts, {torn} of them in a write or an erase: at most {worst_s} s lost "
        f"(interval {interval_s} s); {len(announced & heard)} of {len(announced)} distinct "
        f"alarms arrived, of {rig.ok('live').alarms} raised in {rig.world_ms / 3.6e6:.0f} hours"
    )
    assert announced <= heard
    assert announced
    assert torn >= CUTS // 5
    return heard


def test_power_cuts_lose_at_most_one_interval_and_no_alarm(deploy, power_off):
    rig = deploy("US915", sf=7, checkpoint_s=3600, alarm_every=100, heartbeat_s=0, **GAUGE)
    heard = cut_often(rig, power_off, interval_s=3600, step_s=60)
    raised_at = {struct.unpack_from("<I", each, 5)[0] for each in heard if len(each) > 2}
    rig.ok("checkpoint")
    assert raised_at == set(range(100, int(counts(rig)[0]) + 1, 100))


def test_power_cuts_cost_the_vibration_learner_no_more(deploy, power_off):
    """Its machine's bearing fails and is mended by turns. The modem has a supply of its own."""
    rig = deploy("US915", app="vibration", sf=7, checkpoint_s=300, rate=104, learn_s=1200)
    rig.live(1800)
    rig.ok("checkpoint")
    rig.modem.power_cycle = lambda: None

    def wear_out(cut):
        rig.set(world_fault=(SENSOR_FAULTS.index("bearing") + 1) * (cut % 10 < 4))

    heard = cut_often(rig, power_off, interval_s=300, step_s=1, before_run=wear_out)
    kinds = {decode(message)["type"] for message in heard}
    assert kinds == {"vibration-heartbeat", "vibration-alarm", "vibration-cleared"}


def test_flash_lasts_ten_years_under_an_alarm_that_never_stops_flapping(deploy):
    """In 4 MB of flash, with the interval that the firmware chooses."""
    rig = deploy("US915", sf=7, flash_bytes=0x2F0000, checkpoint_s=None, alarm_every=1, **GAUGE)
    rig.live(86400)
    rig.order("erases")
    rig.live(0)
    first_day = rig.erases
    for _ in range(DAYS):
        rig.live(86400)
        rig.frames.clear()
    rig.order("erases")
    live = rig.ok("live")
    erases = [now - before for now, before in zip(rig.erases, first_day, strict=True)]
    journal, slots = (round(max(part) * 3652.5 / DAYS) for part in (erases[:16], erases[16:]))
    print(
        f"\n{DAYS} days, {live.checkpoints} checkpoints: in ten years, at most {slots} erases of a "
        f"checkpoint's sector and {journal} of the journal's"
    )
    assert 0 < slots < 100_000
    assert 0 < journal < 100_000


def test_a_small_flash_gets_a_longer_interval(deploy):
    assert deploy(checkpoint_s=None).ok("live").pick("checkpoint_s ten_year_s") == (962, 962)


def test_an_alarm_in_each_block_costs_a_journal_record_a_minute_and_two_checkpoints_an_interval(
    deploy,
):
    rig = deploy(alarm_every=1, window=32, checkpoint_s=300)
    rig.live(1200)
    assert 4 < len(rig.events("saved")) <= 2 * 5
    assert rig.flash[JOURNAL].count(b"HILE") <= 8 + 20 + 10

"""The outbox, the airtime and the modem's driver, judged by what hil/virtual/modem.py transmits."""

import bisect
import itertools
import random
import struct
import zlib

import pytest

from hil.radio import decode, messages
from hil.radio.table import load_table
from hil.virtual.modem import airtime_ms
from hil.virtual.world import SENSOR_FAULTS

HOUR_S, DAY_S = 3600, 86400
GAUGE = {"sensor": "gauge", "rate": 0, "window": 1, "checkpoint_s": 3600}
TALLY_TYPES = {
    "126": {"name": "beat", "fields": []},
    "127": {"name": "alarm", "fields": [{"name": "a", "bits": 32}, {"name": "b", "bits": 40}]},
}


@pytest.fixture(autouse=True)
def tally_types(monkeypatch):
    for kind, layout in TALLY_TYPES.items():
        monkeypatch.setitem(messages.layouts(), kind, layout)


def heard(rig, kind):
    received = [decode(sent.payload) for sent in rig.air if sent.heard and sent.payload]
    return [message for message in received if message["type"] == kind]


def worst_ms(air, window_s):
    """The most airtime in any window of this length."""
    starts = [sent.time_ms for sent in air]
    sums = [0, *itertools.accumulate(sent.airtime_ms for sent in air)]
    ends = (bisect.bisect_right(starts, start + 1000 * window_s) for start in starts)
    return max(sums[end] - sums[first] for first, end in enumerate(ends))


def most_downlinks_in_a_day(air):
    """The network answers each join, confirmed uplink and request for the time that it hears."""
    times = [sent.time_ms for sent in air if sent.heard and (sent.confirmed or not sent.payload)]
    return max(
        bisect.bisect_right(times, start + 1000 * DAY_S) - n for n, start in enumerate(times)
    )


def test_the_imitations_airtime_is_the_published_one():
    assert airtime_ms(10, 13 + 11) == pytest.approx(370.7, abs=0.05)
    assert airtime_ms(12, 23) == pytest.approx(1482.8, abs=0.05)


@pytest.mark.parametrize("region", ["EU868", "US915", "AU915", "AS923"])
def test_it_joins_and_then_beats_each_hour_with_one_acknowledgement_a_day(deploy, region):
    rig = deploy(region, sf=9, period_s=600, **GAUGE)
    rig.live(30 * HOUR_S + 300)
    join, *beats = rig.air
    assert join.payload is None
    assert len(heard(rig, "beat")) == len(beats) == 31
    assert sum(beat.confirmed for beat in beats) == 2
    assert {beat.airtime_ms for beat in beats} == {airtime_ms(9, 13 + 2)}
    assert rig.ok("live").airtime_ms >= sum(sent.airtime_ms for sent in rig.air)


def test_alarms_outlive_an_outage_and_a_power_cut_and_say_how_old_they_are(deploy, formatter):
    rig = deploy("US915", period_s=HOUR_S, alarm_every=3, **GAUGE)
    rig.live(60)
    rig.modem.in_range = False
    rig.live(3 * HOUR_S)
    rig.boot()
    rig.live(3 * HOUR_S)
    assert not heard(rig, "alarm")
    rig.modem.in_range = True
    rig.live(2 * HOUR_S)
    first, second, *_ = heard(rig, "alarm")
    assert (first["alarm_number"], first["age_s"]) == (1, None)
    assert second["alarm_number"] == 2
    assert 1800 < second["age_s"] < 3 * HOUR_S
    assert [beat["troubles"] for beat in heard(rig, "beat")[:2]] == [[], ["power-cut"]]
    payloads = [sent.payload for sent in rig.air if sent.payload]
    assert max(map(len, payloads)) == 11
    results = formatter("decodeUplink", [{"bytes": list(each)} for each in payloads], TALLY_TYPES)
    assert [result["data"] for result in results] == list(map(decode, payloads))


@pytest.mark.parametrize(("region", "sf"), [("EU868", 10), ("US915", 10), ("AS923", 7)])
@pytest.mark.parametrize("trouble", ["none", "outage", "reboots"])
def test_a_flapping_alarm_keeps_within_the_rules(deploy, power_off, region, sf, trouble):
    rig, draw = deploy(region, sf=sf, period_s=120, alarm_every=1, **GAUGE), random.Random(1)
    while rig.world_ms < 1000 * 1.5 * DAY_S:
        rig.modem.in_range = trouble != "outage" or draw.random() < 0.5
        rig.live(draw.uniform(1, 1800))
        if trouble == "reboots":
            rig.boot(draw.choice(["poweron", "panic", "software"]))
    assert 8000 < worst_ms(rig.air, DAY_S) <= 30_000
    assert 6 < most_downlinks_in_a_day(rig.air) <= 10
    assert max(b.time_ms - a.time_ms for a, b in itertools.pairwise(rig.air)) < 8 * HOUR_S * 1000
    for sent, following in itertools.pairwise(rig.air):
        assert region == "US915" or following.time_ms - sent.time_ms >= 100 * sent.airtime_ms
        assert region == "EU868" or sent.airtime_ms <= 400


@pytest.mark.parametrize("outage_s", [0, 600, 12 * HOUR_S])
def test_with_no_downlink_left_alarms_go_at_once_and_wait_until_each_is_confirmed(deploy, outage_s):
    rig = deploy("US915", sf=7, period_s=60, alarm_every=1, **GAUGE)
    while not rig.air or rig.air[-1].confirmed or not messages.is_alarm(rig.air[-1].payload):
        rig.live(10)
    rig.modem.in_range = not outage_s
    rig.live(180)
    rig.ok("change", alarm_every=0)
    raised = rig.ok("live").alarms
    first_tries = [decode(sent.payload) for sent in rig.air if messages.is_alarm(sent.payload)]
    assert [each["alarm_number"] for each in first_tries] == [n % 8 for n in range(1, raised + 1)]
    assert {each["age_s"] for each in first_tries} == {0}
    assert len(rig.ok("live").data) == 4 * 12  # four alarms wait

    rig.boot("panic")
    rig.live(outage_s)
    rig.modem.in_range = True
    rig.live(2 * HOUR_S)
    assert len({(alarm["a"], alarm["b"]) for alarm in heard(rig, "alarm")}) == raised
    rig.live(DAY_S)
    confirmed = {sent.payload[:-1] for sent in rig.air if sent.heard and sent.confirmed}
    assert sum(map(messages.is_alarm, confirmed)) == raised
    assert not rig.ok("live").data
    assert most_downlinks_in_a_day(rig.air) <= 10
    assert len(heard(rig, "beat")) >= 24


@pytest.mark.parametrize("reset", ["poweron", "panic", "deep-sleep"])
def test_no_reset_in_the_middle_of_a_transmission_wins_a_downlink_back(deploy, reset):
    rig = deploy("US915", sf=7, period_s=600, alarm_every=1, utc_s=1_800_000_000, **GAUGE)
    while rig.world_ms < 1000 * DAY_S:
        before = len(rig.air)
        rig.live(min(max(rig.ok("live").transmit_s - rig.ok("live").time_s, 0), 590) + 1)
        if len(rig.air) > before and len(rig.air) % 2:
            rig.boot(reset)
    assert 6 < most_downlinks_in_a_day(rig.air) <= 10


def test_sf11_and_sf12_cannot_be_set_but_a_job_that_is_stored_with_one_keeps_its_reach(deploy):
    rig = deploy("EU868", period_s=HOUR_S, **GAUGE)
    for sf in (11, 12):
        assert rig.ask("radio", region="EU868", sf=sf).key == "sf"
    record = bytearray(rig.flash[8192:8448])
    assert record[:4] + record[56:58] == b"HILE\x01\x0a"
    record[57] = 12
    rig.flash[8192:8448] = record[:-4] + struct.pack("<I", zlib.crc32(record[:-4]))
    rig.flash[8448:12288] = b"\xff" * (12288 - 8448)
    rig.boot()
    rig.live(2 * HOUR_S)
    assert rig.ok("live").sf == 12
    assert rig.air[-1].airtime_ms == airtime_ms(12, 13 + 2)


def test_a_modem_is_put_in_class_a_and_need_not_accept_wake_bytes_while_it_is_awake(tally):
    tally.modem.accepts_needless_wake_bytes = False
    tally.modem.eeprom |= {"CLASS": "C", "KEY": "set"}
    tally.ok("configure", sensor="gauge", rate=0, window=1, period_s=HOUR_S)
    assert tally.ok("radio", region="EU868").outcome == "done"
    assert tally.modem.eeprom["CLASS"] == "A"
    tally.ok("deploy", time_s=1_800_000_000, radio=1)
    tally.live(600)
    for reset in ("deep-sleep", "poweron", "software"):
        tally.boot(reset)
        tally.live(HOUR_S + 600)
    assert len(heard(tally, "beat")) == 4
    assert tally.ok("live").transmissions == len(tally.air)
    for sent, following in itertools.pairwise(tally.air):
        assert following.time_ms - sent.time_ms >= 100 * sent.airtime_ms


def test_a_board_that_loses_power_in_each_transmission_still_pays_for_it(deploy):
    rig = deploy("US915", period_s=10, alarm_every=1, **GAUGE)
    for _ in range(40):
        before = len(rig.air)
        while len(rig.air) == before:
            rig.live(5)
        rig.boot()
        if rig.world_ms > 2000 * HOUR_S:
            break
    assert worst_ms(rig.air, HOUR_S) <= 9000 + 20_000 / 24
    assert rig.ok("live").transmissions >= len(rig.air)


def test_a_full_outbox_keeps_the_first_alarms_and_the_last(deploy):
    rig = deploy("US915", period_s=60, alarm_every=1, **GAUGE)
    rig.modem.in_range = False
    rig.live(20 * 60 - 30)
    rig.boot()
    live = rig.ok("live")
    waiting = [row[1:] for row in struct.iter_unpack("<BxI5xx", live.data)]
    assert [(time_s - waiting[0][0] + 30) // 60 for (time_s,) in waiting] == [*range(7), 19]
    assert "alarms-merged" in messages.troubles(live.troubles)


@pytest.mark.parametrize("region", ["EU868", "US915"])
def test_failed_joins_back_off_as_lorawan_demands_and_never_give_up(deploy, region):
    rig = deploy(region, period_s=HOUR_S, **GAUGE)
    rig.modem.fault = "join-failed"
    rig.live(4 * DAY_S)
    late = [sent for sent in rig.air if sent.time_ms > 11 * HOUR_S * 1000]
    assert worst_ms(late, DAY_S) < 8700
    assert rig.ok("live").pick("outcome must_join") == ("unanswered", 1)
    rig.modem.fault = None
    rig.live(6 * HOUR_S)
    assert heard(rig, "beat")


@pytest.mark.parametrize("fault", ["modem-busy", "no-modem", "mac-commands", "forgotten"])
def test_an_alarm_gets_past_a_modem_in_trouble(deploy, fault):
    rig = deploy("US915", period_s=HOUR_S, alarm_every=2, heartbeat_s=0, **GAUGE)
    rig.live(HOUR_S - 60)
    rig.modem.fault, rig.modem.mac_bytes = fault, 2 * (fault == "mac-commands")
    rig.modem.joined = fault != "forgotten"
    rig.live(600)
    if fault == "no-modem":
        assert rig.ok("live").outcome == "silent"
        rig.modem.fault = None
    rig.live(HOUR_S)
    assert [alarm["alarm_number"] for alarm in heard(rig, "alarm")] == [1]
    if fault != "no-modem":
        assert rig.ok("live").transmissions == len(rig.air)


def test_it_joins_again_when_the_network_has_long_stopped_answering(deploy):
    rig = deploy("US915", period_s=HOUR_S, alarm_every=2, **GAUGE)
    rig.live(60)
    rig.modem.in_range = False
    rig.live(2 * HOUR_S)
    assert [sent.payload is None for sent in rig.air[2:9]] == [False] * 6 + [True]


@pytest.mark.parametrize(
    ("downlink", "orders"),
    [(b"\x01", 1), (b"\x03", 3), (b"\x02", 0), (b"\x09", None), (b"\x01\x01", None)],
)
def test_a_downlink_is_an_order_that_is_saved_and_answered(deploy, downlink, orders):
    rig = deploy("US915", period_s=60, **GAUGE)
    rig.live(HOUR_S - 30)
    queue = [downlink]
    rig.modem.next_downlink = lambda: queue.pop() if queue else None
    rig.live(55)
    assert len(heard(rig, "beat")) == (2 if orders is None else 3)
    rig.boot()
    rig.live(0)
    windows, found = struct.unpack_from("<2f", rig.ok("weights", offset=0).data)
    assert found == (orders or 0)
    assert (windows < 2) == (downlink == b"\x02")


def answer_to(rig, downlink):
    """Delivers the downlink after the next uplink, and returns the board's answer."""
    queue = [downlink]
    rig.modem.next_downlink = lambda: queue.pop() if queue else None
    rig.air.clear()
    rig.live(HOUR_S)
    return heard(rig, "hil-setting")[0]


@pytest.mark.parametrize(
    ("name", "value", "outcome"),
    [
        ("alarm_every", 70_000, "changed"),
        ("alarm_every", 0, "changed"),
        *[("alarm_every", bad, "refused") for bad in (2.5, -1, 2e6, 1e30, float("nan"))],
        ("window", 2, "refused"),  # it is not changeable
        ("ballast", 100, "refused"),  # it would resize the state
        ("no_such_setting", 1, "refused"),
    ],
)
def test_a_downlink_changes_a_setting_for_good_or_is_refused(deploy, name, value, outcome):
    rig = deploy("US915", period_s=600, **GAUGE)
    before = rig.ok("job")
    key = messages.setting_key(name)
    answer = answer_to(rig, struct.pack(">BHf", 16, key, value))
    assert (answer["key"], answer["outcome"]) == (key, outcome)
    rig.boot()
    rig.live(0)
    expected = {name: str(value)} if outcome == "changed" else {}
    for setting in ("alarm_every", "window", "ballast"):
        assert rig.ok("job")[setting] == (before | expected)[setting]
    assert rig.status().step >= 2


@pytest.mark.parametrize(("app", "options"), [("soil", {}), ("vibration", {"rate": 104})])
def test_a_built_in_learner_takes_each_setting_of_its_table_and_reports_its_battery(
    deploy, root, app, options
):
    table = root / "hil/learners" / app / messages.TABLE
    for name, limits in load_table(table).settings.items():
        for value in (limits.min, limits.max):
            rig = deploy("US915", app=app, sf=7, **options)
            rig.set(world_fault=SENSOR_FAULTS.index("low-battery") + 1)
            queue = [messages.downlink(f"{name}={value}", [table])]
            rig.modem.next_downlink = lambda queue=queue: queue.pop() if queue else None
            rig.live(30)
            assert [each["outcome"] for each in heard(rig, "hil-setting")] == ["changed"]
            rig.boot()
            assert float(rig.ok("job")[name]) == value
            assert name != "dry_at" or rig.ok("job").dry_at_sign == "plus"
    sent = [each.payload for each in rig.air if each.payload]
    assert decode(sent[0])["battery_v"] == 3.3
    assert max(map(len, sent)) <= 11


def test_the_key_goes_to_the_modem_and_nowhere_else(deploy):
    rig = deploy("EU868", period_s=60, **GAUGE)
    rig.live(2 * HOUR_S)
    rig.ok("live")
    assert heard(rig, "beat")
    everything = str(rig.frames).lower().encode() + rig.flash[:].lower()
    assert b"5e5e5e" not in everything
    assert b"\x5e" * 4 not in everything


def test_an_error_does_not_repeat_a_stray_key(tally):
    tally.post("radio region=EU868 " + "5e" * 16)
    assert "5e5e" not in str(tally.run())
    assert tally.ask("radio", region="US915", sf=12).key == "sf"
    tally.modem.fault = "no-modem"
    assert tally.ok("radio", region="US915").outcome == "silent"
    tally.ok("configure")
    assert tally.ask("deploy", time_s=1_800_000_000, radio=1).key == "radio"


def test_an_earlier_uplinks_acknowledgement_is_not_taken_for_the_next_ones(deploy):
    rig = deploy("US915", period_s=HOUR_S, alarm_every=2, **GAUGE)
    while not heard(rig, "beat"):
        rig.live(0.01)
    rig.boot("panic")  # before the answer, which waits unread
    rig.modem.in_range = False
    rig.live(60)
    assert rig.ok("live").pick("outcome acknowledged_s") == ("unanswered", 0)

"""A live job transmits, saves and sets its clock when docs/field.md says, and accounts for it.

The virtual board's time passes only as its firmware waits, so the host's speed changes nothing.
"""

import math
import time
from itertools import pairwise

from hil.procedures.endless import Live, Radio, read_live
from hil.procedures.raw_requests import expect_keys
from hil.radio import messages
from hil.runner.outcomes import NotApplicable
from hil.suite.stream.example import Example
from hil.suite.stream.field import RADIO, Field, InField
from hil.virtual.modem import airtime_ms

_DAY_S = 86_400
_JOIN_BYTES, _LONGEST_UPLINK_BYTES, _LONGEST_US915_DR0_BYTES = 23, 39, 24
_SLOWEST_JOIN_SF = {"EU868": 12, "US915": 10, "AU915": 12, "AS923": 10}
_FIRST_BACK_OFF_S, _JITTER, _UNANSWERED_TO_REJOIN = 15, 1.12, 6
_ERASE_CYCLES, _MORE_SLOTS_AT = 100_000, 204

Air = list[tuple[float, float, bool]]


def _deploy(field: Field, radio: Radio) -> float:
    """Returns the time on the world's clock before which all transmissions were another job's."""
    field.client.discard()
    since_s = max((time_s for time_s, _, _ in field.virtual.chip.transmissions()), default=-1)
    field.deploy(radio)
    return since_s


def _air(field: Field, since_s: float) -> Air:
    return [row for row in field.virtual.chip.transmissions() if row[0] > since_s]


def test_it_accounts_for_each_transmission(in_field: InField, example: Example) -> None:
    field = in_field("the radio's schedule and accounts", of_library=True)
    every_s = int(example.settings.settings().get("heartbeat_s", _DAY_S))

    def awaits_heartbeat(live: Live) -> bool:
        return live.transmit_s % every_s == 0 and 0 < live.transmit_s - live.time_s <= every_s

    for region, sf in (("US915", 10), ("AU915", 9), ("AS923", 8), ("EU868", 7)):
        since_s, when = _deploy(field, Radio(region, sf, keys=RADIO.keys)), f"in {region} at SF{sf}"
        field.run_until(lambda live: live.acknowledged_s, f"{when}, it never reaches the network")
        earlier = len(_air(field, since_s))
        live = field.run_until(awaits_heartbeat, f"{when}, no heartbeat is due in {every_s} s")
        later = len(_air(field, since_s))
        assert earlier <= live.transmissions <= later, (
            f"{when}, it counts {live.transmissions} transmissions, and made {later}"
        )
        longest = _LONGEST_US915_DR0_BYTES if region == "US915" else _LONGEST_UPLINK_BYTES
        charged_ms = math.ceil(airtime_ms(_SLOWEST_JOIN_SF[region], _JOIN_BYTES))
        charged_ms += (live.transmissions - 1) * math.ceil(airtime_ms(sf, longest))
        assert live.airtime_ms == charged_ms, (
            f"{when}, a join and {live.transmissions - 1} uplinks may take {charged_ms} ms, and it "
            f"charges {live.airtime_ms} ms"
        )
        assert bytes.fromhex(live.last_uplink) in field.heard(), "`last_uplink` was never sent"
        assert field.start_s <= live.acknowledged_s <= live.time_s, "`acknowledged_s` is wrong"


def test_it_backs_off_and_joins_again(in_field: InField) -> None:
    """The gateway goes away, and the loss of the sensor then raises an alarm."""
    field = in_field("backing off, and joining again", of_library=True)
    virtual, client = field.virtual, field.client
    field.deploy(Radio("US915", 7, keys=RADIO.keys))
    field.run_until(lambda live: live.acknowledged_s, "it never reaches the network")

    def pauses_between_transmissions() -> bool:
        client.load()
        client.request("preflight")  # which pauses the job
        return (live := read_live(client)).transmit_s > live.time_s

    virtual.wait_for(pauses_between_transmissions, "it never stops transmitting")
    since_s = virtual.chip.transmissions()[-1][0]
    virtual.restart(fault="no-sensor", outage_from_s=0)
    live = field.run_until(lambda live: live.must_join, "with no answers, it never joins again")
    air = virtual.wait_for(lambda: _up_to_a_join(_air(field, since_s)), "it sends no join")
    due_s = [_FIRST_BACK_OFF_S << n for n in range(_UNANSWERED_TO_REJOIN)]
    gaps_s = [round(later[0] - earlier[0]) for earlier, later in pairwise(air)][-len(due_s) :]
    assert len(gaps_s) == len(due_s) and all(  # noqa: PT018
        due - 2 <= gap <= _JITTER * due + 2 for gap, due in zip(gaps_s, due_s, strict=True)
    ), f"with no answer it waited {gaps_s} s between tries, up to its next join, and not {due_s}"
    age_s, waited_s = messages.decode(live.waiting[0])["age_s"], sum(gaps_s[:-1])
    assert waited_s / 1.5 <= age_s <= virtual.chip.status().world_s + 60 - since_s, (
        f"an alarm that has waited for {waited_s} s or more gives its age as {age_s} s"
    )
    virtual.impose(outage_from_s=None)
    field.run_until(lambda live: not live.waiting, "once the gateway is back, the alarm stays")


def _up_to_a_join(air: Air) -> Air:
    """Returns nothing if there is no join, which takes longer than any uplink at SF7."""
    is_join = [row[1] * 1000 > 2 * airtime_ms(7, _LONGEST_UPLINK_BYTES) for row in air]
    return air[: is_join.index(True) + 1] if any(is_join) else []


def test_its_checkpoints_spare_the_flash(in_field: InField) -> None:
    """An interval can hold two checkpoints, of which the regular one comes a sixteenth early."""
    field = in_field("the default interval between checkpoints", of_library=True)
    field.deploy()
    field.expect_scores("just after `deploy`")
    before_s = field.live().time_s
    field.client.request("checkpoint")
    live, slots = field.live(), 2 + field.virtual.read_word(_MORE_SLOTS_AT)
    shortest_s = math.ceil(2 * 16 / 15 * 3652.5 * _DAY_S / (_ERASE_CYCLES * slots))
    assert (live.ten_year_s, live.checkpoint_s) == (shortest_s, max(shortest_s, 300)), (
        f"{slots} slots last ten years with a checkpoint every {shortest_s} s. It says "
        f"{live.ten_year_s} s, and takes {live.checkpoint_s} s."
    )
    assert before_s <= live.saved_s <= live.time_s, "`saved_s` is not the last checkpoint's time"


def test_a_live_job_says_all_that_it_should_and_leaks_nothing(in_field: InField) -> None:
    field = in_field("the keys of each reply", of_library=True)
    client, free_bytes = field.client, []
    for _ in range(2):
        field.deploy()
        expect_keys(client, {
            "live": "frames last_frame unit restarted_s sub_band data",
            "checkpoint": "step us slot crc",
            "job": "mode seed steps workers seeded checkpoint_every eval_windows exported",
        })  # fmt: skip
        client.request("change", checkpoint_s=999)
        client.request("order", what="restart")
        client.discard()
        free_bytes.append(client.memory().internal_free)
    assert free_bytes[0] == free_bytes[1], f"a live job leaks {free_bytes[0] - free_bytes[1]} bytes"


def test_a_job_that_is_left_paused_goes_on_after_a_minute(in_field: InField) -> None:
    field = in_field("a host that goes away", of_library=True, stepped=True)
    field.deploy()
    field.client.request("preflight")
    field.virtual.run_for(56)
    assert read_live(field.client).failure, "`preflight` paused the job for under a minute"
    field.virtual.run_for(4.2)
    assert not read_live(field.client).failure, "`preflight` paused the job for over a minute"


def test_a_correction_of_its_clock_is_limited(in_field: InField, example: Example) -> None:
    """Over a year ahead, or over 12 hours back, it takes only the time of day."""
    if example.plan.rate_hz:
        raise NotApplicable
    field = in_field("setting the clock", of_library=True, fast_world=False)
    field.deploy()
    chip, zone_s = field.virtual.chip, time.localtime().tm_gmtoff
    for days, hours, taken_days in ((300, 5, 300), (0, -5, 0), (400, 5, 0), (-3, -5, 0)):
        began_s, now_s = chip.status().board_s, field.live().time_s
        field.client.request("change", utc_s=now_s - zone_s + days * _DAY_S + hours * 3600)
        ahead_s = field.live().time_s - (now_s + taken_days * _DAY_S + hours * 3600)
        passed_s = chip.status().board_s - began_s
        assert -2 <= ahead_s <= passed_s + 2 or passed_s > 6 * 3600, (
            f"told a time {days} days and {hours} hours on, its clock is off by {ahead_s:,} s"
        )

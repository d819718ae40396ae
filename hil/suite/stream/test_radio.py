"""No alarm is lost, whatever the network does, and what the network sends is obeyed."""

import json
import math
import struct
import time
from dataclasses import replace

from hil.checks.airtime import check_allowances
from hil.procedures import endless
from hil.procedures.endless import REGIONS, Live, Radio
from hil.procedures.job_fixture import require
from hil.radio import messages
from hil.radio.keys import Keys
from hil.runner.outcomes import NotApplicable
from hil.suite.stream.example import Example, ReferenceReplay
from hil.suite.stream.field import NEW_JOB, RADIO, Field, InField, blaming_firmware
from hil.suite.stream.test_changes import other_settings
from hil.virtual.modem import digest_of_key
from hil.virtual.world import queue_downlink

_OUTBOX_ALARMS = 8
_FASTEST_DATA_RATES = {"EU868": 5, "US915": 3, "AU915": 5, "AS923": 5}  # those of SF7


def _contents(alarms: list[bytes] | tuple[bytes, ...]) -> list[bytes]:
    """Leaves out each alarm's age, which changes while it waits."""
    return [alarm[:-1] + bytes([alarm[-1] >> 5]) for alarm in alarms]


def _expect_arrival(field: Field, alarms: tuple[bytes, ...]) -> None:
    field.virtual.impose(outage_from_s=None)
    field.run_until(
        lambda _: set(_contents(alarms)) <= set(_contents(field.heard())),
        "an alarm that was raised while the network was out of reach never arrived",
    )


def test_an_alarm_outlives_an_outage_and_a_power_cut(in_field: InField, example: Example) -> None:
    if (fault_s := example.learner.fault_s) is None:
        raise NotApplicable
    field = in_field("a network that drops out")
    begins_s = field.virtual.chip.status().world_s + int(fault_s - example.plan.period_s)
    field.virtual.impose(outage_from_s=begins_s)
    field.deploy(RADIO, example.signal)
    raised = field.run_until(lambda live: live.alarms, "the live job raised no alarm")
    live = field.run_until(
        lambda live: live.transmissions > raised.transmissions + 1 or not live.waiting,
        "it does not try again to send an alarm",
    )
    assert live.waiting, "an alarm left the outbox, though the network never answered"
    field.virtual.restart("poweron")
    assert _contents(field.live().waiting[:1]) == _contents(live.waiting[:1]), (
        "an alarm that was waiting for the network was lost in a power cut"
    )
    _expect_arrival(field, live.waiting[:1])


def test_a_fault_that_comes_back_raises_the_alarm_again(
    in_field: InField, example: Example, reference_replay: ReferenceReplay
) -> None:
    """The outbox then overflows. It keeps the first alarms and the latest."""
    if example.learner.recovery_s is None or not example.learner.fault_s:
        raise NotApplicable
    field = in_field("an alarm that comes and goes", outage_from_s=0)
    once = len(reference_replay.played.alarms)
    twice = len(example.start(field.client).play_all([field.repeated_signal(2)]).alarms)
    assert twice > once, (
        "the example's fault came a second time, over `recovery_s` after it had ended, and raised "
        "no alarm. Look at how the first alarm ends."
    )
    times = 2 + math.ceil((_OUTBOX_ALARMS + 1 - once) / (twice - once))
    field.deploy(replace(RADIO, sf=7), signal := field.repeated_signal(times))
    live = field.run_until(
        lambda live: live.alarms > _OUTBOX_ALARMS,
        f"{times} faults in a row raised fewer alarms live than in a replay",
        example.plan.seconds(signal),
    )
    numbers = [alarm["alarm_number"] for alarm in example.decode(live.waiting)]
    assert numbers == [*range(1, _OUTBOX_ALARMS), live.alarms % 8], (
        f"of {live.alarms} alarms, the outbox holds those with the numbers {numbers}"
    )
    assert "alarms-merged" in field.troubles(), "it does not report that alarms were dropped"
    _expect_arrival(field, live.waiting[:-1])


def _change_radio(field: Field, radio: Radio, when: str) -> Live:
    """The board then joins, and sends a heartbeat that must be acknowledged."""
    with blaming_firmware(field.virtual.session):
        endless.change_radio(field.virtual.session, radio, "")
    return field.run_until(
        lambda live: live.acknowledged_s, f"{when}, it never reaches the network"
    )


def test_it_reaches_the_network_in_each_region(in_field: InField) -> None:
    field = in_field("each region and each fault of the modem", of_library=True)
    virtual = field.virtual
    field.deploy()
    for sf, region in enumerate(REGIONS, 7):
        live = _change_radio(field, Radio(region, sf, keys=RADIO.keys), f"in {region} at SF{sf}")
        modem = json.loads(virtual.flash.with_suffix(".modem").read_bytes())
        expected = {"BAND": region, "DR": str(_FASTEST_DATA_RATES[region] + 7 - sf), "ADR": "OFF"}
        assert (live.region, live.sf) == (region, sf) and expected.items() <= modem.items(), (  # noqa: PT018
            f"for {region} at SF{sf}, the modem was left with {modem}"
        )
    for fault, outcome in (("join-failed", "unanswered"), ("modem-busy", "")):
        virtual.impose(fault=fault)
        endless.change_radio(virtual.session, RADIO, "")
        field.run_until(
            lambda live, due=outcome: live.outcome == due if due else live.acknowledged_s,  # type: ignore[misc]
            f"under the fault {fault}, it stops trying",
        )
        virtual.impose(fault=None)
        field.run_until(lambda live: live.acknowledged_s, f"after {fault}, it never joins")
    virtual.impose(fault="no-modem")
    outcome = field.client.request("radio", region="EU868", change=True).text("outcome")
    assert (outcome, field.live().region) == ("silent", "US915"), "it missed that the modem is gone"
    virtual.restart(fault=None)
    sent = len(field.heard())
    endless.give_order(field.client, "restart")  # which is followed by a heartbeat
    field.run_until(lambda _: field.heard()[sent:], "once the modem is back, it stays silent")
    virtual.restart(fault="low-battery")
    _change_radio(field, RADIO, "with a low battery")
    heartbeat = [each for each in field.heard_fields() if "troubles" in each][-1]
    assert abs(heartbeat.get("battery_v", 0) - 3.3) < 0.03, f"at 3.3 V its heartbeat is {heartbeat}"
    endless.change_radio(virtual.session, None, "")
    assert field.live().region == "none", "its radio cannot be switched off"


def test_the_modem_gets_the_keys_and_the_channels(in_field: InField) -> None:
    field = in_field("setting the modem up", of_library=True)
    keys = Keys("0123456789abcdef", "f1e2d3c4b5a69788", "8899aabbccddeeff0011223344556677")
    for sub_band, channels in ((1, "0-7"), (8, "56-63")):
        field.deploy(Radio("AU915", sub_band=sub_band, keys=keys))
        modem = json.loads(field.virtual.flash.with_suffix(".modem").read_bytes())
        expected = {
            "MODE": "LWOTAA", "CLASS": "A", "PORT": "1", "REPT": "1", "RETRY": "1",
            "CH": f"NUM,{channels}", "DEVEUI": digest_of_key(keys.dev_eui),
            "APPEUI": digest_of_key(keys.join_eui), "KEY": digest_of_key(keys.app_key),
        }  # fmt: skip
        wrong = [name for name, value in expected.items() if modem.get(name) != value]
        assert not wrong, f"in sub-band {sub_band}, the modem was given a wrong {wrong[0]}"
        assert field.live().sub_band == sub_band, "`live` gives another sub-band"


def test_it_keeps_to_the_networks_limits(in_field: InField) -> None:
    """Orders ask for more heartbeats than the airtime allows, and power cuts for more joins than
    the downlinks do. docs/field.md gives the allowances."""
    field = in_field("the limits on airtime and downlinks", of_library=True)
    virtual = field.virtual
    for region, cuts in (("US915", 0), ("EU868", 0), ("US915", 9)):
        field.client.discard()
        since_s = virtual.chip.status().world_s
        field.deploy(Radio(region, 7 if cuts else 10, keys=RADIO.keys))
        for _ in range(cuts or 30):
            if cuts:
                virtual.restart("poweron")
            field.client.request("order", what="restart")
            until_s = field.live().time_s + 30
            virtual.wait_for(lambda s=until_s: field.live().time_s > s, "its clock stands still")  # type: ignore[misc]
        air = [row for row in virtual.chip.transmissions() if row[0] > since_s + 1]
        assert len(air) > 2, f"in {region} it transmitted only {len(air)} times"
        require(check_allowances(air, duty_cycle=region == "EU868"))


def test_it_obeys_downlinks(in_field: InField) -> None:
    field = in_field("orders and changes by radio")
    client, radio = field.client, replace(RADIO, sf=7)
    field.deploy(radio)

    def send(payload: bytes) -> None:
        queue_downlink(field.virtual.flash, payload)
        _change_radio(field, radio, f"given the downlink {payload.hex()}")

    before = endless.read_settings(client)
    for payload in (
        b"\x10\x00",
        b"\x10" + bytes(6),
        b"\x02\x00",
        b"\x0f",
        b"\xff",
        bytes(range(2, 30)),
    ):
        send(payload)
    assert not field.live().restarted_s, "a downlink that means nothing restarted the job"
    changeable = endless.changeable_settings(client)
    numbers = [(k, v) for k, v in other_settings(field).items() if not isinstance(v, str)]
    for name, value in [(k, v) for k, v in numbers if k in changeable][:2]:
        for number in (math.nan, 1e30, -1e30, *[0.5] * isinstance(value, int), value, value):
            answers = _answers(field)
            send(struct.pack(">BHf", 16, messages.setting_key(name), number))
            field.run_until(
                lambda _, old=answers: _answers(field).keys() - old.keys(),  # type: ignore[misc]
                f"it does not answer a downlink that sets {name}",
            )
            *_, outcome = (each for key, each in _answers(field).items() if key not in answers)
            assert outcome == "refused" or number == value, f"it took {name}={number} by radio"
            before |= {name: value} if outcome == "changed" else {}
    assert field.has_settings(before), (
        f"by its answers to downlinks, the job's settings should be {before}"
    )
    if field.live().ten_year_s <= 3000:  # it has a slot to spare
        send(bytes([endless.read_orders(client)["restart"]]))
        field.run_until(lambda live: live.restarted_s, "it ignores the downlink `restart`")


def _answers(field: Field) -> dict[bytes, str]:
    """Returns the outcome of each answer to a change that the network has heard."""
    heard = field.heard()
    return {
        content: fields["outcome"]
        for content, fields in zip(_contents(heard), field.example.decode(heard), strict=True)
        if fields["type"] == "hil-setting"
    }


def test_the_network_corrects_its_clock(in_field: InField, example: Example) -> None:
    if example.plan.rate_hz:
        raise NotApplicable
    field = in_field("setting the clock by radio", of_library=True)
    chip, zone_s = field.virtual.chip, time.localtime().tm_gmtoff

    def is_right(_: Live) -> bool:
        earliest_s, time_s = chip.status().utc_s, field.live().time_s - zone_s
        return earliest_s - 60 <= time_s <= chip.status().utc_s + 60

    ahead_s = max(chip.status().utc_s, int(time.time()) + 86_400) + 9 * 3600
    field.deploy(RADIO, state=replace(NEW_JOB, time_s=ahead_s + zone_s))
    field.virtual.restart("poweron")
    field.run_until(is_right, "after a power cut, it never takes the network's time", 9 * 86_400)

"""No alarm is lost, whatever the network does, and what the network sends is obeyed."""

import json
import time
from dataclasses import replace

from hil.procedures import endless
from hil.procedures.endless import REGIONS, Live, Radio
from hil.runner.outcomes import NotApplicable
from hil.suite.stream.example import Example, ReferenceReplay
from hil.suite.stream.field import NEW_JOB, RADIO, Field, InField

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
    field = in_field("a network that drops out", stepped=True)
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
    if example.learner.recovery_s is None or not example.learner.fault_s:
        raise NotApplicable
    field = in_field("an alarm that comes and goes", outage_from_s=0, stepped=True)
    once = len(reference_replay.played.alarms)
    twice = len(example.start(field.client).play_all([field.repeated_signal(2)]).alarms)
    assert twice > once, (
        "the example's fault came a second time, over `recovery_s` after it had ended, and raised "
        "no alarm. Look at how the first alarm ends."
    )
    field.deploy(replace(RADIO, sf=7), signal := field.repeated_signal(2))
    live = field.run_until(
        lambda live: live.alarms > once,
        "a fault that came a second time raised an alarm in a replay, and none in a live job",
        example.plan.seconds(signal),
    )
    _expect_arrival(field, live.waiting[:1])


def _change_radio(field: Field, radio: Radio, when: str) -> Live:
    """The board then joins, and sends a heartbeat that must be acknowledged."""
    endless.change_radio(field.virtual.session, radio, "")
    return field.run_until(
        lambda live: live.acknowledged_s, f"{when}, it never reaches the network"
    )


def test_it_reaches_the_network_in_each_region(in_field: InField) -> None:
    field = in_field("each region and each fault of the modem", of_library=True, stepped=True)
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


def test_the_network_corrects_its_clock(in_field: InField, example: Example) -> None:
    if example.plan.rate_hz:
        raise NotApplicable
    field = in_field("setting the clock by radio", of_library=True, stepped=True)
    chip, zone_s = field.virtual.chip, time.localtime().tm_gmtoff

    def is_right(_: Live) -> bool:
        earliest_s, time_s = chip.status().utc_s, field.live().time_s - zone_s
        return earliest_s - 60 <= time_s <= chip.status().utc_s + 60

    ahead_s = max(chip.status().utc_s, int(time.time()) + 86_400) + 9 * 3600
    field.deploy(RADIO, state=replace(NEW_JOB, time_s=ahead_s + zone_s))
    field.virtual.restart("poweron")
    field.run_until(is_right, "after a power cut, it never takes the network's time", 9 * 86_400)

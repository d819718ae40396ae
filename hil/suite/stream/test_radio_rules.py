"""Each command to the modem, and each record of the journal, is what the documented rules give."""

import re
import struct
from collections.abc import Iterator, Sequence
from typing import Any

from hil.procedures.endless import REGIONS, read_live
from hil.procedures.job_fixture import require
from hil.radio.keys import Keys
from hil.results.job_mark import TEST_JOB_MARK
from hil.runner.outcomes import NotApplicable
from hil.suite.stream import radio_cases
from hil.suite.stream.dialogues import Try, accepted, check_dialogue, retried
from hil.suite.stream.example import Example
from hil.suite.stream.field import Field, InField
from hil.suite.stream.journal import Journal, outbox_of, read_journal, read_ring
from hil.suite.stream.radio_cases import AGE_S, SOON_S, Case, alarm
from hil.suite.stream.radio_model import DAY_S, OUTCOMES, TICK_S, Board, RadioModel, fields_of
from hil.suite.stream.staging import boot_with

_DEPLOYED_S, _ZONE_S = 3_000_000_000, -70_000
_DR0_SF = {"EU868": 12, "US915": 10, "AU915": 12, "AS923": 12}
_TIMES = ("acknowledged_s", "quiet_until_s", "refilled_at_s", "sync_due_s", "heartbeat_due_s")
# The counts have outgrown 16 bits.
_USUAL_STATE: dict[str, Any] = {
    "region": 2, "sf": 10, "sub_band": 2, "alarms": 65_793, "transmissions": 70_000,
    "airtime_ms": 10**8, "acknowledged_s": -100, "quiet_until_s": -90, "refilled_at_s": -80,
    "heartbeat_due_s": 10**8, "skew_s": -(10**7), "outbox": (),
}  # fmt: skip


def test_the_modem_is_set_up_command_by_command(in_field: InField) -> None:
    field = in_field("setting the modem up", of_library=True, stepped=True)
    keys = Keys("0123456789abcdef", "f1e2d3c4b5a69788", "8899aabbccddeeff0011223344556677")

    def expect(dialogue: Sequence[Any], outcome: str, **request: Any) -> None:
        field.virtual.impose(modem_script=[exchange.script for exchange in dialogue])
        found = field.client.request("radio", **request).text("outcome")
        said, when = field.virtual.chip.dialogue(), f"setting the modem up for {request['region']}"
        require(check_dialogue(dialogue, said, when))
        assert (found, len(said)) == (outcome, len(dialogue)), (
            f"{when} ends as {found} after {len(said)} commands, and should end as {outcome}"
        )

    for region, sf, sub_band, has_keys in (
        ("EU868", 7, 1, True), ("US915", 10, 1, False), ("US915", 8, 2, True),
        ("AU915", 9, 8, False), ("AS923", 10, 3, False),
    ):  # fmt: skip
        channels = [f"CH=NUM,{8 * sub_band - 8}-{8 * sub_band - 1}"] * region.endswith("915")
        commands = ["MODE=LWOTAA", "CLASS=A", f"DR={region}", *channels, "ADR=OFF"]
        commands += [f"DR=DR{_DR0_SF[region] - sf}", "PORT=1", "REPT=1", "RETRY=1"]
        commands += has_keys * [
            f'ID=DevEui,"{keys.dev_eui.upper()}"', f'ID=AppEui,"{keys.join_eui.upper()}"',
            f'KEY=APPKEY,"{keys.app_key.upper()}"',
        ]  # fmt: skip
        # A modem that is awake may refuse wake bytes, and needs them once it sleeps when idle.
        waking = [*retried("VER", "", "+VER: 4.0.11"), accepted("LOWPOWER=AUTOON")]
        settings = [accepted(f"~{command}") for command in commands]
        request = {"region": region, "sf": sf, "sub_band": sub_band}
        expect(
            waking + settings, "done", **request, **{"keys": 1, **vars(keys)} if has_keys else {}
        )
    for answer, outcome in (("ERROR(-1)", "error"), ("LoRaWAN modem is busy", "busy")):
        refusals = retried("LOWPOWER=AUTOON", *[f"+LOWPOWER: {answer}"] * 4)
        expect([*retried("VER", "", "", "+VER: 4.0.11"), *refusals], outcome, region="EU868")


def _deploy(field: Field, **keys: int) -> Journal:
    """Its checkpoint is later than the cases' local times, so that no timed reading falls due."""
    field.client.discard()
    field.example.start(field.client)
    field.client.request("scores", data=struct.pack("<If", 1, 0))
    field.client.request(
        "deploy", time_s=_DEPLOYED_S, age_s=AGE_S + 4 * 3600, eval_windows=TEST_JOB_MARK, **keys
    )
    field.virtual.run_for(0)
    field.client.request("checkpoint")
    return read_journal(field.virtual)


def _stage(field: Field, case: Case, deployed: Journal) -> tuple[RadioModel, int]:
    """Boots the board in the case's state. Returns its model, and its record's sequence number."""
    virtual, example = field.virtual, field.example
    now_s = (virtual.chip.status().board_s // TICK_S + 2) * TICK_S - SOON_S
    state: dict[str, Any] = {"sync_due_s": 10**6 if deployed.sync_due_s else None}
    state |= _USUAL_STATE | case.state
    state |= {name: 0 if state[name] is None else now_s + state[name] for name in _TIMES}
    state["heartbeat_due_s"] += state["heartbeat_due_s"] and state["skew_s"]
    local_s = now_s + state["skew_s"]
    if "ahead_s" in state:
        state["zone_s"] = (local_s + state.pop("ahead_s") - case.tries[0].utc_s) % 2**32
    alarms = [
        each._replace(
            time_s=now_s + each.time_s, number=(state["alarms"] - n) % 256, length=10 - n,
            message=bytes(range(n, 200, 20)),
        )
        for n, each in enumerate(reversed(state["outbox"]))
    ]  # fmt: skip
    state |= {"outbox": outbox_of(*reversed(alarms)), "waiting": len(alarms)}
    journal = deployed._replace(time_s=now_s, deployed_s=local_s - AGE_S, **state)
    script = [exchange.script for each in case.tries for exchange in each.dialogue]
    journal = boot_with(virtual, journal, now_s, case.boot, modem_script=script)
    heartbeat_s = int(example.settings.settings().get("heartbeat_s", DAY_S))
    rest_s = 0 if example.plan.rate_hz else example.plan.period_s
    model = RadioModel(journal, Board(heartbeat_s, rest_s, bytes.fromhex(virtual.chip.mac)))
    model.boot(case.boot, now_s)
    return model, journal.sequence


def _differences(found: dict[str, Any], due: dict[str, Any], where: str) -> Iterator[str]:
    for name in (name for name in due if found[name] != due[name]):
        yield f"{where} has {name}={found[name]!r}, and the radio's rules give {due[name]!r}"


class _Trial:
    """Runs a case, and then takes the model through what the board has written and said."""

    def __init__(self, field: Field, case: Case, deployed: Journal) -> None:
        self._field, self._case, self._when = field, case, f"given {case.name}"
        self._announcement: str | None = None
        self.model, sequence = _stage(field, case, deployed)
        self._now_s = field.virtual.run_for(case.seconds + 0.5).board_s
        self._said = field.virtual.chip.dialogue()
        self._records = (r for r in read_ring(field.virtual).values() if r.sequence > sequence)

    def judge(self) -> None:
        for each in self._case.tries:
            self._follow(each)
        assert not self._said, f"{self._when}, it goes on to send the modem {self._said[0][1]!a}"
        assert not next(self._records, None), f"{self._when}, it writes the journal for no reason"
        model, j, live = self.model, self.model.journal, read_live(self._field.client)
        due = {
            "transmit_s": model.local_s(model.due_s()), "outcome": OUTCOMES[j.outcome],
            "acknowledged_s": model.local_s(j.acknowledged_s), "must_join": j.must_join,
            "transmissions": j.transmissions, "airtime_ms": j.airtime_ms, "troubles": j.troubles,
            "last_uplink": j.last_uplink.hex(), "time_s": model.local_s(self._now_s),
            "waiting": tuple(model.alarm_uplink(each, self._now_s) for each in j.outbox),
        }  # fmt: skip
        require(_differences(vars(live), due, f"{self._when}, `live` then"))
        events = self._field.client.exchange.link.events
        if self._case.tries:
            keys = events.pop("radio").keys if "radio" in events else {}
            assert (keys.get("outcome"), keys.get("data")) == (live.outcome, model.uplink.hex()), (
                f"{self._when}, the last event `radio` has {keys}"
            )
        announced = events.pop("alarm").keys.get("data") if "alarm" in events else None
        assert announced == self._announcement, f"{self._when}, the event `alarm` has {announced}"
        if announced:
            self._field.virtual.run_for(0)
            self._field.client.status()
            assert "alarm" not in events, f"{self._when}, it announces an alarm twice"

    def _follow(self, attempt: Try) -> None:
        model, j = self.model, self.model.journal
        due_s = max(model.due_s(), j.time_s)
        record = self._next_record(f"transmit at {due_s:,} s")
        assert record.time_s - due_s in (0, 1), (
            f"{self._when}, it transmits at {record.time_s:,} s, and not at {due_s:,} s"
        )
        model.start(started_s := record.time_s)
        self._compare_dialogue(attempt)
        self._compare(record, f"before the {model.task}")
        alarms = j.alarms
        if attempt.downlink and model.receive(attempt.downlink):
            self._compare(self._next_record("store its answer to a downlink"), "after a downlink")
        if j.alarms > alarms:
            self._announcement = model.alarm_uplink(j.outbox[-1], started_s).hex()
        record = self._next_record(f"record the outcome of the {model.task}")
        model.finish(attempt.outcome, record.time_s, attempt.utc_s)
        self._compare(record, f"after the {model.task}, which was {attempt.outcome},")
        took_s, due_s = record.time_s - started_s, sum(step.takes_s for step in attempt.dialogue)
        assert took_s - due_s in (0, 1), f"{self._when}, it waits {took_s} s and not {due_s} s"

    def _compare_dialogue(self, attempt: Try) -> None:
        model, count = self.model, len(attempt.dialogue)
        said, self._said = self._said[:count], self._said[count:]
        if model.task == "heartbeat":  # All but its last byte is the learner's.
            digits = re.search(r'"((?:[0-7][0-9A-F])(?:[0-9A-F]{2})+)"', str(said))
            model.uplink = bytes.fromhex(digits[1] if digits else "")[:-1] + model.uplink
        command = "C" * model.asks_for_answer + "MSGHEX"
        command += f'="{model.uplink.hex().upper()}"' if model.uplink else ""
        data_rate = _DR0_SF[REGIONS[model.journal.region - 1]] - model.journal.sf
        require(
            check_dialogue(attempt.dialogue, said, self._when, uplink=command, data_rate=data_rate)
        )
        if model.task == "heartbeat":
            self._field.example.decode([model.uplink])

    def _next_record(self, action: str) -> Journal:
        record = next(self._records, None)
        assert record, f"{self._when}, its journal shows that it does not {action}"
        return record

    def _compare(self, record: Journal, moment: str) -> None:
        due = dict(vars(self.model.journal))
        if self._field.example.plan.rate_hz:
            del due["time_lost"]  # The learner is told with its next samples.
        require(_differences(fields_of(record), due, f"{self._when}, {moment} the journal"))


def test_the_radio_keeps_to_its_rules(in_field: InField) -> None:
    field = in_field("the radio's schedule and accounts", of_library=True, stepped=True)
    deployed = _deploy(field, utc_s=_DEPLOYED_S - _ZONE_S)
    expected = (0, 0) if field.example.plan.rate_hz else (_ZONE_S % 2**32, _DEPLOYED_S + 7 * DAY_S)
    assert (deployed.zone_s, deployed.sync_due_s) == expected, (
        "only a job that reads at set times keeps its zone, and asks for the time a week later"
    )
    for case in radio_cases.of_every_learner():
        _Trial(field, case, deployed).judge()

    model, _ = _stage(field, Case("", region=0, skew_s=0, outbox=[alarm()] * 8), deployed)
    field.virtual.restart("deep-sleep", fault="no-sensor", boot_delay_ms=0)
    field.run_until(lambda live: live.alarms > model.journal.alarms, "a lost sensor is no alarm")
    field.client.request("checkpoint")
    found = fields_of(read_journal(field.virtual))
    model.raise_alarm(found["outbox"][-1].message, found["outbox"][-1].time_s)
    assert found["outbox"] == model.journal.outbox and not found["troubles"] & 16, (  # noqa: PT018
        "with no radio, a full outbox does not simply keep the latest alarms"
    )


def test_the_networks_time_is_read_and_limited(in_field: InField, example: Example) -> None:
    if example.plan.rate_hz:
        raise NotApplicable
    field = in_field("setting the clock by radio", of_library=True, stepped=True)
    assert not _deploy(field).sync_due_s, "a job that was given no UTC asks for the time"
    deployed = _deploy(field, utc_s=_DEPLOYED_S - _ZONE_S)
    for case in radio_cases.of_the_clock():
        _Trial(field, case, deployed).judge()

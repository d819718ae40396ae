"""What is known of one board, and what to tell people when that changes. It does no I/O."""

import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from hil.files.escaping import printable
from hil.listen.alarm_log import AlarmLog
from hil.radio import messages
from hil.radio.table import PLACEHOLDER, MessageTable, NoticeRule

_MISSED_HEARTBEATS = 2.25  # one may be lost by chance, and a second is given time to come
_SHORTEST_SILENCE_S = 3600  # a board that is out of airtime sends only every 27 minutes
_GAPS_KEPT = 5
_SHORTEST_GAP_S = 300  # a heartbeat that comes sooner is an answer to an order, or a repeat
_BATTERY_RECOVERY_V = 0.2  # so that a battery which warms up by day is not reported each night
_TROUBLES = {
    "crashed": "{name} crashed, and has restarted. If that goes on, check its power supply.",
    "flash-failed": "{name} could not write to its flash. If that goes on, replace the board.",
    "alarms-merged": "{name} raises more alarms than its radio can confirm, so some may be "
    "missing. Inspect it, and raise its threshold if it is healthy.",
}
# A chat service may read these as a call to a whole channel, even in plain text.
_MENTION = re.compile(r"(?<=@)(?=everyone|here|channel|all|room)|(?<=<)(?=[!@#])")


@dataclass(frozen=True)
class Notice:
    kind: Literal["alarm", "warning", "good news", "note"]
    text: str


def duration(seconds: float) -> str:
    for unit, unit_s in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * unit_s:
            return f"{seconds / unit_s:.0f} {unit}"
    return f"{seconds:.0f} s"


def as_text(name: str) -> str:
    """Returns a device's name on one short line, with nothing that a chat service would obey."""
    return _MENTION.sub("\N{ZERO WIDTH SPACE}", printable(" ".join(name.split())[:100]))


class Board(BaseModel):
    """Times on the listening clock count only the seconds in which the broker was connected."""

    device: str
    name: str = ""
    last_message: dict[str, Any] = {}
    learner_message: str = ""  # the name of any message of its learner, by which to find the table
    received_s: float = 0  # the server's time of its newest message
    listened_s: float = 0  # the listening clock at that message
    heartbeat_at_s: float | None = None
    heartbeat_gaps_s: list[float] = []
    ordered_gap_s: float = 0  # the `heartbeat_s` that a downlink last set
    expected_gap_s: float = 0
    battery_v: float | None = None
    # The conditions that people have been told of, each with the sentence of its last alarm
    # message, or "" if it has had none.
    conditions: dict[str, str] = {}
    reported_s: dict[str, float] = {}  # when a message last showed each condition's state
    alarms: AlarmLog = AlarmLog()

    def hear(
        self, payload: bytes, facts: dict[str, Any], table: MessageTable, time_s: float
    ) -> Iterator[Notice]:
        """Takes a message of this board's learner, and what `messages.decode` made of it."""
        self.learner_message = facts["type"]
        self.expected_gap_s = self.expected_gap_s or table.heartbeat_s
        if messages.is_alarm(payload):
            yield from self._hear_alarm(payload, facts, table.notices, time_s)
        elif time_s >= self.received_s:
            self.last_message = facts
            self.alarms.count_to(facts["alarm_number"], time_s)
            self._time_heartbeat(time_s, self.ordered_gap_s or table.heartbeat_s)
            for condition, rule in _applicable(table.notices, facts).items():
                self.reported_s[condition] = time_s
                yield from self._apply(rule, facts, by_alarm=False)
            for trouble, sentence in _TROUBLES.items():
                if trouble in facts["troubles"]:
                    yield from self._start(trouble, Notice("warning", self._fill(sentence, {})))
                else:
                    self.conditions.pop(trouble, None)
        self.received_s = max(self.received_s, time_s)

    def hear_setting(
        self, payload: bytes, facts: dict[str, Any], names: Sequence[str], time_s: float
    ) -> Iterator[Notice]:
        """Takes the board's answer to a downlink, which is numbered among its alarms."""
        if (
            self.alarms.add(payload, facts["alarm_number"], facts.get("age_s"), time_s)
            == "repeated"
        ):
            return
        name = next((n for n in names if messages.setting_key(n) == facts["key"]), "a setting")
        change = f"{name} to {messages.as_word(facts['value']).removesuffix('.0')}"
        if facts["outcome"] == "changed":
            if name == "heartbeat_s" and facts["value"]:
                self.ordered_gap_s, self.heartbeat_gaps_s = facts["value"], []
                self.expected_gap_s = max(self.expected_gap_s, self.ordered_gap_s)
            yield Notice("note", f"{self.name} has changed {change}.")
        else:
            hint = "Check that its firmware lets that setting change, and takes that value."
            yield Notice("warning", f"{self.name} refused to change {change}. {hint}")

    def check_battery(self, low_v: float) -> Iterator[Notice]:
        volts = self.last_message.get("battery_v")
        if not isinstance(volts, int | float):
            return
        self.battery_v, start = volts, f"The battery of {self.name} is"
        if volts < low_v:
            text = f"{start} down to {volts:.2f} V. Charge or replace it."
            yield from self._start("low-battery", Notice("warning", text))
        elif volts >= low_v + _BATTERY_RECOVERY_V:
            yield from self._end("low-battery", f"{start} back at {volts:.2f} V.")

    def end_silence(self, listened_s: float) -> Iterator[Notice]:
        self.listened_s = listened_s
        yield from self._end("silent", f"{self.name} is reporting again.")

    def check_silence(self, listened_s: float, limit_s: float | None) -> Iterator[Notice]:
        quiet_s = listened_s - self.listened_s
        usual_limit_s = _MISSED_HEARTBEATS * (self.expected_gap_s or 86_400)
        if quiet_s > (limit_s or max(usual_limit_s, _SHORTEST_SILENCE_S)):
            text = (
                f"{self.name} has been silent for {duration(quiet_s)}, so it is not being watched. "
                "Check its power, its antenna and the gateway."
            )
            yield from self._start("silent", Notice("warning", text))

    def _hear_alarm(
        self, payload: bytes, facts: dict[str, Any], rules: Sequence[NoticeRule], time_s: float
    ) -> Iterator[Notice]:
        number, age_s = facts["alarm_number"], facts["age_s"]
        missed_s = self.alarms.skipped.get(number, time_s)
        arrival = self.alarms.add(payload, number, age_s, time_s)
        if arrival == "repeated":
            return
        ago = f"at least {duration(age_s)} ago" if age_s else "before a power cut"
        delay = "" if age_s is not None and age_s < 600 else f" It reported this {ago}."
        applicable = _applicable(rules, facts)
        if not applicable:
            text = f"{self.name} reports {messages.describe(facts)}. Go and look at it."
            yield Notice("alarm", text + delay)
        if arrival == "new":
            self.last_message = facts
            self.reported_s |= dict.fromkeys(applicable, time_s)
        for condition, rule in applicable.items():
            is_outdated = arrival == "late" and self.reported_s.get(condition, 0) >= missed_s
            if not (condition and is_outdated):
                for notice in self._apply(rule, facts, by_alarm=True):
                    yield Notice(notice.kind, notice.text + delay)
            elif rule.starts and rule.starts not in self.conditions:
                text = f"This came late, and has since ended: {self._fill(rule.say, facts)}"
                yield Notice("warning", text + delay)

    def _apply(
        self, rule: NoticeRule, facts: Mapping[str, Any], *, by_alarm: bool
    ) -> Iterator[Notice]:
        text = self._fill(rule.say, facts)
        if rule.ends:
            yield from self._end(rule.ends, text)
        elif not rule.starts:
            yield Notice("alarm" if by_alarm else "note", text)
        elif not by_alarm:
            yield from self._start(rule.starts, Notice("alarm", text))
        else:
            before = self.conditions.get(rule.starts)
            self.conditions[rule.starts] = text
            if before is None:
                yield Notice("alarm", text)
            # If only a heartbeat has reported the condition, this is the alarm that began it.
            elif before not in ("", text):
                yield Notice("alarm", f"{text} Its earlier alarm is still on.")

    def _start(self, condition: str, notice: Notice) -> Iterator[Notice]:
        if condition not in self.conditions:
            self.conditions[condition] = ""
            yield notice

    def _end(self, condition: str, text: str) -> Iterator[Notice]:
        if self.conditions.pop(condition, None) is not None:
            yield Notice("good news", text)

    def _fill(self, sentence: str, facts: Mapping[str, Any]) -> str:
        values = {**facts, "name": self.name}
        return PLACEHOLDER.sub(lambda found: messages.as_word(values[found[1]]), sentence)

    def _time_heartbeat(self, time_s: float, usual_gap_s: float) -> None:
        """Learns how often this board sends a heartbeat, since that is one of its settings."""
        gap_s = 0 if self.heartbeat_at_s is None else time_s - self.heartbeat_at_s
        self.heartbeat_at_s = time_s
        if gap_s < _SHORTEST_GAP_S:
            return
        gaps_s = self.heartbeat_gaps_s = [*self.heartbeat_gaps_s, gap_s][-_GAPS_KEPT:]
        is_settled = len(gaps_s) == _GAPS_KEPT
        self.expected_gap_s = statistics.median(gaps_s) if is_settled else max(usual_gap_s, *gaps_s)


def _applicable(rules: Sequence[NoticeRule], facts: Mapping[str, Any]) -> dict[str, NoticeRule]:
    """Returns the first matching rule for each condition. A rule that has none is under ""."""
    first: dict[str, NoticeRule] = {}
    for rule in rules:
        if rule.matches(facts):
            first.setdefault(rule.starts or rule.ends or "", rule)
    return first

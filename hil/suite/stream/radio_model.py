"""A model of the radio's rules in docs/field.md: what is due when, and what the journal says."""

import math
import struct
from types import SimpleNamespace
from typing import Any, NamedTuple

from hil.procedures.endless import REGIONS
from hil.suite.stream.journal import Alarm, Journal
from hil.virtual.modem import airtime_ms

NEVER, DAY_S, TICK_S = 2**32 - 1, 86_400, 600
OUTCOMES = (
    "none", "done", "acknowledged", "unanswered", "silent", "error", "busy", "not-joined", "no-room"
)  # fmt: skip
RESERVE_MS, SPARE_MS = 3000, 6000
_ALLOWANCE_MS, _MS_A_DAY = 9000, 20_000
_DOWNLINKS, _TICKS_A_DOWNLINK = 6, 30
_JOIN_SF = {"EU868": 12, "US915": 10, "AU915": 12, "AS923": 10}  # the slowest that a modem may use
_JOIN_BYTES, _UPLINK_BYTES, _US915_SF10_BYTES = 23, 39, 24  # whole frames, with MAC commands
_AGES_S = sorted(first_s << n for first_s in (60, 90) for n in range(15))
_POWER_WAS_CUT, _ALARMS_MERGED = 1, 16
_OUTBOX_ALARMS, _CHANGE_SETTING = 8, 16


class Board(NamedTuple):
    heartbeat_s: int
    rest_s: int  # between readings, or 0 for a learner that has a rate
    mac: bytes


def refill_s(spent_ms: int) -> int:
    return -(-spent_ms * DAY_S // _MS_A_DAY)


def fields_of(journal: Journal) -> dict[str, Any]:
    """Returns a record's fields, without the bytes that mean nothing."""
    fields = journal._asdict()
    del fields["sequence"], fields["waiting"]
    return fields | {
        "outbox": [a._replace(message=a.message[: a.length]) for a in journal.waiting_alarms],
        "last_uplink": struct.unpack("12p", journal.last_uplink)[0],
    }


class RadioModel:
    def __init__(self, journal: Journal, board: Board) -> None:
        self.journal, self._board = SimpleNamespace(**fields_of(journal)), board
        self.task = ""  # "join", "flush", "alarm", "heartbeat" or "time"
        self.asks_for_answer = self._must_flush = False
        self.uplink = b""  # of a heartbeat, only the last byte until the learner's part is known

    def boot(self, reason: str, now_s: int) -> None:
        j = self.journal
        if reason == "poweron":
            j.power_cuts, j.troubles, j.time_lost = j.power_cuts + 1, j.troubles | _POWER_WAS_CUT, 1
            j.outbox = [alarm._replace(age_unknown=1) for alarm in j.outbox]
            j.skew_s += self._board.rest_s // 2
        if reason != "deep-sleep":
            j.sync_due_s, j.failed_syncs = j.sync_due_s and now_s + 10, 0

    def advance(self, now_s: int) -> None:
        j = self.journal
        j.downlink_debt = max(0, j.downlink_debt - (now_s // TICK_S - j.time_s // TICK_S))
        j.time_s = now_s

    def local_s(self, own_s: int, sign: int = 1) -> int:
        return own_s if own_s in (0, NEVER) else max(0, own_s + sign * int(self.journal.skew_s))

    def alarm_uplink(self, alarm: Alarm, now_s: int) -> bytes:
        age = 31 if alarm.age_unknown else sum(now_s - alarm.time_s >= each for each in _AGES_S)
        return bytes([alarm.message[0] | 0x80, *alarm.message[1:], alarm.number % 8 * 32 + age])

    # ---- When a transmission is due ----

    def due_s(self) -> int:
        if not (j := self.journal).region:
            return NEVER
        time_s = max(j.sync_due_s or NEVER, self._airtime_s(SPARE_MS), self._downlink_s(2))
        return int(max(j.quiet_until_s, min(self._next_alarm()[0], self._heartbeat_s(), time_s)))

    def _cost_ms(self) -> int:
        j, region = self.journal, REGIONS[self.journal.region - 1]
        length = _US915_SF10_BYTES if (region, j.sf) == ("US915", 10) else _UPLINK_BYTES
        frame = (_JOIN_SF[region], _JOIN_BYTES) if j.must_join else (j.sf, length)
        return math.ceil(airtime_ms(*frame))

    def _airtime_s(self, kept_ms: int) -> int:
        """Returns when the next transmission would leave this much airtime."""
        return int(self.journal.refilled_at_s - refill_s(_ALLOWANCE_MS - self._cost_ms() - kept_ms))

    def _downlink_s(self, kept: int) -> int:
        """Returns when one more downlink would leave this many."""
        ticks = self.journal.downlink_debt - (_DOWNLINKS - 1 - kept) * _TICKS_A_DOWNLINK
        return int((self.journal.time_s // TICK_S + ticks) * TICK_S) if ticks > 0 else 0

    def _heartbeat_s(self) -> int:
        j = self.journal
        join_s = self._downlink_s(1) if j.must_join else 0
        return max(self.local_s(j.heartbeat_due_s, -1), self._airtime_s(RESERVE_MS), join_s)

    def _next_alarm(self) -> tuple[int, int]:
        """Returns when one is due, and its place in the outbox."""
        j = self.journal
        sends = [alarm.unconfirmed_sends for alarm in j.outbox]
        if 0 in sends:
            join_s = self._downlink_s(0) if j.must_join else 0
            return max(self._airtime_s(RESERVE_MS if j.failures else 0), join_s), sends.index(0)
        if not sends:
            return NEVER, 0
        turns = [(max(self._airtime_s(RESERVE_MS), self._downlink_s(1)), sends[0], 0)]
        turns += [
            (max(a.time_s + 60 * a.repeat_min, self._airtime_s(SPARE_MS)), sends[index], index)
            for index, a in enumerate(j.outbox)
            if not (j.must_join or j.unanswered)
        ]
        return min(turns)[::2]

    # ---- A transmission ----

    def start(self, now_s: int) -> None:
        """It is paid for, and counted as a failure, before it begins."""
        j, (alarm_s, index) = self.journal, self._next_alarm()
        self.task, self.asks_for_answer, self.uplink = "time", True, b""
        if j.must_join:
            self.task = "join"
        elif self._must_flush:
            self.task, self.asks_for_answer = "flush", False
        elif now_s >= alarm_s:
            self.task, self.asks_for_answer = "alarm", now_s >= self._downlink_s(1)
            self._number = j.outbox[index].number
            self.uplink = self.alarm_uplink(j.outbox[index], now_s)
        elif now_s >= self._heartbeat_s():
            self.task, self.uplink = "heartbeat", bytes([j.alarms % 8 * 32 + j.troubles])
            self.asks_for_answer = now_s >= max(j.acknowledged_s + DAY_S, self._downlink_s(2))
        self.advance(now_s)
        self._started_s, self._cost = now_s, self._cost_ms()
        j.refilled_at_s = max(j.refilled_at_s, now_s + 1) + refill_s(self._cost)
        j.airtime_ms, j.transmissions = j.airtime_ms + self._cost, j.transmissions + 1
        self._charge_downlinks(self.asks_for_answer)
        wait_s = min(15 << j.failures, 12 * self._cost if j.must_join else 3600)
        wait_s += wait_s * (self._board.mac[-1] % 16) // 128
        j.quiet_until_s = now_s + max(wait_s, self._duty_cycle_s())
        j.failures = min(j.failures + 1, 255)

    def receive(self, downlink: bytes) -> bool:
        """Takes a downlink that orders nothing, or names no setting. Returns whether the journal
        must be written at once, for the answer."""
        j = self.journal
        self._charge_downlinks(not self.asks_for_answer)
        if (downlink[0], len(downlink)) != (_CHANGE_SETTING, 7):
            return False
        return self.raise_alarm(b"\0" + downlink[1:] + b"\0", j.time_s)

    def raise_alarm(self, message: bytes, now_s: int) -> bool:
        """Returns whether the outbox had room."""
        j = self.journal
        if is_full := len(j.outbox) == _OUTBOX_ALARMS:
            del j.outbox[0 if j.outbox[0].unconfirmed_sends or not j.region else -1]
            j.troubles |= _ALARMS_MERGED if j.region else 0
        j.alarms += 1
        j.outbox.append(Alarm(now_s, j.alarms % 256, len(message), 0, message, 0, 0))
        return not is_full

    def finish(self, outcome: str, now_s: int, utc_s: int) -> None:
        j, succeeded = self.journal, outcome in ("done", "acknowledged")
        if outcome in ("busy", "not-joined", "no-room"):  # nothing was transmitted
            j.refilled_at_s -= refill_s(self._cost)
            j.airtime_ms, j.transmissions = j.airtime_ms - self._cost, j.transmissions - 1
        if outcome == "acknowledged":
            j.acknowledged_s, j.unanswered = now_s, 0
        if succeeded:
            self._succeed(now_s, utc_s)
        if self.asks_for_answer and (not succeeded or (self.task == "time" and j.failed_syncs)):
            self._charge_downlinks(-1)
        if outcome == "not-joined" and self.task != "join":
            j.must_join, j.quiet_until_s, j.failures = 1, 0, j.failures - 1
        if outcome == "no-room" and self.uplink:
            self._must_flush, j.quiet_until_s, j.failures = True, 0, j.failures - 1
        if outcome == "unanswered" and self.uplink:
            j.unanswered += 1
            j.must_join = int(j.unanswered >= 6)
            j.outbox = [
                a._replace(unconfirmed_sends=1, repeat_min=0) if a.unconfirmed_sends else a
                for a in j.outbox
            ]
        if self.uplink and (succeeded or outcome == "unanswered"):
            j.last_uplink, every_s = self.uplink, self._board.heartbeat_s
            if self.task == "heartbeat":
                j.heartbeat_due_s = (self.local_s(self._started_s) // every_s + 1) * every_s
        j.outcome = OUTCOMES.index(outcome)
        self.advance(now_s)

    def _succeed(self, now_s: int, utc_s: int) -> None:
        j = self.journal
        j.quiet_until_s, j.failures = self._started_s + self._duty_cycle_s(), 0
        if self.task == "join":
            j.must_join = j.unanswered = 0
        elif self.task == "flush":
            self._must_flush = False
        elif self.task == "heartbeat":
            j.troubles &= ~self.uplink[-1] % 32
        elif self.task == "time":
            self._set_clock(now_s, utc_s)
        elif self.asks_for_answer:
            j.outbox = [alarm for alarm in j.outbox if alarm.number != self._number]
        else:
            j.outbox = [_repeated(a, now_s) if a.number == self._number else a for a in j.outbox]

    def _set_clock(self, now_s: int, utc_s: int) -> None:
        j = self.journal
        if utc_s < (j.deployed_s - j.zone_s) % 2**32:  # the network did not answer
            j.sync_due_s = now_s + min(600 << j.failed_syncs, 7 * DAY_S)
            j.failed_syncs = min(j.failed_syncs + 1, 16)
            return
        ahead_s = (utc_s + j.zone_s) % 2**32 - self.local_s(now_s)
        time_of_day_s = (ahead_s + DAY_S // 2) % DAY_S - DAY_S // 2
        j.skew_s += ahead_s if 0 <= ahead_s <= 366 * DAY_S else time_of_day_s
        j.sync_due_s, j.failed_syncs, j.time_lost = now_s + 7 * DAY_S, 0, 0

    def _charge_downlinks(self, count: int) -> None:
        debt = self.journal.downlink_debt + count * _TICKS_A_DOWNLINK
        self.journal.downlink_debt = min(max(debt, 0), 255)

    def _duty_cycle_s(self) -> int:
        """A modem may take ten seconds to begin, and the clock counts whole ones."""
        is_limited = REGIONS[self.journal.region - 1] in ("EU868", "AS923")
        return math.ceil(self._cost / 10) + 10 + 1 if is_limited else 0


def _repeated(alarm: Alarm, now_s: int) -> Alarm:
    doublings = min(alarm.unconfirmed_sends, 6)
    repeat_min = (now_s - alarm.time_s) // 60 + (20 << doublings)
    return alarm._replace(unconfirmed_sends=doublings + 1, repeat_min=min(repeat_min, 0xFFFF))

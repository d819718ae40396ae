"""Tells a new alarm from a repeated one.

A board repeats an alarm until the network acknowledges it, so an old one may come again after newer
ones. Alarms are numbered modulo 8, and a board holds at most eight. Where it has merged some, two
of the eight can have the same number, so the last two alarms of each number are remembered.
"""

from typing import Literal

from pydantic import BaseModel

_NUMBERS = 8
_SLACK_S = 120  # between a board's clock and the server's
_REPEATS_END_S = 3 * 86_400  # a full outbox is acknowledged within two days


class _Heard(BaseModel):
    content: str  # in hex, without the last byte
    raised_s: tuple[float, float] | None  # the earliest and the latest that it can have been raised
    heard_s: float


class AlarmLog(BaseModel):
    latest: int | None = None  # the number of the board's newest alarm
    latest_s: float = 0  # when that number became known
    skipped: dict[int, float] = {}  # the numbers that have not come, and when each was missed
    heard: dict[int, list[_Heard]] = {}  # by number, newest first

    def count_to(self, number: int, time_s: float) -> None:
        """Takes `number` as that of the board's newest alarm, as a heartbeat reports it."""
        if number == self.latest:
            return
        while self.latest is not None and self.latest != number:
            self.latest = (self.latest + 1) % _NUMBERS
            self.skipped[self.latest] = time_s
        self.latest, self.latest_s = number, time_s

    def add(
        self, payload: bytes, number: int, age_s: int | None, time_s: float
    ) -> Literal["new", "repeated", "late"]:
        """Records an alarm. A late one has not come before, but a newer one has."""
        raised_s = None
        if age_s is not None:  # it is rounded down, to at least two thirds
            raised_s = (time_s - 1.5 * age_s - _SLACK_S, time_s - age_s + _SLACK_S)
        alarm = _Heard(content=payload[:-1].hex(), raised_s=raised_s, heard_s=time_s)
        earlier = self.heard.get(number, [])
        is_next = (number - (self.latest or 0)) % _NUMBERS == 1
        # The next number is far likelier to be a new alarm than a repeat from two rounds ago.
        for before in earlier[:1] if is_next else earlier:
            if self._is_repeat(alarm, before, number):
                before.heard_s = time_s
                return "repeated"
        is_late = (
            number in self.skipped
            and (number - (self.latest or 0)) % _NUMBERS > 1
            and age_s != 0
            and (raised_s is None or raised_s[0] < self.latest_s)
        )
        if not is_late:
            self.count_to(number, time_s)
        self.skipped.pop(number, None)
        self.heard[number] = [alarm, *earlier[:1]]
        return "late" if is_late else "new"

    def _is_repeat(self, alarm: _Heard, before: _Heard, number: int) -> bool:
        if before.content != alarm.content:
            return False
        if before.raised_s and alarm.raised_s and alarm.raised_s[0] <= before.raised_s[1]:
            return True
        # The board's clock may have stood still, or the server may have sent one uplink twice.
        is_possible = number == self.latest or not (before.raised_s and alarm.raised_s)
        is_recent = alarm.heard_s - before.heard_s < _REPEATS_END_S
        return is_possible and is_recent and number not in self.skipped

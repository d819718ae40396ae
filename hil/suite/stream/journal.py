"""An endless job's journal in a virtual board's flash, as docs/reference/formats.md lays it out."""

import struct
import zlib
from typing import NamedTuple

from hil.procedures.virtual_board import RECORD_BYTES, VirtualBoard

RECORDS, RECORDS_PER_SECTOR = 224, 16
_FIRST_AT = 8192
_RECORD = struct.Struct("<4s13I8B12s4B160siII")


class Alarm(NamedTuple):
    time_s: int
    number: int
    length: int
    age_unknown: int
    message: bytes
    unconfirmed_sends: int
    repeat_min: int


_ALARM = struct.Struct("<I3B10sBH")


def outbox_of(*alarms: Alarm) -> bytes:
    return b"".join(_ALARM.pack(*alarm) for alarm in alarms)


class Journal(NamedTuple):
    magic: bytes
    version: int
    sequence: int
    time_s: int
    deployed_s: int
    power_cuts: int
    gaps: int
    alarms: int
    heartbeat_due_s: int
    acknowledged_s: int
    quiet_until_s: int
    refilled_at_s: int
    airtime_ms: int
    transmissions: int
    region: int
    sf: int
    sub_band: int
    troubles: int
    failures: int
    unanswered: int
    must_join: int
    outcome: int
    last_uplink: bytes
    time_lost: int
    failed_syncs: int
    downlink_debt: int
    waiting: int
    outbox: bytes
    skew_s: int
    zone_s: int
    sync_due_s: int

    @property
    def waiting_alarms(self) -> list[Alarm]:
        return [Alarm(*row) for row in _ALARM.iter_unpack(self.outbox)][: self.waiting]


def place_of(index: int) -> int:
    return _FIRST_AT + index % RECORDS * RECORD_BYTES


def read_ring(virtual: VirtualBoard) -> dict[int, Journal]:
    """Returns the valid records by their index in the ring, the oldest first."""
    ring, found = virtual.read(_FIRST_AT, RECORDS * RECORD_BYTES), {}
    for index, (body, crc) in enumerate(struct.iter_unpack(f"<{_RECORD.size}sI", ring)):
        if body.startswith(b"HILE") and zlib.crc32(body) == crc:
            found[index] = Journal(*_RECORD.unpack(body))
    assert found, "the job has no journal in flash"
    return dict(sorted(found.items(), key=lambda item: item[1].sequence))


def read_journal(virtual: VirtualBoard) -> Journal:
    return read_ring(virtual).popitem()[1]


def rewrite_journal(virtual: VirtualBoard, **changes: int | bytes) -> Journal:
    """Changes the newest record, which the next boot then finds. The clock must be stepped."""
    virtual.run_for(0)
    index, journal = read_ring(virtual).popitem()
    journal = Journal._make({**journal._asdict(), **changes}.values())
    body = _RECORD.pack(*journal)
    virtual.write(place_of(index), body + struct.pack("<I", zlib.crc32(body)))
    return journal

"""python -m benchmarks.listen follows a fleet for a simulated month, and watches the memory.

Each uplink is parsed from ChirpStack's JSON, judged, and committed to a state file, as in `hil
listen`. The clock is simulated, so there is no broker, and notices are counted in place of sent.
"""

import base64
import json
import struct
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
import psutil

from hil.listen.config import Config
from hil.listen.fleet import Fleet
from hil.listen.store import open_store

HOUR_S, START_S = 3600, 1_800_000_000
HEARTBEAT_HOURS = 4
ALARM, CLEARED = bytes.fromhex("820103860104011ead"), bytes.fromhex("83")
ALLOWED_GROWTH_BYTES = 1 << 20


def payloads(board: int, hour: int, expected: Counter[str]) -> Iterator[bytes]:
    """Each board has a fault of six hours every third day, and sends each alarm twice. One in a
    hundred dies after ten days."""
    if board % 100 == 0 and hour >= 240:
        expected["warning"] += hour == 240 + 3 * HEARTBEAT_HOURS
        return
    cycles, phase_hour = divmod(hour + board % 60, 72)
    in_alarm = 60 <= phase_hour < 66
    number = (2 * cycles + (phase_hour >= 60) + (phase_hour >= 66)) % 8 << 5
    if phase_hour in (60, 66):
        expected["alarm" if in_alarm else "good news"] += 1
        yield from [(ALARM if in_alarm else CLEARED) + bytes([number])] * 2
    if (hour + board) % HEARTBEAT_HOURS == 0:
        yield struct.pack(">BBHHHB", 5, (2 if in_alarm else 1) << 6, 50, 50, 390, number)


def uplink(board: int, payload: bytes) -> bytes:
    device = {"devEui": f"{board:016x}", "deviceName": f"Pump {board}"}
    data = base64.b64encode(payload).decode()
    return json.dumps({"deviceInfo": device, "fPort": 1, "data": data}).encode()


@click.command()
@click.option("--boards", default=1000)
@click.option("--days", default=30, type=click.IntRange(min=14))
def main(boards: int, days: int) -> None:
    config = Config(network="chirpstack", host="localhost", application="benchmark")
    expected, told, uplinks, resident = Counter[str](), Counter[str](), 0, []
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder, "state")) as store:
        fleet = Fleet(config, store, Path(folder), lambda _: None)
        for hour in range(24 * days):
            for board in range(boards):
                for payload in payloads(board, hour, expected):
                    fleet.receive(uplink(board, payload), START_S + hour * HOUR_S)
                    uplinks += 1
            fleet.pass_time(HOUR_S, connected=True)
            while waiting := store.notice_after(0):
                told[waiting[1].kind] += 1
                store.drop_notices(waiting[0])
            if hour + 1 in (24 * 13, 24 * days):  # by day 13, each board has used every number
                resident.append(psutil.Process().memory_info().rss)
                print(
                    f"day {(hour + 1) // 24}: {uplinks:,} uplinks, {resident[-1] / 2**20:.1f} MiB "
                    f"resident, {Path(folder, 'state').stat().st_size / 2**20:.1f} MiB of state"
                )
    print(f"told {dict(told)}; expected {dict(expected)}; {time.process_time():.0f} s of CPU")
    sys.exit(told != expected or resident[1] - resident[0] > ALLOWED_GROWTH_BYTES)


if __name__ == "__main__":
    main()

"""Our reader beside pytest-embedded's own, on the same pty: `python -m benchmarks.reader`.

The stock reader is given its best case: its own thread and queue, with no pexpect behind them.
"""

import argparse
import os
import queue
import re
import statistics
import sys
import tempfile
import time
import tracemalloc
import tty
import zlib
from collections.abc import Callable
from pathlib import Path

import serial
from pytest_embedded_serial.serial import Serial

from hil.protocol.client import Client
from hil.protocol.frames import encode_request
from hil.protocol.link import Link
from hil.protocol.log import SerialLog

LOG_LINE = b"I (123456) trainer: an ordinary line of log, of the usual length\n"
ROUND_TRIPS = 100
WANTED = {"round trip": 25, "bulk read": 50}

Ask = Callable[[int], object]  # asks for that many bytes of log, and waits for the reply after them


def board(master: int) -> None:
    for line in os.fdopen(master, "rb"):
        if request := re.match(rb"@>(\d+) print bytes=(\d+)", line):
            body = b"@<%s ok boot=1" % request[1]
            text = LOG_LINE * -(-int(request[2]) // len(LOG_LINE))
            unsent = memoryview(text + b"%s*%08x\n" % (body, zlib.crc32(body)))
            while unsent:
                unsent = unsent[os.write(master, unsent) :]


def seconds(ask: Ask, size_bytes: int) -> float:
    started = time.perf_counter()
    ask(size_bytes)
    return time.perf_counter() - started


def measure(ask: Ask, bulk_bytes: int) -> dict[str, float]:
    round_trip_s = statistics.median(seconds(ask, 0) for _ in range(ROUND_TRIPS))
    return {"round trip": round_trip_s, "bulk read": seconds(ask, bulk_bytes)}


def stock(port: str, bulk_bytes: int) -> dict[str, float]:
    received: queue.Queue[bytes] = queue.Queue()
    reader = Serial(received, port)

    def ask(size_bytes: int) -> None:
        reader.proc.write(encode_request(1, "print", {"bytes": size_bytes}))
        tail = b""
        while not re.search(rb"@<1 ok.*\n", tail):
            tail = tail[-64:] + received.get()

    try:
        return measure(ask, bulk_bytes)
    finally:
        reader.close()


def ours(port: str, bulk_bytes: int, folder: Path) -> tuple[dict[str, float], int]:
    link = Link(SerialLog(folder / "serial.log"))
    exchange = Client(link).exchange

    def ask(size_bytes: int) -> None:
        """Waits itself, since this board would obey a request that was sent again."""
        link.await_reply(1)
        link.write(encode_request(1, "print", {"bytes": size_bytes}))
        if not exchange.wait(lambda: link.reply is not None, 600):
            raise TimeoutError

    with serial.Serial(port) as opened:
        link.start(opened)
        times = measure(ask, bulk_bytes)
        tracemalloc.start()
        ask(bulk_bytes)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        link.stop()
    return times, peak_bytes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=float, default=10, help="size of the bulk read")
    bulk_bytes = int(parser.parse_args().mib * 2**20)
    master, slave = os.openpty()
    tty.setraw(slave)
    if os.fork() == 0:  # the board ends when the last handle on the other side closes
        os.close(slave)
        try:
            board(master)
        finally:
            os._exit(0)
    with tempfile.TemporaryDirectory() as folder:
        fast, peak_bytes = ours(os.ttyname(slave), bulk_bytes, Path(folder))
    slow = stock(os.ttyname(slave), bulk_bytes)
    for name, wanted in WANTED.items():
        times = f"stock {1000 * slow[name]:,.1f} ms, ours {1000 * fast[name]:,.2f} ms"
        print(f"{name}: {times}: {slow[name] / fast[name]:,.0f} times faster (target {wanted})")
    print(f"our peak allocation while reading {bulk_bytes:,} bytes: {peak_bytes:,} bytes")
    return 0 if all(slow[name] / fast[name] >= wanted for name, wanted in WANTED.items()) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Runs one boot of the app, on the host or in QEMU. Its C side is ports/virtual/machine.h."""

import asyncio
import contextlib
import os
import socket
import struct
import subprocess
import tempfile
import time
from enum import IntEnum
from pathlib import Path
from typing import Protocol

from hil.virtual.boot import AppImage
from hil.virtual.conditions import Call, Conditions
from hil.virtual.payloads import payload_path
from hil.virtual.settings import QEMU, ChipSettings, Cut
from hil.virtual.world import World

# Each instruction takes 32 ns of QEMU's time, more than a tick of CCOUNT, so counts are exact.
_QEMU_OPTIONS = (
    "-M", "kc705", "-cpu", "de233_fpu", "-m", "64M", "-nodefaults", "-display", "none",
    "-semihosting", "-icount", "shift=5,sleep=off", "-accel", "tcg,tb-size=32", "-kernel",
)  # fmt: skip
_BOARD_VERSION = 1
_FAULT_CODES = {"panic": 1, "hang": 2, "brownout": 3, "unplug": 4, "psram-erratum": 5}
_CUT_CODES = {"work": 1, "write": 2, "erase": 3}
# The `slow` fault's factor is large enough that the smallest model's step takes seconds, and small
# enough that the default model's fits the protocol's 32 bits of microseconds.
_SLOW_CLOCK_SCALE = {"virtual": 10_000, "xtensa": 200}
_MEMORY_FIGURES = ("internal_free_min", "psram_free_min", "stack0_free_min")
_PACED_TX_BYTES = 2048
_MAX_UNREAD_BYTES = 16 << 20
_SAVE_COVERAGE_S = 20


class Exit(IntEnum):
    REBOOT = 64
    PANIC = 65
    BROWNOUT = 66
    UNPLUG = 67
    CUT = 68
    OFF = 69
    SLEEP = 70


class Wiring(Protocol):
    """What the app is connected to."""

    world: World

    def host_is_attached(self) -> bool: ...
    def app_printed(self, output: bytes) -> None: ...
    def app_set_baud(self, baud: int) -> int: ...
    def app_addressed_display(self) -> bool: ...
    def app_drew(self, transaction: bytes) -> None: ...
    def app_measured(self, free_bytes: dict[str, int]) -> None: ...
    def app_called(self, call: Call) -> int: ...
    def app_idled(self) -> int: ...
    def app_struck(self) -> None: ...
    def app_ended(self, status: int) -> None: ...


def board_settings(
    settings: ChipSettings, image: AppImage, reset: str, fault: str | None, cut: Cut | None,
    conditions: Conditions,
) -> bytes:  # fmt: skip
    """Returns the C struct `board_settings`, from `store_offset` on."""
    return struct.pack(
        "<6I2H4I32s8s24s",
        image.store_offset,
        image.store_bytes if conditions.store_bytes is None else conditions.store_bytes,
        0 if fault == "no-psram" else image.psram_bytes,
        int.from_bytes(os.urandom(4)),
        settings.paced,
        _SLOW_CLOCK_SCALE[image.kind] if fault == "slow" else 1,
        _FAULT_CODES.get(fault or "", 0),
        conditions.modes,
        2 if settings.stuck_display else 3 if conditions.display else settings.display is not None,
        *(
            (_CUT_CODES[cut.during], cut.after, cut.seed % 2**32)
            if cut and cut.during in _CUT_CODES
            else (0, 0, 0)
        ),
        image.build_id,
        bytes.fromhex(settings.mac),
        reset.encode(),
    )


class App:
    def __init__(
        self, settings: ChipSettings, image: AppImage, board: bytes, flash_fd: int, wiring: Wiring
    ) -> None:
        self._loop, self._wiring = asyncio.get_running_loop(), wiring
        self._cleanup = contextlib.ExitStack()
        self._unread = bytearray()  # input that the app has not read yet
        self._messages = b""
        self._started = time.monotonic()
        self._saves_coverage = b".gcda\0" in image.payload
        self._read_bytes = 256 if settings.paced else 1 << 16
        self._serial, serial = socket.socketpair()
        self._wires, wires = socket.socketpair()
        with serial, wires:
            if settings.paced:
                serial.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _PACED_TX_BYTES)
            self._wires.sendall(
                struct.pack("<3I", _BOARD_VERSION, serial.fileno(), flash_fd) + board
            )
            program = self._program(Path(settings.cache), image.payload)
            self._process = subprocess.Popen(
                [QEMU, *_QEMU_OPTIONS, program] if image.kind.counts_instructions else [program],
                stdin=wires.fileno(),
                stdout=subprocess.DEVNULL,
                pass_fds=(serial.fileno(), flash_fd),
            )
        self.pid = self._process.pid
        self._serial.setblocking(False)
        self._loop.add_reader(self._wires, self._read_wires)
        self.listen(True)

    def _program(self, cache: Path, payload: bytes) -> str:
        path = payload_path(cache, payload)
        if not path.exists():  # it goes in the cache, since /tmp may forbid execution
            path.parent.mkdir(parents=True, exist_ok=True)
            scratch = tempfile.TemporaryDirectory(dir=path.parent, prefix=".boot-")
            path = Path(self._cleanup.enter_context(scratch)) / "app"
            path.write_bytes(payload)
            path.chmod(0o700)
        return str(path)

    def listen(self, on: bool) -> None:
        """Turns reading of the app's output on or off. While off, its writes back up and block."""
        if on:
            self._loop.add_reader(self._serial, self._read_serial)
        else:
            self._loop.remove_reader(self._serial)

    def send(self, received: bytes) -> None:
        backlog = len(self._unread)
        if backlog < _MAX_UNREAD_BYTES:
            self._unread += received
        if not backlog and not self._write_serial():
            self._loop.add_writer(self._serial, self._write_backlog)

    def stop(self) -> None:
        if self._saves_coverage:
            self._process.terminate()  # see ports/host/coverage.c
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_SAVE_COVERAGE_S)
        self._process.kill()
        self._process.wait()
        while self._read_wires():  # drain them, so that the world's clock is up to date
            pass
        self._loop.remove_writer(self._serial)
        for end in (self._serial, self._wires):
            self._loop.remove_reader(end)
            end.close()
        self._cleanup.close()

    def _write_serial(self) -> bool:
        try:
            del self._unread[: self._serial.send(self._unread)]
        except BlockingIOError:
            pass
        except OSError:  # the app has ended, which the reader will notice
            self._unread.clear()
        return not self._unread

    def _write_backlog(self) -> None:
        if self._write_serial():
            self._loop.remove_writer(self._serial)

    def _read_serial(self) -> None:
        try:
            output = _receive(self._serial, self._read_bytes)
        except BlockingIOError:  # select() may call a socket readable that has nothing to read
            return
        if output:
            self._wiring.app_printed(output)
            return
        status = self._process.wait()
        self._wiring.app_ended(status)

    def _read_wires(self) -> bool:
        received = _receive(self._wires, 1 << 16)
        if not received:
            self._loop.remove_reader(self._wires)
        rest = self._messages + received
        while len(rest) >= 2 and len(rest) >= (end := 2 + rest[1]):
            self._obey(rest[:1], rest[2:end])
            rest = rest[end:]
        self._messages = rest
        return bool(received)

    def _obey(self, kind: bytes, content: bytes) -> None:
        if kind == b"D":
            self._wiring.app_drew(content)
        elif kind == b"O":
            self._answer(bytes([self._wiring.app_addressed_display()]))
        elif kind == b"F":
            self._wiring.app_struck()
        elif kind == b"T":
            uptime_ms = int((time.monotonic() - self._started) * 1000)
            self._answer(struct.pack("<I", uptime_ms % 2**32))
        elif kind == b"A":
            self._answer(self._wiring.world.state(len(content)))
        elif kind == b"W":
            self._wiring.world.adopt(content)
        elif kind == b"M":
            self._answer(self._wiring.world.ask_modem(content))
        elif kind == b"P":
            self._answer(struct.pack("<I", self._wiring.world.power_probe(any(content))))
        elif kind == b"G":
            self._answer(self._wiring.world.ask_signal(content))
        elif kind == b"N":
            letter, *words = struct.unpack("<6I", content)
            self._answer(struct.pack("b", self._wiring.app_called(Call(chr(letter), *words))))
        elif kind == b"E":
            self._answer(struct.pack("<Q", self._wiring.app_idled()))
        elif kind == b"H":
            self._answer(bytes([self._wiring.host_is_attached()]))
        elif kind == b"B":
            with contextlib.suppress(BlockingIOError):  # what it has printed goes at the old rate
                while output := _receive(self._serial, self._read_bytes):
                    self._wiring.app_printed(output)
            baud = self._wiring.app_set_baud(int.from_bytes(content, "little"))
            self._answer(struct.pack("<I", baud))
        elif kind == b"R":
            figures = struct.unpack("<3I", content)
            self._wiring.app_measured(dict(zip(_MEMORY_FIGURES, figures, strict=True)))
        elif kind == b"S":
            self._wiring.world.sleep_ms = int.from_bytes(content, "little")

    def _answer(self, content: bytes) -> None:
        with contextlib.suppress(OSError):
            self._wires.sendall(content)


def _receive(end: socket.socket, capacity: int) -> bytes:
    try:
        return end.recv(capacity)
    except ConnectionError:  # the app ended with input unread
        return b""

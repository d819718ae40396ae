"""The thread that reads a port. It logs every byte, parses frames and notices crashes."""

import contextlib
import termios
import threading
import time
from collections.abc import Callable

import serial

from hil.crash.explain import ALARM, without_missing_psram
from hil.errors import BenchError
from hil.protocol.baud import BAUD, BaudState
from hil.protocol.frames import FRAME, MAX_LINE_BYTES, Frame, Scanner
from hil.protocol.log import SerialLog

# A read blocks until bytes arrive. This timeout only bounds `stop` on a port without cancel_read.
_READ_TIMEOUT_S = 0.2
_WRITE_TIMEOUT_S = 1.0
_TYPED_REPLY_S = 0.3
_EVENTS = frozenset({"boot", "step", "saved", "done", "radio", "alarm"})


class PortLostError(BenchError):
    """The port went away under an open connection."""


class Link:
    """Reads a port, which may be replaced. Public fields change only while `changed` is held."""

    def __init__(self, log: SerialLog) -> None:
        self.log = log
        self.changed = threading.Condition()
        self.on_trouble: Callable[[], None] | None = None  # called on the reader's thread
        self.received_frames = 0
        self.reply: Frame | None = None  # the reply to the request in flight
        self.pipelined: dict[int, Frame | None] = {}  # the replies to those sent ahead of it, by id
        self.baud = BaudState()
        self.events: dict[str, Frame] = {}  # the latest event of each kind
        self.alarmed = False  # a line showed a crash
        self.rebooted = False  # a frame came from another boot than the expected one
        self.lost: str | None = None
        self.may_vanish = False  # the firmware has finished, and may sleep
        self.psram_is_optional = False  # the firmware runs as well on a board that has none
        self._boot: str | None = None
        self._awaited: int | None = None
        self._typed_replies = 0
        self._scanner = Scanner()
        self._line = b""
        self._port: serial.SerialBase | None = None
        self._reader: threading.Thread | None = None
        self._stopping = False

    @property
    def troubled(self) -> bool:
        return self.alarmed or self.rebooted or (self.lost is not None and not self.may_vanish)

    @property
    def damaged_frames(self) -> int:
        return self._scanner.damaged

    def start(self, port: serial.SerialBase) -> None:
        """Starts reading `port`, which is also the port that `write` uses."""
        self.stop()
        port.timeout = _READ_TIMEOUT_S
        try:
            port.write_timeout = _WRITE_TIMEOUT_S
        except NotImplementedError:
            port.write_timeout = None
        self._port, self.lost, self._stopping = port, None, False
        self._reader = threading.Thread(target=self._read, args=(port,), daemon=True)
        self._reader.start()

    def stop(self) -> bool:
        """Stops reading, and leaves the port open. Returns whether it was being read."""
        self.lower_baud()
        reader, self._reader = self._reader, None
        if reader is None:
            return False
        self._stopping = True
        if cancel := getattr(self._port, "cancel_read", None):
            cancel()
        reader.join()
        if cancel and self.lost is None:
            self._use_up_cancellation()
        return True

    def _use_up_cancellation(self) -> None:
        """Consumes a pending cancel_read, which would cut the next user's read short."""
        assert self._port is not None
        try:
            self.log.put(self._port.read(1))
        except OSError as error:
            self.lost = str(error)

    def expect_boot(self, boot: str) -> None:
        """From now on, treats a frame from any other boot as a reboot. This boot's start-up output
        is dropped, so that its reset reason is not blamed for a later failure."""
        with self.changed:
            self._boot = boot
            self.events.pop("boot", None)
            if not self.troubled:
                self.log.forget()

    def clear(self) -> None:
        """Resets the crash state and the recent log. Call this before a deliberate reset."""
        self.lower_baud()
        with self.changed:
            self._boot, self._line = None, b""
            self.alarmed = self.rebooted = self.may_vanish = False
            self.events.clear()
            self.log.forget()

    def await_reply(self, request_id: int) -> None:
        with self.changed:
            self._awaited, self.reply = request_id, None

    @property
    def may_raise_baud(self) -> bool:
        """Whether the handshake is over, on a port of this computer. A port on the network stays at
        the boot rate, since its delays would outlast the board's timeout."""
        return self._boot is not None and "://" not in str(self._port and self._port.port)

    def set_baud(self, rate: int) -> None:
        """Changes the rate of the host's end only."""
        with self.changed:
            if rate != self.baud.rate and self._port is not None:
                # A port that refuses a rate fails the echo test, and one that is gone fails a read.
                with contextlib.suppress(OSError, ValueError, termios.error):
                    self._port.baudrate = rate
            self.baud.changed(rate)

    def lower_baud(self) -> None:
        """Returns both ends to the boot rate. A board that misses this follows by its timeout."""
        if self.baud.raised:
            self.type_command(f"baud rate={BAUD}")
        self.set_baud(BAUD)

    def type_command(self, command: str) -> None:
        """Sends a command once, as a person would, and waits briefly for its reply."""
        if self._reader is not None and self.lost is None:
            before = self._typed_replies
            self.write(f"\n{command}\n".encode())
            with self.changed:
                self.changed.wait_for(lambda: self._typed_replies != before, _TYPED_REPLY_S)

    def write(self, data: bytes) -> None:
        if self._port is None or self._reader is None:
            raise PortLostError("the port is closed", cause="unplug")
        self.baud.wrote(data)
        try:
            self._port.write(data)
        except serial.SerialTimeoutException:
            return  # the caller sees this as a timeout
        except OSError as error:
            self._lose(error)

    def wait(self, happened: Callable[[], bool], timeout_s: float) -> bool:
        """Sleeps until `happened()`, a crash or the timeout. Returns whether it happened."""
        with self.changed:
            self.changed.wait_for(lambda: happened() or self.troubled, timeout_s)
            return happened()

    def settle(self, quiet_s: float, limit_s: float) -> None:
        """Waits until the line is quiet, so that a crash report arrives in full."""
        deadline = time.monotonic() + limit_s
        with self.changed:
            while (left_s := deadline - time.monotonic()) > 0:
                if not self.changed.wait(min(quiet_s, left_s)):
                    return

    def _read(self, port: serial.SerialBase) -> None:
        try:
            while not self._stopping:
                if chunk := port.read(port.in_waiting or 1):  # type: ignore[attr-defined]
                    self._take(chunk)
                if self.baud.board_has_left:
                    self.set_baud(BAUD)
        except OSError as error:
            self._lose(error)

    def _lose(self, error: OSError) -> None:
        with self.changed:
            self.lost = str(error)
            self.changed.notify_all()

    def _take(self, chunk: bytes) -> None:
        self.log.put(chunk)
        with self.changed:
            was_troubled = self.troubled
            for frame in (frames := self._scanner.feed(chunk)):
                self._sort(frame)
            self.baud.read(chunk, has_frame=bool(frames))
            self.alarmed = self._shows_crash(chunk) or self.alarmed
            fresh_trouble = self.troubled and not was_troubled
            self.changed.notify_all()
        if fresh_trouble and self.on_trouble:
            self.on_trouble()

    def _sort(self, frame: Frame) -> None:
        self.received_frames += 1
        if self._boot is not None and frame.keys.get("boot") != self._boot:
            self.rebooted = True
        if not frame.is_event:
            if frame.number == self._awaited:
                self.reply = frame
            elif frame.number in self.pipelined:
                self.pipelined[frame.number] = frame
            elif frame.number == 0:
                self._typed_replies += 1
                if self.rebooted and "reset" in frame.keys:  # `hello` says all that `boot` does
                    self.events.setdefault("boot", frame)
        elif frame.word in _EVENTS:
            self.events[frame.word] = frame

    def _shows_crash(self, chunk: bytes) -> bool:
        """Looks for a crash in whole lines. A very long line is searched in pieces."""
        data = self._line + chunk
        end = data.rfind(b"\n") + 1
        self._line = data[end:][-MAX_LINE_BYTES:]
        lines = data if len(data) - end > MAX_LINE_BYTES else data[:end]
        return bool(ALARM.search(lines) and ALARM.search(self.relevant(FRAME.sub(b"", lines))))

    def relevant(self, log: bytes) -> bytes:
        """Leaves out the signs of a fault that does not matter to this firmware."""
        return without_missing_psram(log) if self.psram_is_optional else log

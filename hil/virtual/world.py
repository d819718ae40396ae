"""The chip's side of firmware/ports/virtual/buses.c: the world's clock, and the modem.

Three files lie beside the flash: the modem's settings, the uplinks that the network has heard since
the power came on, and the downlinks that it has yet to send.
"""

import contextlib
import json
import struct
import time
from pathlib import Path

from hil.errors import HilError
from hil.files.paths import write_atomically
from hil.virtual import modem
from hil.virtual.signal import Signal
from hil.virtual.soil import Soil

# These are in the order of world.h.
SENSOR_FAULTS = ("fifo-overrun", "nack", "no-sensor", "sensor-reset", "bearing", "low-battery")
FAULTS = (*SENSOR_FAULTS, *modem.FAULTS)
_STATE = struct.Struct("<QqII40s")
_BOOT_US = 1_000_000
_WAKE_US = 400_000  # from deep sleep until the checkpoint is read; docs/soil.md has the source
_FULL_SCALE_MV = 3100  # of the ADC
_MAX_LOG_BYTES = 16 << 20


def uplinks_file(flash: Path) -> Path:
    return flash.with_suffix(".uplinks")


def queue_downlink(flash: Path, payload: bytes) -> None:
    write_atomically(flash.with_suffix(".downlink"), payload)


def _resized(state: bytes, size: int) -> bytes:
    return state[:size].ljust(size, b"\0")


class World:
    def __init__(self, flash: Path, fault: str | None) -> None:
        self._flash, self._fault = flash, fault
        self._now_us = self._rtc_offset_ms = self._logged_bytes = 0
        self._rtc_memory = b""
        self._outage_from_s: int | None = None
        self.sleep_ms: float = 0  # the sleep that the app has asked for
        self.probe_on_us = 0  # the total time that the soil probe has been powered
        self._probe_since_us: int | None = None
        self._soil, self._signal = Soil(flash), Signal(flash)
        self.modem = modem.WioE5(fault, self._log, self._take_downlink, epoch_s=int(time.time()))
        with contextlib.suppress(OSError, ValueError, TypeError):
            self.modem.eeprom |= json.loads(flash.with_suffix(".modem").read_bytes())

    @property
    def now_us(self) -> int:
        return self._now_us

    @property
    def now_s(self) -> int:
        return self._now_us // 1_000_000

    @property
    def board_s(self) -> float:
        return self._now_us / 1e6 + self._rtc_offset_ms / 1000

    @property
    def utc_s(self) -> int:
        """The time that the network would report. It runs fast, from when the power came on."""
        return self.modem.epoch_s + self.now_s

    def impose(self, fault: str | None, outage_from_s: int | None) -> None:
        self._fault = self.modem.fault = fault
        self._outage_from_s = outage_from_s

    def pass_time(self, ms: float) -> None:
        """Advances the world's clock while the app is not running."""
        self.power_probe(False)
        self._now_us += round(1000 * ms)

    def boot(self, reset: str) -> None:
        self.pass_time((_WAKE_US if reset == "deep-sleep" else _BOOT_US) / 1000)
        if reset != "deep-sleep":
            self._rtc_memory = b""
        if reset == "poweron":
            self._rtc_offset_ms = -(self._now_us // 1000)
            self.modem.power_cycle()

    def state(self, size: int) -> bytes:
        """Returns `size` bytes of the C struct `world_state`. An older app knows only its start."""
        fault = SENSOR_FAULTS.index(self._fault) + 1 if self._fault in SENSOR_FAULTS else 0
        state = _STATE.pack(self._now_us, self._rtc_offset_ms, fault, 0, self._rtc_memory)
        return _resized(state, size or len(state))

    def adopt(self, state: bytes) -> None:
        self._now_us, self._rtc_offset_ms, *_, self._rtc_memory = _STATE.unpack(
            _resized(state, _STATE.size)
        )

    def power_probe(self, on: bool) -> int:
        """Switches the soil probe's power, and returns the millivolts at which it will settle."""
        if self._probe_since_us is not None:
            self.probe_on_us += self._now_us - self._probe_since_us
        self._probe_since_us = self._now_us if on else None
        if not on or self._fault == "no-sensor":
            return 0
        if self._signal.is_there():
            mv = self._signal.at(self.board_s)[0]
            return round(min(mv, _FULL_SCALE_MV)) if mv > 0 else 0
        return max(0, round(self._soil.millivolts(self._now_us / 1e6)))

    def ask_signal(self, request: bytes) -> bytes:
        return self._signal.answer(request, self._now_us / 1e6, self._rtc_offset_ms / 1000)

    def ask_modem(self, written: bytes) -> bytes:
        """Returns the used part of the C struct `modem_answer`."""
        before = dict(self.modem.eeprom)
        self.modem.in_range = self._outage_from_s is None or self.now_s < self._outage_from_s
        said, next_ms = self.modem.exchange(self._now_us // 1000, written)
        if self.modem.eeprom != before:
            with contextlib.suppress(HilError):
                settings = json.dumps(self.modem.eeprom).encode()
                write_atomically(self._flash.with_suffix(".modem"), settings)
        return struct.pack("<QI", next_ms, len(said)) + said

    def _log(self, sent: modem.Transmission) -> None:
        if sent.heard and sent.payload and self._logged_bytes < _MAX_LOG_BYTES:
            mode = "a" if self._logged_bytes else "w"
            with contextlib.suppress(OSError), uplinks_file(self._flash).open(mode) as log:
                self._logged_bytes += log.write(f"{sent.time_ms // 1000} {sent.payload.hex()}\n")

    def _take_downlink(self) -> bytes | None:
        with contextlib.suppress(OSError):
            payload = (path := self._flash.with_suffix(".downlink")).read_bytes()
            path.unlink()
            return payload[:50]
        return None

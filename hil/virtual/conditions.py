"""What a test can do to a virtual chip's surroundings while it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

UPTIME_SPEEDUP = 20  # as in ports/virtual/board.c
SLOW_FLUSH_MS = 100  # likewise


class Call(NamedTuple):
    """One call of the platform, which a board with `weak_flash` reports before it runs."""

    kind: str  # the flash is read, written, erased or mapped (r, w, e, m); a allocates; c checks
    offset: int  # in the data partition; for an allocation, the heap
    length: int
    clock_us: int  # with `flash_clock`
    watchdog_feeds: int  # since boot
    serial_waits: int  # the reads since boot that were allowed to wait for input


@dataclass(frozen=True)
class Conditions:
    """The display, the clocks' speeds, `weak_flash` and a sensor's fault hold from the next boot.
    The others hold at once."""

    fault: str | None = None  # of a sensor or the modem, or no-psram, psram-erratum or slow
    outage_from_s: int | None = None  # on the world's clock, no gateway is in range from then on
    modem_script: Sequence[str] | None = None  # its answer to each command, and then silence
    display: bool = False
    sound_display_writes: int | None = None  # after these, the display is unplugged
    boot_delay_ms: int = 0  # on the world's clock, this passes before each boot
    store_bytes: int | None = None  # from the next boot, the data partition is only this large
    offers_baud: bool = False
    fast_uptime: bool = False  # timeouts pass UPTIME_SPEEDUP times as fast
    fast_world: bool = False  # a live job's idle time passes ten times as fast as usual
    stepped: bool = False  # the world's clock, and the uptime, run only when a test lets them
    host_is_away: bool = False  # a board may sleep at once; if not, a stepped one never does
    flash_clock: bool = False  # only the flash, the display and a slow flush of PSRAM take time
    sa0_is_low: bool = False  # the accelerometer's address is then 0x6A, and not 0x6B
    known_counts: bool = False  # a meter is given made-up costs, which hil/checks/counters.py knows
    weak_flash: bool = False  # whether calls are recorded, and the five below apply
    failing_allocation: int | None = None  # counted from 0
    stray_write_at: int = 0  # `memory` flips a bit at this index of the newest block, unless 0
    sound_flash_calls: int = 0  # these work,
    failing_flash_calls: int = 0  # then these do not, and then all work again
    flash_fails_silently: bool = False  # a write or a read that goes wrong reports success

    @property
    def modes(self) -> int:
        """The C enum `board_mode`."""
        return (
            self.fast_uptime
            | self.fast_world << 1
            | self.weak_flash << 2
            | self.stepped << 3
            | self.flash_clock << 4
            | self.sa0_is_low << 5
            | self.known_counts << 6
        )

    def outcome(self, call: Call, number: int) -> int:
        """Returns what becomes of a call, given how many of the heap, or of the flash, came before
        it. For the flash this is the C enum `call_outcome`."""
        if call.kind == "c":
            return self.stray_write_at
        if call.kind == "a":
            return number == self.failing_allocation
        fails = 0 <= number - self.sound_flash_calls < self.failing_flash_calls
        return fails << self.flash_fails_silently

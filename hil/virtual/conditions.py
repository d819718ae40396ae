"""What a test can do to a virtual chip's surroundings while it runs."""

from collections.abc import Sequence
from dataclasses import dataclass

UPTIME_SPEEDUP = 20  # as in ports/virtual/board.c


@dataclass(frozen=True)
class Conditions:
    """The display, the clocks' speeds, `weak_flash` and a sensor's fault hold from the next boot.
    The others hold at once."""

    fault: str | None = None  # of a sensor or the modem
    outage_from_s: int | None = None  # on the world's clock, no gateway is in range from then on
    modem_script: Sequence[str] | None = None  # its answer to each command, and then silence
    display: bool = False
    sound_display_writes: int | None = None  # after these, the display is unplugged
    boot_delay_ms: int = 0  # on the world's clock, this passes before each boot
    offers_baud: bool = False
    fast_uptime: bool = False  # timeouts pass UPTIME_SPEEDUP times as fast
    fast_world: bool = False  # a live job's idle time passes ten times as fast as usual
    stepped: bool = False  # the world's clock, and the uptime, run only when a test lets them
    host_is_away: bool = False  # in a stepped world, a board may then sleep
    weak_flash: bool = False  # whether the three below apply
    sound_flash_calls: int = 0  # these work,
    failing_flash_calls: int = 0  # then these do not, and then all work again
    flash_fails_silently: bool = False  # a write that fails reports success

    @property
    def modes(self) -> int:
        """The C enum `board_mode`."""
        return self.fast_uptime | self.fast_world << 1 | self.weak_flash << 2 | self.stepped << 3

    def flash_outcome(self, call: int) -> int:
        """Returns the C enum `call_outcome` for a call, counted from 0."""
        fails = 0 <= call - self.sound_flash_calls < self.failing_flash_calls
        return fails << self.flash_fails_silently

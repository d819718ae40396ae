"""The settings of a virtual chip, and the status that it reports."""

import hashlib
from dataclasses import dataclass, field
from typing import Literal

from hil.virtual import world

QEMU = "qemu-system-xtensa"
FAULTS = (
    "noisy-line", "replug", "panic", "hang", "slow", "no-psram", "psram-erratum",
    "brownout", "unplug", "stale-flash", "dead-usb", *world.FAULTS,
)  # fmt: skip

# The transport is a pty; or RFC 2217 on loopback, with the reset lines of a USB bridge or of
# USB-Serial/JTAG; or a plain TCP socket on loopback, through which nothing can reset the chip.
Transport = Literal["pty", "bridge", "usb-jtag", "socket"]


@dataclass(frozen=True)
class ChipSettings:
    flash: str
    cache: str
    mac: str  # 12 lower-case hex digits
    transport: Transport
    tcp_port: int  # 0 takes any free port
    fault: str | None
    paced: bool
    long_sleeps: bool  # deep sleep takes real time, even if nothing else is paced
    display: str | None  # the PNG to keep up to date
    stuck_display: bool
    seed: int  # the seed of the line's noise
    link: str | None  # where to link a socket through which others can control the chip


@dataclass(frozen=True)
class Cut:
    """A power cut that lets `after` operations of one boot finish, and interrupts the next.

    An operation is a call of feed_watchdog(), a write within one sector, or the erase of one sector
    or block. The seed decides which bits a torn write or erase has changed. In deep sleep the cut
    comes after that many thousandths of the sleep."""

    during: Literal["work", "write", "erase", "sleep"]
    after: int
    seed: int = 0
    from_s: int = 0  # boots before this time on the world's clock are not cut
    off_s: int = 0


@dataclass(frozen=True)
class ChipStatus:
    port: str | None  # None while it is unplugged
    mac: str
    transport: Transport
    fault: str | None
    paced: bool
    asleep: bool
    boots: int  # the number of times that the app has started
    cuts: int  # the number of scheduled power cuts that have happened
    world_s: int  # seconds since the chip started, on the world's fast clock
    probe_on_s: float  # how many of those the soil probe was powered for
    board_s: int  # on the board's own clock, which no correction of the local time moves
    utc_s: int  # the time that its network would report
    world_ms: float = 0  # `world_s` and `board_s`, not rounded
    board_ms: float = 0
    is_held: bool = False  # a stepped world has run for as long as it was told to
    baud: int = 0  # the rate of its end of the serial line
    highest_baud: int = 0  # since `impose`
    pictures: int = 0  # those that its display has been sent since `impose`
    flash_failures: int = 0  # since `impose`
    # The least free heap and stack since power-on or flashing, if a user's firmware has printed.
    lowest_free_bytes: dict[str, int] = field(default_factory=dict)
    pids: list[int] = field(default_factory=list)  # of the chip's process and its app's


def mac_for(name: str) -> str:
    """Returns a stable, locally administered MAC address, which no real chip has."""
    return "02" + hashlib.sha256(name.encode()).hexdigest()[:10]

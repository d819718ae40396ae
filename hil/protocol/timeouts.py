"""Computes timeouts from the work that a request asks for and from the board's heartbeats."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

# These rates are several times below the plain kernels' on each clock, so only a hang times out.
_SLOWEST_MAC_PER_S = {"measured": 4e6, "host-cpu": 20e6, "instructions": 1e6}
_SLOWEST_FLASH_BYTES_PER_S = 10e3
_STALL_S = 6.0  # three times the longest flash erase, during which the chip cannot send
_LONGEST_TICK_S = 1.5
_SHORT_WAIT_S = 2.0  # most waits end before this, and need not ask about the computer's load
_HANG_STEPS = 100

CpuTimes = Callable[[], tuple[float, float]]  # how long a board has run, and queued for a core


@dataclass(frozen=True)
class Cost:
    """An upper bound on a job's work. The defaults are for a job of which nothing is known."""

    example_mac: int = 35_000_000  # multiply-adds to train on one example
    batch: int = 8
    checkpoint_bytes: int = 8 << 20

    def at_least(self, step_us: int) -> "Cost":
        """Returns a cost that covers a measured step, at one multiply-add per cycle."""
        return replace(self, example_mac=max(self.example_mac, 240 * step_us // self.batch))


@dataclass(frozen=True)
class Work:
    mac: int = 0
    flash_bytes: int = 0
    unbroken_mac: int = 0  # the most multiply-adds between two heartbeats

    def silence_s(self, clock: str) -> float:
        return _STALL_S + self.unbroken_mac / _rate(clock)

    def total_s(self, clock: str) -> float:
        flash_s = self.flash_bytes / _SLOWEST_FLASH_BYTES_PER_S
        return 3 * self.silence_s(clock) + self.mac / _rate(clock) + flash_s


def hang_allowance_s(cost: Cost, step_us: int, examples: int) -> float:
    """Returns the time that a slow model adds to a virtual board's limit. Until a step has been
    measured, its cost stands in."""
    estimate_s = cost.batch * cost.example_mac / _rate("host-cpu") / _HANG_STEPS
    return (_HANG_STEPS + examples / cost.batch) * max(estimate_s, step_us / 1e6)


def _rate(clock: str) -> float:
    return _SLOWEST_MAC_PER_S.get(clock, min(_SLOWEST_MAC_PER_S.values()))


class Stopwatch:
    """Counts time spent waiting, leaving out time for which the host slept or stalled. With
    `cpu_times` it also leaves out the time for which a busy computer held a virtual board up."""

    def __init__(self, cpu_times: CpuTimes | None = None) -> None:
        self._cpu_times = cpu_times
        self._before: tuple[float, float] | None = None
        self._waited_s = 0.0
        self._last = time.monotonic()

    def read_s(self) -> float:
        now = time.monotonic()
        self._waited_s += min(self._without_load(now - self._last), _LONGEST_TICK_S)
        self._last = now
        return self._waited_s

    def _without_load(self, tick_s: float) -> float:
        if self._cpu_times is None or self._waited_s < _SHORT_WAIT_S:
            return tick_s
        before, self._before = self._before, self._cpu_times()
        ran_s, queued_s = (a - b for a, b in zip(self._before, before or self._before, strict=True))
        if ran_s < 0 or queued_s <= 0:  # the times start again with each boot
            return tick_s
        # Threads that queue at once can add up to more than the tick, and then their share counts.
        return max(tick_s - queued_s, tick_s * ran_s / (ran_s + queued_s))

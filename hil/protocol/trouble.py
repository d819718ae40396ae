"""Turns a crash, a reboot or a lost port into an error that blames the firmware or the bench."""

from pathlib import Path

from hil.crash.explain import explain
from hil.errors import BenchError, FirmwareError, HilError
from hil.protocol.link import Link, PortLostError
from hil.results.crash import Crash

CRASH_RESETS = frozenset({"panic", "task-watchdog", "interrupt-watchdog"})
_BENCH_CAUSES = frozenset({"brownout", "download-mode"})
_OUTSIDE_RESETS = frozenset({"poweron", "external", "usb"})


class CrashError(FirmwareError):
    def __init__(self, crash: Crash) -> None:
        super().__init__(_describe(crash), cause=crash.cause)
        self.crash = crash


class RigFaultError(BenchError):
    """The log shows a fault of the supply or the wiring."""

    def __init__(self, crash: Crash) -> None:
        super().__init__(_describe(crash), cause=crash.cause)
        self.crash = crash


def _describe(crash: Crash) -> str:
    lines = [f"{crash.cause}: {crash.summary} {crash.fix}".strip()]
    for frame in crash.backtrace:
        place = f" at {frame.file}:{frame.line}" if frame.file else ""
        lines.append(f"  0x{frame.address:08x} {frame.function or '?'}{place}")
    return "\n".join(lines)


def diagnose(link: Link, elf: Path | None) -> HilError | None:
    """Returns the link's error, if any. A crash outranks the loss of the port that follows it."""
    if not link.troubled:
        return None
    if link.alarmed or link.rebooted:
        link.settle(quiet_s=0.15, limit_s=0.6)
        crash = explain(link.relevant(link.log.recent()), elf, live=True)
        if crash.cause in _BENCH_CAUSES:
            return RigFaultError(crash)
        if crash.cause not in ("clean", "unknown") or link.alarmed:
            return CrashError(crash) if crash.cause != "clean" else _false_alarm(link, elf)
        if "boot" not in link.events and link.baud.offered:  # it was sent at another rate
            link.type_command("hello")
        boot = link.events.get("boot")
        return unexpected_reboot(boot.keys.get("reset", "unknown") if boot else "unknown")
    advice = "Check the board's cable and hub, and that no other program reads the port."
    return PortLostError(f"the port vanished. {advice}", cause="unplug")


def _false_alarm(link: Link, elf: Path | None) -> HilError | None:
    """Clears the alarm for a line that looked like a crash, but is harmless in its context."""
    link.alarmed = False
    return diagnose(link, elf)


def unexpected_reboot(reset_reason: str) -> HilError:
    """Returns the error for a reboot that left nothing in the log but its reset reason."""
    message = f"the board rebooted unexpectedly, with reset reason {reset_reason}."
    if reset_reason == "brownout":
        return BenchError(f"{message} Use a stronger supply or a shorter cable.", cause="brownout")
    if reset_reason in _OUTSIDE_RESETS:
        advice = "Check its supply, and that no other program opens its port."
        return BenchError(f"{message} {advice}", cause="reset")
    return FirmwareError(
        f"{message} Read the serial log for what came before.",
        cause=reset_reason if reset_reason in CRASH_RESETS else "unknown",
    )

"""What ESP-IDF, the ROM and our firmware print when something goes wrong.

The wordings are those of ESP-IDF 5.1, 5.4, 5.5 and 6.1. A pattern is never anchored, since one
core's line lands inside the other's, and each starts with a literal, which keeps a search for all
of them quick.
"""

import re
from dataclasses import dataclass
from enum import IntEnum

from hil.results.job_mark import TEST_JOB_MARK


class Rank(IntEnum):
    """How near a sign is to the root cause. A sign of lower rank explains those of higher rank."""

    ROOT = 0
    LIKELY = 1  # it often leads to a crash, but an app can outlive it
    PRECURSOR = 2  # an app's error that is taken to have caused the crash after it
    FATAL = 3  # it stopped the chip, but a root cause may have led to it
    WARNING = 4  # the app may carry on
    RESET = 5  # only the reason for a reset is known
    HOST = 6  # a tool could not open the port or flash the chip
    NO_BOOT = 7
    LOGGED = 8  # the app stopped at an error of its own
    VAGUE = 9  # something went wrong, and the log does not say what


@dataclass(frozen=True, eq=False)
class Sign:
    cause: str
    rank: Rank
    summary: str
    patterns: tuple[str, ...]
    alarm: bool = True  # False for a sign that reports the past, or is harmless in some logs
    fix: str = ""  # replaces the cause's usual fix
    unless: str = ""  # a match does not count in a line that also has this pattern
    provoked: bool = False  # a unit test may print it on purpose, so the tests' verdict replaces it


FIXES = {
    "clean": "",
    "panic": "Start from the backtrace's first frame.",
    "abort": "Find the failed check in the backtrace, just below the abort's own frames.",
    "stack-overflow": "Move large arrays off the stack, or give the task a larger one.",
    "heap-corruption": (
        "Look for a write past the end of a buffer, or a double free, before this point. "
        "CONFIG_HEAP_POISONING_COMPREHENSIVE catches it sooner."
    ),
    "task-watchdog": "Call hil_yield() between pieces of work, or end the loop that is stuck.",
    "interrupt-watchdog": (
        "Shorten the critical section or interrupt handler, and never wait inside one. "
        "Comprehensive heap poisoning can also cause this."
    ),
    "brownout": "Use a shorter USB cable, a powered hub or a stronger supply.",
    "psram": (
        "Check that the module has PSRAM and that the build's mode matches it: "
        "CONFIG_SPIRAM_MODE_OCT for the N16R8, CONFIG_SPIRAM_MODE_QUAD for an R2."
    ),
    "psram-erratum": (
        "Let only worker 0 touch PSRAM in a parallel section, or flush it first and only read it "
        "(docs/speed.md, Two cores and PSRAM). --workers 1 keeps a job on one core."
    ),
    "download-mode": "Release BOOT and whatever else holds GPIO0 low, then press RESET (EN).",
    "boot-loop": (
        "Flash the whole set again: bootloader at 0x0, partition table and app, "
        "all built for this chip and its flash mode."
    ),
    "flash-size": (
        "Make CONFIG_ESPTOOLPY_FLASHSIZE (in PlatformIO, board_upload.flash_size) and the "
        "partition table fit the chip. `esptool flash-id` prints its size."
    ),
    "flash-mode": (
        "Build for the module's flash: quad (CONFIG_ESPTOOLPY_OCT_FLASH off) for a WROOM-1, whose "
        "R8 means octal PSRAM only; OPI for a WROOM-2. Do not burn the FLASH_TYPE eFuse: that "
        "cannot be undone, and a board with quad flash never boots again."
    ),
    "out-of-memory": (
        "Ask for less, free what is no longer used, or put large buffers in PSRAM. "
        "The largest free block counts, not the total."
    ),
    "app-error": "Look for this message in the app's source, and start from the call that failed.",
    "flashing": "Use a short cable with no hub, and flash again at a lower baud rate.",
    "busy": "Close the serial monitor or whatever else has the port open. `lsof PORT` names it.",
    "unknown": "Capture the log at 115200 baud, from a reset until after the failure.",
}

PANIC = "The CPU hit an exception."
NO_MEMORY = "An allocation failed."
_BROWNOUT = "The supply voltage dipped, and the chip reset."
_PSRAM = "PSRAM was not found, or does not work."
FRAGMENT = "The log has part of a crash report, but not the line that names the cause."

BOOT_FAILED = Sign(
    "boot-loop",
    Rank.NO_BOOT,
    "The chip finds nothing that it can boot.",
    (
        r"invalid header: 0x",
        r"flash read err, \d",
        r"ets_(?:loader|main)\.c \d",
        r"Invalid image block, can't boot",
        r"Checksum failure\. Calculated 0x",
        r"No bootable app partitions",
        r"Failed to verify partition table",
        r"load partition table error",
        r"failed to load bootloader image header",
    ),
)
BARE_ABORT = Sign(
    "abort", Rank.FATAL, "The firmware called abort().", (r"abort\(\) was called at",)
)
CPU_EXCEPTION = Sign(
    "panic",
    Rank.FATAL,
    PANIC,
    (
        r"Guru Meditation Error: ?C",
        r"panic'ed \(",
        r"Exception was unhandled",
        r"EXCCAUSE: 0x0000001[cd]",
        r"Panic handler entered multiple times",
        r"Re-entered core dump!",
    ),
)
TASK_STARVED = Sign(
    "task-watchdog",
    Rank.WARNING,
    "The task watchdog was not fed in time.",
    (r"Task watchdog got triggered", r"did not reset the watchdog in time"),
)
WRONG_FLASH_MODE = Sign(
    "flash-mode",
    Rank.ROOT,
    "The build's flash mode does not suit this flash chip.",
    (r"Octal Flash option selected, but EFUSE not",),
)
NO_PSRAM = Sign(
    "psram",
    Rank.ROOT,
    _PSRAM,
    (
        # From ESP-IDF 5.5 on, a read error can also be a mere warning, with a fallback that
        # works.
        r"E \([\d:.]+\) \w*psram: PSRAM ID read error",
        r"PSRAM (?:chip (?:not found or|is not connected)|init failed!|not found: training)",
        r"RAM enabled but initialization failed",
        r"Failed to init external RAM",
    ),
)

SIGNS = (
    WRONG_FLASH_MODE,
    Sign(
        "psram-erratum",
        Rank.ROOT,
        "Both cores use PSRAM in a way that can lose data on an ESP32-S3 (erratum CACHE-126).",
        (r"PSRAM rule broken \(erratum",),
    ),
    Sign(
        "psram",
        Rank.ROOT,
        "The code and constants that the build copies to PSRAM do not fit there.",
        (r"PSRAM space not enough for the Flash", r"No enough psram memory for"),
        fix="Turn off CONFIG_SPIRAM_XIP_FROM_PSRAM (FETCH_INSTRUCTIONS, RODATA), or trim the app.",
    ),
    Sign("out-of-memory", Rank.LIKELY, NO_MEMORY, (r"Mem alloc fail\. size",)),
    Sign(
        "flash-size",
        Rank.ROOT,
        "The build expects more flash than there is.",
        (r"\) smaller than the size in the binary", r"exceeds flash chip size"),
    ),
    NO_PSRAM,
    Sign(
        "psram",
        Rank.ROOT,
        _PSRAM,
        (r"External RAM (?:failed memory test|could not be added)", r"SPI SRAM memory test fail"),
    ),
    Sign(
        "heap-corruption",
        Rank.ROOT,
        "The heap is corrupt.",
        (
            r"CORRUPT HEAP:",
            r"assert failed: \S{1,80} (?:\S{0,200}/)?(?:heap_)?(?:tlsf|multi_heap)\w{0,40}\.[ch]:",
            r"pointer is outside heap areas",
        ),
    ),
    Sign(
        "stack-overflow",
        Rank.ROOT,
        "A task overflowed its stack.",
        (
            r"A stack overflow in task",
            r"Stack (?:canary watchpoint triggered|protection fault)",
        ),
    ),
    Sign(
        "stack-overflow",
        Rank.ROOT,
        "A function wrote past the end of an array on its stack.",
        (r"Stack smashing protect failure",),
        fix="Check the bounds of the local arrays of the functions in the backtrace.",
    ),
    Sign(
        "interrupt-watchdog",
        Rank.ROOT,
        "Interrupts were blocked for too long.",
        (r"Interrupt wdt timeout on",),
    ),
    Sign("task-watchdog", Rank.ROOT, TASK_STARVED.summary, (r"task_wdt: Aborting",)),
    Sign(
        "brownout",
        Rank.ROOT,
        _BROWNOUT,
        (r"Brownout detector was triggered", r"rst:0xf \(", r"BROWN_?OUT_RE?SE?T\)"),
    ),
    Sign(
        "panic",
        Rank.FATAL,
        "Code or data behind the cache was used while the cache was off, or is not mapped.",
        (r"Cache (?:disabled but cached memory|error\))",),
        fix="Keep what runs during a flash call in internal RAM, and check pointers into PSRAM.",
    ),
    CPU_EXCEPTION,
    Sign(
        "abort",
        Rank.FATAL,
        "An assertion failed.",
        (r"assert(?: failed: (?:[A-Za-z_<]|0x)|ion \"[^\n]{1,200}\" failed: file)",),
    ),
    Sign(
        "abort",
        Rank.FATAL,
        "A checked call failed.",
        (r"ESP_ERROR_CHECK failed:", r"Undefined behavior of type"),
    ),
    Sign(
        "abort",
        Rank.FATAL,
        "The firmware called exit(), which restarts an ESP32-S3.",
        (r"exit\(-?\d+\) was called",),
    ),
    BARE_ABORT,
    TASK_STARVED,
    *(
        Sign(cause, rank, summary, (pattern,), alarm=False)
        for cause, rank, summary, pattern in (
            # Other learners run on modules that have no PSRAM.
            ("psram", Rank.ROOT, _PSRAM, r"psram_bytes=0 store_bytes=(?!.* learner=(?!text\b))"),
            ("brownout", Rank.RESET, _BROWNOUT, r"reset=brownout\b"),
            ("panic", Rank.RESET, "The firmware restarted after a crash.", r"reset=panic\b"),
            ("task-watchdog", Rank.RESET, TASK_STARVED.summary, r"reset=task-watchdog\b"),
            (
                "interrupt-watchdog",
                Rank.RESET,
                "The interrupt watchdog reset the chip.",
                r"reset=interrupt-watchdog\b",
            ),
            # Only a user's stored job counts: the suite makes models diverge on purpose.
            (
                "unknown",
                Rank.VAGUE,
                "Training failed, with no crash.",
                # A frame that a log line splits is judged once it is rejoined.
                r"state=failed error=(?![^\n]{0,400}"
                rf"(?: job=none| checkpoint_every={TEST_JOB_MARK}|[IWE] \(\d+\) ))",
            ),
        )
    ),
    BOOT_FAILED,
    # This is not an alarm, since the rest of the line may follow another core's output.
    Sign("unknown", Rank.VAGUE, FRAGMENT, (r"Guru Med[\w :]{0,16}\n",), alarm=False),
    Sign(
        "unknown",
        Rank.VAGUE,
        FRAGMENT,
        (
            r"Backtrace: *(?:0x[0-9a-fA-F]{8}:|\|<-CORRUPTED)",
            r"Core +\d register dump:",
            r"EXCCAUSE: 0x[0-9a-f]{8}",
            r"CORE DUMP START =",
            r"Entering gdb stub now\.",
            r"CPU halted\.",
            r"Setting breakpoint at 0x[0-9a-f]{8} and returning",
            r"ELF file SHA256: \w{8,64}\n[^(]{0,200}?(?:Rebooting|CPU halted)",
        ),
    ),
)

# Patterns for the lines at and after a sign, and the sentence that each adds to its summary.
DETAILS = {
    "panic": (
        (r"Core +(\d) panic'ed \(([^)\n]{1,60})\)", r"Core \1 reports \2."),
        (r"(?s)Prohibited.*?EXCVADDR: (0x00000\w{3})", r"It used \1, through a null pointer."),
        (r"(?s)Prohibited.*?EXCVADDR: (0x(?!00000)\w{8})", r"It used the address \1."),
    ),
    "abort": (
        (r"assert failed: (\S+) (\S+:\d+) (\(.{1,200}\))", r"In \1, at \2: \3."),
        (r"esp_err_t \w+ \((\w+)\)", r"The error is \1."),
        (r'file: "([^"\n]+)" line (\d+)', r"It is at \1:\2."),
    ),
    "stack-overflow": (
        (r"(?:in task (.{1,32}?) has been|triggered \((.{1,32}?)\))", r"The task is \1\2."),
    ),
    "task-watchdog": (
        (r"task_wdt: +- (.{1,32}?) ?\(CPU", r"\1 was starved."),
        (r"task_wdt: CPU (\d): (?!IDLE)(\S+)", r"CPU \1 was running \2."),
    ),
    "flash-size": (
        (r"size\((\d+)k\).*header\((\d+)k\)", r"The chip has \1 KiB, and the image says \2 KiB."),
        (r"partition (\d+) invalid.*chip size (0x\w+)", r"Partition \1 ends past \2."),
    ),
    "out-of-memory": (
        (r"Requested: (\d+), available:? (\d+)", r"It asked for \1 bytes, and \2 were free."),
        (r"(?:allocating|allocation of|allocate|malloc) (\d+) bytes", r"It asked for \1 bytes."),
    ),
    "app-error": (
        (r'File "([^"\n]+)", line (\d+)', r"It is at \1:\2."),
        (
            r"(?<!Meditation )\b(\w*(?:Error|Exception): [^\n]{1,120}?)\.? *\n",
            r"The exception is \1.",
        ),
    ),
    "psram": ((r"(quad|octal)_psram", r"The build is for \1 PSRAM."),),
    "unknown": ((r"state=failed error=([\w-]+)", r"The firmware's error is \1."),),
}


def any_of(*signs: Sign) -> re.Pattern[bytes]:
    return re.compile("|".join(pattern for sign in signs for pattern in sign.patterns).encode())

"""Names the root cause of a crash from a serial log."""

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from hil.crash.boots import Boot, Finding, elf_sha, read_boots, unweave
from hil.crash.restarts import Restarts, false_start, woke
from hil.crash.saved_signs import HOST_SIGNS, PORT_LOST, PORT_SIGNS
from hil.crash.signs import (
    BARE_ABORT,
    BOOT_FAILED,
    CPU_EXCEPTION,
    DETAILS,
    FIXES,
    NO_PSRAM,
    SIGNS,
    TASK_STARVED,
    WRONG_FLASH_MODE,
    Rank,
    Sign,
    any_of,
)
from hil.errors import UsageError
from hil.results.crash import Crash, StackFrame

CHUNK_BYTES = 1 << 20

# Matches a crash or fault in any stretch of whole lines. The content of a frame never matches.
ALARM = any_of(*(sign for sign in SIGNS if sign.alarm))

# A bench fault, or a log that names no cause, is not a verdict on the firmware.
_NO_VERDICT = ("brownout", "download-mode", "flashing", "busy", "unknown")
EXIT_CODES = dict.fromkeys(FIXES, 1) | dict.fromkeys(_NO_VERDICT, 3) | {"clean": 0}

_GAVE_UP = Sign("app-error", Rank.LOGGED, "The app reported an error, and said no more.", ())
_ERROR_THEN_CRASH = Sign(
    "app-error",
    Rank.PRECURSOR,
    "The app reported an error, and crashed just after it.",
    (),
    fix="Start from this error. The app may have gone on to use what the failed call never set up.",
)
_CARRIED_ON = Sign(
    "unknown",
    Rank.VAGUE,
    "The log shows an error, but no crash.",
    (),
    fix="Look for this message in the source, to see whether it matters.",
)
_GARBLED = Sign(
    "unknown",
    Rank.VAGUE,
    "The app started, but the log ends in garbage.",
    (),
    fix="Check whether the app changes the baud rate, the clock or the UART's pins, or sleeps. "
    "If not, check the supply.",
)
_CUT_SHORT = Sign(
    "unknown",
    Rank.VAGUE,
    "The log ends in the middle of training that the harness was waiting for.",
    (),
    fix="The board hung, its port went, or the harness was stopped. The run's report says which.",
)

_MAX_FRAMES = 100
_BACKTRACE = re.compile(
    rb"Backtrace:(.*?)(?=Backtrace:|register dump|ELF file|Rebooting|Print CPU|\Z)", re.DOTALL
)
_DUMP_LINE = re.compile("Backtrace:|register dump|EXCCAUSE")
_PC_AND_SP = re.compile(rb"0x([0-9a-fA-F]{8}):0x[0-9a-fA-F]{8}")
_LONE_PC = re.compile(rb"(?:PC +: |called at PC )0x([0-9a-fA-F]{8})")


def is_alarm(line: bytes) -> bool:
    return ALARM.search(line) is not None


def without_missing_psram(log: bytes) -> bytes:
    """Removes the words with which ESP-IDF says that it found no PSRAM."""
    return any_of(NO_PSRAM).sub(b"", log)


def explain(log: bytes, elf: Path | None = None, *, live: bool = False) -> Crash:
    """Explains a log. With `live`, for a board under test, only what proves a fault counts."""
    starts = range(0, len(log), CHUNK_BYTES)
    return explain_chunks((log[start : start + CHUNK_BYTES] for start in starts), elf, live=live)


def explain_chunks(
    chunks: Iterable[bytes], elf: Path | None = None, *, live: bool = False
) -> Crash:
    """Explains a log by the first boot that names a cause, since later ones may be its effects."""
    standing: dict[Sign, tuple[Finding, Boot]] = {}
    before = last = Boot()
    for last, findings in _findings_by_boot(read_boots(chunks, live=live), live=live):
        nearest = min(findings, key=_root_cause_order, default=None)
        if nearest and nearest.sign.rank < Rank.RESET:
            return _describe(nearest, last, elf)
        standing = {
            sign: (finding, boot)
            for sign, (finding, boot) in standing.items()
            if not _superseded(sign, boot, last)
            and not (boot is before and _is_routine(sign, before, last))
        }
        for finding in sorted(findings, key=_root_cause_order):
            standing.setdefault(finding.sign, (finding, last))
        before = last
    best = min(standing.values(), key=lambda each: each[0].sign.rank, default=None)
    if best and not (last.download and not last.app.ran and best[0].sign.rank is Rank.VAGUE):
        return _describe(*best, elf)
    return _describe_without_findings(last)


def _superseded(sign: Sign, boot: Boot, later: Boot) -> bool:
    if sign is BOOT_FAILED:  # a blank chip, about to be flashed
        return later.download or later.flashed
    # A monitor that failed to open the port has opened it since. After a failed flash, however, the
    # old app runs.
    only_port = all(each in PORT_SIGNS for each in boot.findings if each.rank is Rank.HOST)
    return sign.rank is Rank.HOST and (later.flashed or only_port)


def _is_routine(sign: Sign, before: Boot, boot: Boot) -> bool:
    # The chip's own USB port vanishes in deep sleep, and at the reset with which a monitor starts.
    if sign is PORT_LOST:
        return woke(boot) or (not before.app.ran and boot.app.ran)
    return false_start(before, boot)


def _findings_by_boot(boots: Iterable[Boot], *, live: bool) -> Iterator[tuple[Boot, list[Finding]]]:
    """Yields each boot, with what its lines and its reset show."""
    before, restarts = Boot(), Restarts(live)
    for boot in boots:
        findings = _findings(boot) + restarts.between(before, boot)
        if before.ends_in_staged_reset:
            # A test chose this reset's reason and may provoke errors, so only a crash counts.
            findings = [found for found in findings if found.sign.rank < Rank.RESET]
        if not live and (line := boot.app.error or boot.app.failure):
            findings.append(
                Finding(_GAVE_UP if boot.app.gave_up else _CARRIED_ON, line, sys.maxsize)
            )
        if not live:
            findings += _error_before_crash(boot, findings)
        if not live and boot.is_last:
            findings += restarts.at_end(boot)
            if boot.app.ending.garbled or boot.app.ending.owes_done:
                sign = _GARBLED if boot.app.ending.garbled else _CUT_SHORT
                findings.append(Finding(sign, boot.app.ending.last_line, 0))
        yield boot, findings
        before = boot


def _findings(boot: Boot) -> list[Finding]:
    findings = list(boot.findings.values())
    if TASK_STARVED in boot.findings:
        findings = [found for found in findings if found.sign is not BARE_ABORT]
    for found in findings if boot.unusual_flash else ():
        if re.search("flash_ret == ESP_OK|ets_loader.c|load:0x", line := _first_line(found.report)):
            return [*findings, Finding(WRONG_FLASH_MODE, line.encode(), found.offset)]
    return findings


def _error_before_crash(boot: Boot, findings: list[Finding]) -> list[Finding]:
    """Blames the error just before an exception or a bare abort(), since those name no cause."""
    nearest, error = min(findings, key=_root_cause_order, default=None), boot.app.error_before_crash
    if not error or nearest is None or nearest.sign not in (CPU_EXCEPTION, BARE_ABORT):
        return []
    return [Finding(_ERROR_THEN_CRASH, error + b"\n" + nearest.report, nearest.offset - 1)]


def _root_cause_order(finding: Finding) -> tuple[int, int]:
    """Sorts by rank, then by position. A host tool's signs sort by how specific they are, because a
    tool gives its reason after it says that it failed."""
    sign = finding.sign
    return sign.rank, HOST_SIGNS.index(sign) if sign.rank is Rank.HOST else finding.offset


def _describe_without_findings(last: Boot) -> Crash:
    if last.app.ran:
        return Crash(cause="clean", summary="The app ran, and the log shows no crash or fault.")
    if last.download:
        cause, summary = "download-mode", "The chip waits in the ROM loader, so no app runs."
    elif last.reset is not None:
        cause, summary = "unknown", "The log ends before the app starts."
    else:
        cause, summary = "unknown", "The log shows neither a running app nor a known fault."
    evidence = (last.reset_line.decode(),) if last.reset_line else ()
    return Crash(cause=cause, summary=summary, fix=FIXES[cause], evidence=evidence)


def _describe(finding: Finding, boot: Boot, elf: Path | None) -> Crash:
    sign = finding.sign
    findings = sorted({*boot.findings.values(), finding}, key=lambda found: found.offset)
    lines = dict.fromkeys(_first_line(found.report) for found in findings)
    report, own = finding.report, _first_line(finding.report)
    if sign.cause == "task-watchdog":
        report = boot.findings.get(TASK_STARVED, finding).report
    text = report.decode(errors="ignore")
    details = ((re.search(pattern, text), words) for pattern, words in DETAILS.get(sign.cause, ()))
    sentences = [sign.summary, *(found.expand(words) for found, words in details if found)]
    addresses = max(_addresses(finding.report), _addresses(unweave(finding.report)), key=len)
    frames, warning = _resolve(addresses, elf, elf_sha(finding.report) or boot.elf_sha)
    return Crash(
        cause=sign.cause,
        summary=_legible(" ".join(sentences)) + warning,
        fix=sign.fix or FIXES[sign.cause],
        evidence=tuple(line for line in lines if not _DUMP_LINE.search(line) or line == own),
        backtrace=frames,
    )


def _first_line(report: bytes) -> str:
    return _legible(report.partition(b"\n")[0][:400].decode(errors="ignore")).strip()


def _legible(text: str) -> str:
    return "".join(filter(str.isprintable, text))


def _addresses(report: bytes) -> list[int]:
    """Returns the first backtrace, which is the faulting core's. Its lines may be wrapped."""
    backtrace = _BACKTRACE.search(report)
    found = _PC_AND_SP.findall(backtrace[1]) if backtrace else []
    return [int(pc, 16) for pc in found[:_MAX_FRAMES] or _LONE_PC.findall(report)[:1]]


def _resolve(
    addresses: list[int], elf: Path | None, sha: str
) -> tuple[tuple[StackFrame, ...], str]:
    """Returns the frames, and a warning to add to the summary. A bad ELF never hides the cause."""
    bare = tuple(StackFrame(address=address) for address in addresses)
    if elf is None or not addresses:
        return bare, ""
    from hil.crash.backtrace import Program

    try:
        program = Program(elf)
        frames = program.resolve(addresses)
    except UsageError as error:
        return bare, f" The backtrace has no names: {error}"
    if program.sha256.startswith(sha):
        return frames, ""
    return frames, (
        f" Warning: the log is from another build (ELF SHA-256 {sha[:9]}) than {elf.name} "
        f"({program.sha256[:9]}), so the backtrace's names may be wrong."
    )

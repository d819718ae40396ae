"""Splits a serial log into boots, and finds the signs of failure in each."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from hil.crash.app import App, without_frames
from hil.crash.lines import whole_lines
from hil.crash.saved_signs import HOST_SIGNS, SAVED_SIGNS, TESTS_FAILED, TESTS_PASSED
from hil.crash.signs import BOOT_FAILED, SIGNS, Sign

STAGED_RESET = b"[a test resets the board, and may then provoke faults]"

_REPORT_BYTES = 8192  # enough for both cores' register dumps, as a monitor annotates them
_OVERLAP_BYTES = 1024  # enough for a sign that spans several lines
_SHA_BYTES = 65536

# Separate searches for patterns that start with a literal are faster than one alternation.
_PATTERNS = {
    sign: [re.compile(pattern.encode()) for pattern in sign.patterns]
    for sign in (*SIGNS, *SAVED_SIGNS)
}
_FLASHED = re.compile(rb"(?s).*(?:Hash of data verified|Flashing has completed)")
_PROVOKED = [sign for sign in SAVED_SIGNS if sign.provoked]
_VERDICTS = [re.compile(pattern.encode()) for pattern in (*TESTS_PASSED, *TESTS_FAILED.patterns)]
_UNUSUAL_FLASH = re.compile(rb"mode:QIO|Octal Flash Mode Enabled|Failed to set QIE bit")
_RESET = re.compile(rb"rst:0x[0-9a-f]{1,2} ?\((\w{0,40})\)?(?:,boot:0x\w\w? \([A-Z0-9_()/]{0,60})?")
# How often each banner may appear in one boot. More shows a restart whose ROM lines were lost, as
# happens over USB.
_BANNERS = {
    b"2nd stage bootloader": 1,
    b"Calling app_main": 1,
    b"Starting scheduler on PRO": 1,
    b"Running through setup()": 1,  # ESPHome
    b"Booting Zephyr OS": 2,  # MCUboot may print it too
}
_DOWNLOAD = re.compile(rb"\(DOWNLOAD[(_]|wait(?:ing for| usb| uart0) download")
_ELF_SHA = re.compile(rb"(?:ELF file SHA256: +|build=)([0-9a-f]{8,64})")
# Matches the innermost log line or frame, and the timestamp that a monitor gives the next line.
_WHOLE_LINE = re.compile(
    rb"(?:[IWEDV] \([\d:.]{1,16}\) |@[<!]\d{1,10} )[^\n(@]*+(?:(?<![IWEDV] )\([^\n(@]*+)*+\n"
    rb"(?:\[?(?:[\d/-]{10}[ T])?\d\d:\d\d:\d\d[.\d]{0,10}Z?\]?(?: -?>)? )?"
)


@dataclass(eq=False)
class Finding:
    """A sign that was found, with the log from the start of its line."""

    sign: Sign
    report: bytes
    offset: int


@dataclass
class Boot:
    reset: str | None = None  # the ROM's name for the reset; None before the log's first one
    reset_line: bytes = b""
    findings: dict[Sign, Finding] = field(default_factory=dict)
    is_last: bool = False
    download: bool = False
    elf_sha: str = ""
    app: App = field(default_factory=App)
    flashed: bool = False  # a tool wrote the flash, and verified it
    unusual_flash: bool = False  # the flash is in a mode that not every build or chip can use
    ends_in_staged_reset: bool = False
    _banners: Counter[bytes] = field(default_factory=Counter)
    _tail: bytes = b""
    _length: int = 0

    @property
    def repeated_banner(self) -> bytes:
        return next((each for each, most in _BANNERS.items() if self._banners[each] > most), b"")

    def read(self, text: bytes, *, live: bool) -> None:
        for finding in self.findings.values():
            finding.report += text[: max(0, _REPORT_BYTES - len(finding.report))]
        self._find(SIGNS, text, offset=0)
        self._find(SIGNS, unweave(text), offset=len(text))
        if not live:
            words = without_frames(text)
            self._find_saved_signs(words)
            self._banners.update({banner: words.count(banner) for banner in _BANNERS})
        if not self.app.logged:
            self.download |= bool(_DOWNLOAD.search(text))
            self.unusual_flash |= bool(_UNUSUAL_FLASH.search(text))
        self.ends_in_staged_reset |= STAGED_RESET in text
        self.app.read(text)
        if not self.elf_sha:
            self.elf_sha = elf_sha(text[:_SHA_BYTES])
        self._length += len(text)

    def _find_saved_signs(self, text: bytes) -> None:
        window = self._tail + text
        self._find(SAVED_SIGNS, window, offset=-len(self._tail))
        start = 0  # text before this was superseded by a test verdict or a flash
        if ends := [found.end() for each in _VERDICTS for found in each.finditer(window)]:
            self._find_again(_PROVOKED, window, start := max(ends))
        if flashed := _FLASHED.match(window):  # supersedes a blank chip and earlier attempts
            self.flashed = True
            self._find_again([*HOST_SIGNS, BOOT_FAILED], window, flashed.end())
            start = max(start, flashed.end())
        self._tail = window[start:][-_OVERLAP_BYTES:]

    def _find_again(self, signs: list[Sign], window: bytes, start: int) -> None:
        """Forgets these signs, unless they also appear after `start`."""
        for sign in signs:
            self.findings.pop(sign, None)
        self._find(signs, window[start:], offset=start - len(self._tail))

    def _find(self, signs: Iterable[Sign], text: bytes, *, offset: int) -> None:
        for sign in signs:
            matches = (_first_match(sign, pattern, text) for pattern in _PATTERNS[sign])
            if sign not in self.findings and (found := list(filter(None, matches))):
                at = min(each.start() for each in found)
                start = max(text.rfind(b"\n", 0, at) + 1, at - 200)
                report = text[start : start + _REPORT_BYTES]
                self.findings[sign] = Finding(sign, report, self._length + offset + start)


def _first_match(sign: Sign, pattern: re.Pattern[bytes], text: bytes) -> re.Match[bytes] | None:
    for found in pattern.finditer(text):
        line = text[max(0, found.start() - 200) : found.end()].rpartition(b"\n")[2]
        if not (sign.unless and re.search(sign.unless.encode(), line)):
            return found
    return None


def read_boots(chunks: Iterable[bytes], *, live: bool) -> Iterator[Boot]:
    """Yields each boot, starting with whatever precedes the first reset, in bounded memory."""
    boot = Boot()
    for text in whole_lines(chunks):
        start = 0
        for reset in _RESET.finditer(text):
            boot.read(text[start : reset.start()], live=live)
            yield boot
            boot, start = Boot(reset[1].decode(), reset[0]), reset.start()
        boot.read(text[start:], live=live)
    boot.is_last = True
    yield boot


def unweave(text: bytes) -> bytes:
    """Removes whole log lines and frames, which rejoins any line that one of them had split."""
    return _WHOLE_LINE.sub(b"", text)


def elf_sha(text: bytes) -> str:
    """Returns the start of the running app's ELF SHA-256, or "" if it is absent or all zeros."""
    found = _ELF_SHA.search(text)
    return found[1].decode() if found and found[1].strip(b"0") else ""

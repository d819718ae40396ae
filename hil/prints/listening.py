"""Reads a board's output from its reset to the end of its run."""

import re

from hil.bench.session import Session
from hil.errors import BenchError, HilError
from hil.prints import names
from hil.prints.lines import LineReader
from hil.prints.table import PrintsTable
from hil.prints.transcript import Transcript
from hil.protocol.link import PortLostError
from hil.protocol.timeouts import Stopwatch
from hil.protocol.trouble import CrashError, RigFaultError
from hil.results.progress import Log

_POLL_S = 0.25
_AFTER_END_S = 0.5  # how long to keep reading after the end, for a crash or the last step's lines
_MAX_AFTER_END_S = 3.0
_READY_S = 1.0  # after this much silence, the firmware awaits input or has left a line unfinished
_RESEND_S = 5.0
_RESET = re.compile(r"rst:0x[0-9a-f]{1,2} ?\((\w+)")
_FROM_OUTSIDE = re.compile("POWERON|USB_")
_ON_THE_OTHER_PORT = (
    " If it prints to the board's other port (as Arduino's Serial does, without "
    "ARDUINO_USB_CDC_ON_BOOT=1), or at another rate than prints.baud, change either"
)


class Listening:
    def __init__(self, session: Session, table: PrintsTable, transcript: Transcript) -> None:
        self._session, self._table, self._transcript = session, table, transcript
        self._link, self._log = session.connection.link, session.log
        self._reader = LineReader()
        self._offset = self._log.forgotten_bytes
        self._boots = 0
        self._stopwatch = Stopwatch()
        self._heard_s = self._progressed_s = 0.0
        self._sent_s: float | None = None

    def run(self, progress: Log) -> None:
        """Raises an error unless the run reaches its end in time and without a reboot."""
        try:
            while not self._transcript.ended:
                self._poll()
                if not self._transcript.ended:
                    self._check_timeouts()
                    progress(self._transcript.place())
            self._transcript.duration_s = self._stopwatch.read_s()
            self._read_after_end()
        except (CrashError, PortLostError) as trouble:
            raise self._with_lines(trouble) from None

    def _poll(self) -> None:
        """Reads new lines before checking for a crash, since a NaN or the end may precede it."""
        link, transcript = self._link, self._transcript
        link.wait(lambda: self._log.size_bytes > self._offset, _POLL_S)
        troubled, before = link.troubled, transcript.progress
        end = self._log.size_bytes
        while self._offset < end and (chunk := self._log.read(self._offset)):
            self._offset += len(chunk)
            self._heard_s = self._stopwatch.read_s()
            for line in self._reader.feed(chunk):
                self._read(line)
        if transcript.progress != before:
            self._progressed_s = self._heard_s
        link.may_vanish = transcript.ended
        if troubled:
            self._session.client.exchange.check()

    def _read(self, line: str) -> None:
        transcript = self._transcript
        transcript.read(line)
        if not (reset := _RESET.search(line)):
            return
        self._boots += 1
        from_outside = _FROM_OUTSIDE.match(reset[1])
        if transcript.ended and "WDT" not in reset[1]:
            transcript.closed = True
        elif transcript.matched or (self._boots > 1 and not from_outside):
            raise self._reboot(reset[1], from_outside=bool(from_outside))

    def _reboot(self, reason: str, *, from_outside: bool) -> HilError:
        transcript, self._link.rebooted = self._transcript, True
        trouble = self._session.client.exchange.trouble()
        if isinstance(trouble, CrashError | RigFaultError):
            return trouble
        what = f"the board rebooted {transcript.place()}, with reset reason {reason}"
        if from_outside or "BROWN" in reason:
            advice = "Check its supply, and that no other program opens its port."
            return BenchError(f"{what}. {advice}\n{transcript.last_lines()}", cause="reset")
        return transcript.failure(what, "reboot")

    def _check_timeouts(self) -> None:
        table, transcript, now_s = self._table, self._transcript, self._stopwatch.read_s()
        if now_s - self._heard_s > min(_READY_S, table.silence_s / 2):
            self._finish_last_line()
            self._send(now_s)
        if transcript.ended:
            return
        if now_s - self._progressed_s > table.silence_s:
            raise self._stalled()
        if now_s > table.timeout_s:
            raise self._unfinished(
                f"the run had not ended after {table.timeout_s:g} s, {transcript.place()}. If it "
                "needs longer, raise prints.timeout_s",
                "timeout",
            )

    def _finish_last_line(self) -> None:
        """Accepts a last line that has no newline, as `Serial.print("done")` leaves it."""
        if self._transcript.would_end(self._reader.unfinished):
            self._flush()

    def _flush(self) -> None:
        for line in self._reader.flush():
            self._read(line)

    def _send(self, now_s: float) -> None:
        due = self._sent_s is None or now_s - self._sent_s > _RESEND_S
        if self._table.send and due and not self._transcript.progress:
            self._link.write(self._table.send.encode())
            self._sent_s = now_s

    def _read_after_end(self) -> None:
        ended_s = self._stopwatch.read_s()
        while (now_s := self._stopwatch.read_s()) - ended_s < _MAX_AFTER_END_S:
            since_s = ended_s if self._transcript.closed else max(ended_s, self._heard_s)
            if now_s - since_s > _AFTER_END_S:
                break
            self._poll()
        if not self._transcript.closed:
            self._flush()

    def _stalled(self) -> HilError:
        transcript, waited = self._transcript, f"{self._table.silence_s:g} s"
        self._session.connection.refuse_if_shared()
        self._flush()
        if not transcript.matched and self._session.connection.replugs:
            return BenchError(
                "the port vanished at the reset, and no line matched once it was back. Have the "
                f"firmware wait for input, and set prints.send.\n{transcript.last_lines()}",
                cause="unplug",
            )
        if not transcript.progress:
            what = f"no line of the run matched a pattern in {waited}. If it starts later, raise "
            app_printed = self._log.recent().isascii() and not _ends_in_boot(transcript.lines)
            hint = "" if app_printed else f".{_ON_THE_OTHER_PORT}"
            return self._unfinished(f"{what}prints.silence_s{hint}", "no-match")
        until = self._table.until
        place = transcript.place() + (f", before `{until}`" if until else "")
        if any("Returned from app_main" in line for line in transcript.lines[-3:]):
            what = f"the run ended early: app_main() returned {place}"
            return self._unfinished(what, "ended-early")
        return self._unfinished(
            f"hang: the run stopped {place}, and no line showed progress for {waited}."
            " If a pause so long is right, raise prints.silence_s",
            "hang",
        )

    def _unfinished(self, what: str, cause: str) -> HilError:
        """Adds the patterns that never matched, since a typo in one looks like a stalled run."""
        transcript = self._transcript
        error = transcript.failure(what, cause)
        error.args = ("\n".join([str(error), *transcript.misses()]),)
        return error

    def _with_lines(self, trouble: HilError) -> HilError:
        transcript = self._transcript
        if isinstance(trouble, PortLostError):
            also = "A crash or a restart also takes the chip's own USB port away."
            trouble.args = (f"{trouble} {also}\n{transcript.last_lines()}",)
        elif names.STEP in transcript or names.LOSS in transcript:
            trouble.args = (f"{trouble}\nIt crashed {transcript.place()}.",)
        return trouble


def _ends_in_boot(lines: list[str]) -> bool:
    return not lines or bool(re.search("entry 0x|boot: |Calling app_main", lines[-1]))

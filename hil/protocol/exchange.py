"""Sends requests and waits for their replies, retrying if the line loses either."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from hil.errors import FirmwareError, HilError
from hil.protocol.baud import BOARD_TIMEOUT_S
from hil.protocol.error_codes import error_from_reply
from hil.protocol.frames import MAX_LINE_BYTES, Frame, Marker, Value, encode_request
from hil.protocol.link import Link
from hil.protocol.replies import Line, Reply
from hil.protocol.timeouts import CpuTimes, Stopwatch
from hil.protocol.trouble import diagnose

Keys = Mapping[str, Value]

_BITS_PER_BYTE = 10
_FIRST_RESEND_S = 0.15
_LAST_RESEND_S = 0.6
_UART_RING_BYTES = 2048
_MAX_WINDOW = 256
_ECHO = bytes(range(0, 256, 2))
_ECHO_TRIES = 6
_AFTER_A_HANG_S = 2.0


class SilenceError(FirmwareError):
    """The board did not answer in time."""


class Window:
    """How many requests to send without waiting. It shrinks while the line loses some."""

    def __init__(self, rx_bytes: int = 0) -> None:
        self.most = min(rx_bytes // MAX_LINE_BYTES, _MAX_WINDOW)  # 0 if the board cannot pipeline
        self.size = 1

    def adapt(self, *, all_arrived: bool) -> None:
        self.size = max(1, min(2 * self.size, self.most) if all_arrived else self.size // 2)


class Exchange:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.rx_bytes = 0  # the unread input that the board holds, if it has said so
        self.elf: Path | None = None  # for decoding backtraces
        self.watching = False  # true while `wait` runs, which notices a crash itself
        self.rule_out_bench: Callable[[], None] = lambda: None  # raises if the bench is at fault
        self.shrink_hint = "Make the model smaller."  # each configured job sets its own
        self.cpu_times: CpuTimes | None = None  # of a virtual board
        self.hang_s: float | None = None  # set in a run on a virtual board: see `Effort.hang_s`
        self._has_hung = False
        # The id starts at random, so that the board does not take this client's first request for a
        # retry of the previous client's last one.
        self._request_id = secrets.randbelow(2**20)

    def adopt(self, line: Line) -> None:
        self.rx_bytes, self.link.baud.offered = line.rx_bytes, line.max_baud

    def stopwatch(self) -> Stopwatch:
        """Returns one for timing the board's work."""
        return Stopwatch(self.cpu_times)

    def overdue(self, what: str, limit_s: float) -> SilenceError:
        """Returns the error for work that a board which is alive has not finished in time."""
        advice = "Look for an endless loop."
        if self.hang_s:
            self._has_hung = True
            advice += " If it does need longer, raise `hang_s` under [virtual.effort]."
        return SilenceError(
            f"hang: the firmware did not finish {what} in {limit_s:.0f} s, though it is alive. "
            f"{advice}",
            cause="hang",
        )

    def trouble(self) -> HilError | None:
        return diagnose(self.link, self.elf)

    def check(self) -> None:
        """Raise if the board has crashed, rebooted or vanished."""
        if error := self.trouble():
            raise error

    def wait(self, happened: Callable[[], bool], timeout_s: float) -> bool:
        self.watching = True
        try:
            result = self.link.wait(happened, timeout_s)
            self.check()
        finally:
            self.watching = False
        return result

    def ask(self, verb: str, keys: Keys, silence_s: float, total_s: float) -> Reply:
        return self._reply(verb, self._send(b"", verb, keys, silence_s, total_s))

    def ask_each(
        self, verb: str, requests: Iterable[Keys], silence_s: float, total_s: float
    ) -> Iterator[Reply]:
        """Yields the replies in order, with one round trip for each window of requests. Running a
        request twice, or before an earlier one that was lost, must do no harm."""
        window, waiting = Window(self.rx_bytes), iter(requests)
        while batch := list(islice(waiting, window.size)):
            ahead = self._encode(verb, batch[:-1], "+")
            self.link.pipelined = replies = dict.fromkeys(ahead)
            last = self._send(b"".join(ahead.values()), verb, batch[-1], silence_s, total_s)
            frames = [*replies.values(), last]
            window.adapt(all_arrived=None not in frames)
            for keys, frame in zip(batch, frames, strict=True):
                if frame and (frame.word == "ok" or len(batch) == 1):
                    yield self._reply(verb, frame)
                else:
                    yield self.ask(verb, keys, silence_s, total_s)

    def ask_after(
        self, quiet_verb: str, quiet: Sequence[Keys], verb: str, silence_s: float, total_s: float
    ) -> Reply:
        """Sends quiet requests, once each, and then `verb`, whose reply says what came of them."""
        ahead = b"".join(self._encode(quiet_verb, quiet, "-").values())
        return self._reply(quiet_verb, self._send(ahead, verb, {}, silence_s, total_s))

    def _next_id(self) -> int:
        self._request_id = self._request_id % (2**32 - 1) + 1
        return self._request_id

    def _encode(self, verb: str, requests: Sequence[Keys], marker: Marker) -> dict[int, bytes]:
        numbered = ((self._next_id(), keys) for keys in requests)
        return {number: encode_request(number, verb, keys, marker) for number, keys in numbered}

    def _reply(self, verb: str, frame: Frame) -> Reply:
        reply = Reply(verb, frame.keys)
        if frame.word != "ok":
            raise error_from_reply(reply, self.shrink_hint)
        return reply

    def _send(self, ahead: bytes, verb: str, keys: Keys, silence_s: float, total_s: float) -> Frame:
        """Sends `ahead` once, and then the request until it is answered."""
        link = self.link
        self._choose_baud()
        line = self._begin(verb, keys)
        if self._has_hung:  # the run has failed, and the test's clean-up must not wait as long
            total_s = min(total_s, _AFTER_A_HANG_S)
        stopwatch, resend_s = self.stopwatch(), _FIRST_RESEND_S
        frames, heard_at_s = link.received_frames, 0.0
        while True:
            self._try(ahead + line, resend_s)
            if link.reply:
                return link.reply
            ahead, waited_s, resend_s = b"", stopwatch.read_s(), min(2 * resend_s, _LAST_RESEND_S)
            if link.received_frames != frames:
                frames, heard_at_s = link.received_frames, waited_s
            is_silent = waited_s - heard_at_s > silence_s
            if not is_silent and waited_s <= total_s:
                continue
            if link.baud.raised:  # the rate may be at fault, or a restart may have gone unseen
                self._give_up_baud()
                stopwatch, heard_at_s = self.stopwatch(), 0.0
                continue
            if verb == "hello":  # it goes unanswered during every boot
                raise _silence(verb, waited_s)
            self.rule_out_bench()
            raise _silence(verb, silence_s) if is_silent else self.overdue(f"`{verb}`", total_s)

    def _begin(self, verb: str, keys: Keys) -> bytes:
        self.link.await_reply(number := self._next_id())
        return encode_request(number, verb, keys)

    def _try(self, lines: bytes, resend_s: float) -> None:
        """Sends once and waits. A damaged frame is probably the reply, so it ends an early try."""
        link = self.link
        damaged, eager = link.damaged_frames, resend_s < _LAST_RESEND_S
        link.write(lines)
        line_s = min(len(lines), _UART_RING_BYTES) * _BITS_PER_BYTE / link.baud.rate
        self.wait(
            lambda: link.reply is not None or (eager and link.damaged_frames != damaged),
            resend_s + 2 * line_s,
        )

    def _choose_baud(self) -> None:
        link = self.link
        if link.baud.may_have_expired:
            link.lower_baud()
        if (rate := link.baud.rate_to_try()) and link.may_raise_baud:
            # The board may have switched even if no reply comes, so only the echo decides. The
            # second copy stands in for a first that is damaged.
            self._try(2 * self._begin("baud", {"rate": rate}), _LAST_RESEND_S)
            link.set_baud(rate)
            if not self._echoes(rate):
                self._give_up_baud(rate)

    def _echoes(self, rate: int) -> bool:
        line = self._begin("baud", {"rate": rate, "data": _ECHO})
        for _ in range(_ECHO_TRIES):
            self._try(line, _FIRST_RESEND_S)
            if self.link.reply:
                return self.link.reply.word == "ok" and self.link.baud.raised
        return False

    def _give_up_baud(self, rate: int | None = None) -> None:
        """Stops using the rate, and stays quiet until the board has left it too."""
        link = self.link
        link.baud.failed.add(rate or link.baud.rate)
        link.lower_baud()
        self.wait(lambda: False, BOARD_TIMEOUT_S)


def _silence(verb: str, silence_s: float) -> SilenceError:
    return SilenceError(
        f"hang: the firmware stopped answering: silent for {silence_s:.0f} s after `{verb}`. Look "
        "for an endless loop, a deadlock, or long work that never calls hil_yield().",
        cause="hang",
    )

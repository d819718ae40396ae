"""Feeding recordings to a stream learner, on any kind of board, in fixed memory."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from hil.errors import FirmwareError
from hil.files.samples import Samples as Samples
from hil.protocol.client import Client
from hil.protocol.exchange import Window
from hil.protocol.frames import Value
from hil.protocol.replies import Reply
from hil.protocol.state import State, read_state, write_state
from hil.radio.messages import is_alarm

_BLOCK_FRAMES = 32
_FEED_BYTES = 672
_LAST_TIME_S = 2**32 - 1
_MAX_TRIES = 50  # to get one piece across a line that damages it


@dataclass(frozen=True)
class StreamPlan:
    """How the firmware takes its samples, with the settings that it was given."""

    channels: int
    rate_hz: float  # 0 if each reading has a time of its own
    period_s: int = 0  # the time between a live sensor's readings, if there is no rate
    sleeps: bool = False  # whether the board sleeps between those readings

    def seconds(self, signal: Samples) -> float:
        if signal.times_s is None:
            return len(signal.values) / self.rate_hz
        return float(signal.times_s[-1] - signal.times_s[0] + self.period_s)

    @property
    def block_s(self) -> float:
        """The most by which the time of a score or an alarm may lie before its sample's."""
        return _BLOCK_FRAMES / self.rate_hz + 1 if self.rate_hz else 0


@dataclass(frozen=True)
class Uplink:
    time_s: int
    message: bytes


@dataclass(frozen=True)
class Played:
    """What a learner made of one recording. Times are in whole seconds from its start."""

    times_s: list[int]  # the time of each score
    scores: list[float]
    records: list[bytes]
    uplinks: list[Uplink]
    phase: str
    measurements: dict[str, float]
    work_us: int
    alarm_steps: list[int]  # for each alarm, how many scores came before it

    @property
    def alarms(self) -> list[Uplink]:
        return [uplink for uplink in self.uplinks if is_alarm(uplink.message)]


class _Segment:
    """Consecutive frames of a recording, cut into the pieces that `feed` takes."""

    def __init__(
        self, samples: Samples, plan: StreamPlan, start: int, recording_start_s: float
    ) -> None:
        rows, self._keys = _wire_rows(samples, plan.channels, timed=not plan.rate_hz)
        self._bytes, self._frame_bytes = rows.tobytes(), rows.shape[1]
        self._flags = samples.gap + 2 * samples.time_lost
        self._rate_hz, self._start_s = plan.rate_hz, recording_start_s
        self.start, self.end = start, start + len(rows)  # in frames of the recording
        self.piece_frames: int = _FEED_BYTES // self._frame_bytes

    def piece(self, frame: int, **keys: Value) -> dict[str, Value]:
        """Returns the keys of the `feed` that begins at this frame of the recording. The board
        searches for each key from the start, so none is left out, and the long `data` is last."""
        offset = (frame - self.start) * self._frame_bytes
        keys |= self._keys
        if self._rate_hz:
            keys["s"], keys["ms"] = divmod(
                round(1000 * (self._start_s + frame / self._rate_hz)), 1000
            )
        keys["flags"] = 0 if offset else self._flags
        keys["data"] = self._bytes[offset : offset + self.piece_frames * self._frame_bytes]
        return keys


class Replay:
    """A replay to a newly seeded model. `settings` are the keys of `configure`."""

    def __init__(self, client: Client, settings: Mapping[str, Value]) -> None:
        self._client = client
        self.state_bytes = client.request("configure", **settings).integer("state_bytes")
        self.plan = client.request("replay").into(StreamPlan)
        self.work_us = 0  # the time spent in the learner, on the board's clock
        self.uplinks: list[Uplink] = []  # of the last recording, as an ideal radio would send them
        self._steps = bytearray()  # the time and the score of each step of that recording
        self._alarm_steps: list[int] = []
        self._played = 0  # the frames of it that the board has taken

    def play_all(self, recording: Iterable[Samples], *, start_s: float = 0) -> Played:
        """Plays a recording. `start_s` is the first sample's time, for a learner that has a
        rate."""
        before_us, pieces = self.work_us, iter(recording)
        first = list(islice(pieces, 1))
        if first and first[0].times_s is not None:
            start_s = first[0].times_s[0]
        records = list(self.play(chain(first, pieces), start_s=start_s))
        steps = list(struct.iter_unpack("<If", self._steps))
        return Played(
            [time_s - int(start_s) for time_s, _ in steps], [score for _, score in steps], records,
            [Uplink(each.time_s - int(start_s), each.message) for each in self.uplinks],
            *self.phase(), self.work_us - before_us, self._alarm_steps,
        )  # fmt: skip

    def play(self, recording: Iterable[Samples], *, start_s: float = 0) -> Iterator[bytes]:
        """Yields the learner's records. Each recording starts with a gap and an empty outbox."""
        self._client.request("replay")
        self.uplinks, self._steps, self._alarm_steps = [], bytearray(), []
        self._played = 0
        window = Window(self._client.rx_bytes)
        for samples in recording:
            segment = _Segment(samples, self.plan, self._played, start_s)
            while self._played < segment.end:
                reply = (
                    self._feed_window(segment, window) if window.most else self._feed_one(segment)
                )
                self.work_us += reply.integer("us")
                yield from self._sort(reply.data())

    def _feed_one(self, segment: _Segment) -> Reply:
        reply = self._client.request("feed", **segment.piece(self._played))
        sent = min(segment.piece_frames, segment.end - self._played)
        self._advance(reply.integer("taken"), sent)
        return reply

    def _feed_window(self, segment: _Segment, window: Window) -> Reply:
        """Sends a window of pieces. They always begin at the same frames, so the learner gets the
        same blocks whatever the line loses. The board skips the frames that it has had."""
        step = segment.piece_frames
        first = self._played - (self._played - segment.start) % step
        end = min(first + window.size * step, segment.end)
        pieces = [segment.piece(at, at=at % 2**32) for at in range(first, end, step)]
        for tries_left in reversed(range(_MAX_TRIES)):
            reply = self._client.feed(pieces)
            if (taken := (reply.integer("at") - self._played) % 2**32) or not tries_left:
                break
            pieces = pieces[:1]
        self._advance(taken, end - self._played)
        window.adapt(all_arrived=self._played == end)
        return reply

    def _advance(self, taken: int, sent: int) -> None:
        if not 0 < taken <= sent:
            raise FirmwareError(f"the board took {taken} frames of {sent}", cause="protocol")
        self._played += taken

    def _sort(self, output: bytes) -> Iterator[bytes]:
        while output:
            end = 2 + output[1] if len(output) > 1 else 2
            kind, content = output[:1], output[2:end]
            if end > len(output) or (kind == b"U" and len(content) < 5):
                raise FirmwareError("the reply to `feed` is cut short", cause="protocol")
            if kind == b"R":
                yield content
            elif kind == b"S" and len(content) == 8:
                self._steps += content
            elif kind == b"U":
                self.uplinks.append(Uplink(struct.unpack_from("<I", content)[0], content[4:]))
                if is_alarm(content[4:]):
                    self._alarm_steps.append(len(self._steps) // 8)
            output = output[end:]

    def order(self, order: str) -> None:
        self._client.request("order", what=order)

    def phase(self) -> tuple[str, dict[str, float]]:
        """Returns the learner's word for what it is doing, and its own measurements."""
        return self._client.request("phase").text("phase"), self._client.metrics()

    def save(self) -> State:
        """Returns all that the learner has learned, for `restore`."""
        return read_state(self._client)

    def restore(self, state: State) -> None:
        write_state(self._client, state)


def _wire_rows(
    piece: Samples, channels: int, *, timed: bool
) -> tuple[NDArray[np.uint8], dict[str, Value]]:
    """Returns each frame as a row of bytes, and the keys that describe them."""
    values, times_s = piece.values, piece.times_s
    if values.ndim != 2 or values.shape[1] != channels:
        raise ValueError(f"the learner takes {channels} channels, not an array of {values.shape}")
    if timed != (times_s is not None):
        raise ValueError("samples have times if, and only if, the learner has no rate")
    whole = values.dtype.kind == "i" and values.dtype.itemsize <= 2
    columns = [np.ascontiguousarray(values, "<i2" if whole else "<f4").view(np.uint8)]
    if times_s is not None:
        if len(times_s) and not 0 <= times_s.min() <= times_s.max() <= _LAST_TIME_S:
            raise ValueError("times must lie between 1970 and 2105")
        columns.insert(0, times_s.astype("<u4").reshape(-1, 1).view(np.uint8))
    return np.hstack(columns), {"type": "int16" if whole else "float32", "unit": float(piece.unit)}

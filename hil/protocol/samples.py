"""Plays a recording to an app that follows a sensor in its own loop, with hil/sensor_reader.h."""

import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hil.errors import FirmwareError
from hil.protocol.client import Client
from hil.protocol.timeouts import Stopwatch

_PIECE_BYTES = 672
_STALL_S = 30


@dataclass(frozen=True)
class Sensor:
    """The reply to `sensor`."""

    channels: int
    rate_hz: float
    unit: float  # the physical value of one count
    unread: int  # the frames that the app has yet to read
    gaps: int  # how often the sensor's samples were lost since boot
    us: int  # the time that the app has spent on the frames of this recording


def read_sensor(client: Client) -> Sensor:
    return client.at_step_end("sensor", {}).into(Sensor)


@dataclass(frozen=True)
class Announcement:
    frame: int  # how much of the recording the app had read
    class_number: int | None  # None for "unknown"


def play(client: Client, counts: NDArray[np.int16], label: int | None = None) -> list[Announcement]:
    """Returns what the app announced, once it has read every frame. `label` is given to the first
    thing that it senses. The sensor stays off until `resume_sensor`."""
    channels = client.at_step_end("sensor", {"recording": 1}).integer("channels")
    if label is not None:
        client.at_step_end("label", {"class": label})
    frames, stopwatch = counts.astype("<i2").reshape(-1, channels), Stopwatch()
    announced: list[Announcement] = []
    while True:
        piece = frames[: _PIECE_BYTES // frames.itemsize // channels].tobytes()
        reply = (
            client.at_step_end("samples", {"data": piece})
            if piece
            else client.at_step_end("sensor", {})
        )
        for frame, number in struct.iter_unpack("<Ii", reply.data(item_bytes=8)):
            announced.append(Announcement(frame, None if number < 0 else number))
        if not (piece or reply.integer("unread")):
            return announced
        if piece and (taken := reply.integer("taken")):
            frames, stopwatch = frames[taken:], Stopwatch()
        elif stopwatch.read_s() > _STALL_S:
            raise FirmwareError(
                f"the app has not read its sensor for {_STALL_S} s. Call hil_read_sensor() after "
                "each hil_poll().",
                cause="hang",
            )


def resume_sensor(client: Client) -> None:
    client.at_step_end("sensor", {"recording": 0})

"""Plays a recording to an app that follows a sensor in its own loop, with hil/sensor_reader.h."""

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


def read_sensor(client: Client) -> Sensor:
    return client.at_step_end("sensor", {}).into(Sensor)


def play(client: Client, counts: NDArray[np.int16]) -> None:
    """Returns once the app has read every frame. The sensor stays off until `resume_sensor`."""
    channels = client.at_step_end("sensor", {"recording": 1}).integer("channels")
    frames, stopwatch = counts.astype("<i2").reshape(-1, channels), Stopwatch()
    while len(frames) or read_sensor(client).unread:
        piece = frames[: _PIECE_BYTES // frames.itemsize // channels].tobytes()
        if piece and (taken := client.at_step_end("samples", {"data": piece}).integer("taken")):
            frames, stopwatch = frames[taken:], Stopwatch()
        elif stopwatch.read_s() > _STALL_S:
            raise FirmwareError(
                f"the app has not read its sensor for {_STALL_S} s. Call hil_read_sensor() after "
                "each hil_poll().",
                cause="hang",
            )


def resume_sensor(client: Client) -> None:
    client.at_step_end("sensor", {"recording": 0})

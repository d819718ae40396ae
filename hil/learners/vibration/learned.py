"""Reads what the firmware has learned, and its verdict on each window."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hil.errors import FirmwareError
from hil.learners.vibration.bands import Floats
from hil.learners.vibration.settings import Vibration
from hil.protocol.state import State

MAX_STATES = 20
SENSOR_FAULTS = ("ok", "clipped", "stuck", "missing")
RAISED, CLEARED, SENSOR_CHANGED = 1, 2, 4  # the bits of a window's events

_RECORD = struct.Struct("<IHHffBBBB")
_SUMMARY_FLOATS = 5
_SETTLED_S = 5


class Window(NamedTuple):
    end_s: float
    feature: int  # the most anomalous feature, as axis * bands + band
    score: float
    change_db: float
    state: int  # the index of its state
    sensor_fault: int
    sensor_axis: int
    events: int

    @classmethod
    def parse(cls, record: bytes) -> "Window":
        if len(record) != _RECORD.size:
            raise _wrong_firmware_error(f"a window's record has {len(record)} bytes")
        seconds, ms, *rest = _RECORD.unpack(record)
        return cls(round(seconds + ms / 1000, 2), *rest)


@dataclass(frozen=True)
class MachineState:
    number: int  # the state's index from 1, as an alarm gives it
    seconds: float
    mean_db: Floats  # [axes, bands]
    deviation_db: Floats
    brief: bool  # it may be only a moment of a start or a stop

    @property
    def rms(self) -> float:
        return float(np.sqrt(np.sum(10 ** (self.mean_db / 10))))


@dataclass(frozen=True)
class Learned:
    states: tuple[MachineState, ...]  # from the quietest
    recent_db: Floats  # [axes, bands]: the average of the last few windows

    @property
    def settled(self) -> list[MachineState]:
        return [state for state in self.states if not state.brief]

    def describe(self) -> str:
        brief = len(self.states) - len(self.settled)
        count = f"{len(self.states)} normal state{'s' * (len(self.states) != 1)}"
        return count + f" ({brief} seen only briefly)" * bool(brief)

    @classmethod
    def parse(cls, state: State, settings: Vibration) -> "Learned":
        shape = (settings.channels, len(settings.bands))
        features = shape[0] * shape[1]
        weights, running = (np.frombuffer(array, "<f4").astype(float) for array in state[:2])
        if len(weights) != MAX_STATES * (3 * features + _SUMMARY_FLOATS):
            raise _wrong_firmware_error(f"it has {len(weights):,} weights")
        mean, variance, _ = weights[: 3 * MAX_STATES * features].reshape(3, MAX_STATES, *shape)
        windows, suspect = weights[3 * MAX_STATES * features :].reshape(MAX_STATES, -1).T[:2]
        brief = (windows < max(2, _SETTLED_S / settings.window_s)).tolist()
        states = [
            MachineState(
                s + 1, windows[s] * settings.window_s, mean[s], np.sqrt(variance[s]), brief[s]
            )
            for s in np.flatnonzero((windows > 0) & (suspect == 0)).tolist()
        ]
        return cls(tuple(sorted(states, key=lambda s: s.rms)), running[:features].reshape(shape))


def _wrong_firmware_error(sign: str) -> FirmwareError:
    return FirmwareError(
        f"the firmware is not this release's vibration learner: {sign}. Build it again.",
        cause="protocol",
    )

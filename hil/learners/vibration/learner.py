"""The vibration learner, as the harness sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import UsageError
from hil.learner import Findings, ReplayRequest, StreamLearner
from hil.learners.vibration.expectations import Expectations
from hil.learners.vibration.machine import Machine, Run, from_time
from hil.learners.vibration.replay import VibrationFiles, replay_recordings
from hil.learners.vibration.settings import Vibration
from hil.protocol.dataset import Dataset, NoData
from hil.protocol.settings import Table, setting
from hil.results.progress import Log

_ACCELEROMETER_HZ = (104, 208, 416, 833, 1666, 3332)
_MICROPHONE_HZ = range(8000, 16_001)
_NO_STATE, _STATUS_FLOATS = 20, 22  # as in the firmware's mixture.h and detector.h


@dataclass(frozen=True)
class VibrationInputs(Table):
    recordings: Path | None = setting(None, "A TOML file of your own recordings, to run as tests.")


class VibrationLearner(StreamLearner):
    """Learns how one machine normally vibrates or sounds, and then watches it for a change."""

    name = "vibration"
    Settings = Vibration
    Inputs = VibrationInputs
    budgets = "vibration.toml"
    ReplayInputs = VibrationFiles
    suite = Path(__file__).with_name("suite")

    example_settings: Mapping[str, Any] = {
        "sensor": "accelerometer", "rate": 104.0, "channels": 2, "window": 1.0, "learn_s": 90,
        "hold_s": 30, "margin": 1.0,
    }  # fmt: skip
    fault_s = 120
    recovery_s = 330

    def example(self, settings: Vibration) -> Any:
        """A machine that runs steadily, until a bearing fails."""
        machine = Machine(settings.rate, settings.channels, seed=1)
        recording = machine.recording("", [Run(1.0, 190)], bearing=from_time(self.fault_s))
        pieces = list(recording.pieces())
        return replace(pieces[0], values=np.concatenate([piece.values for piece in pieces]))

    def replay(self, request: ReplayRequest) -> Findings:
        return replay_recordings(request)

    def live_settings(self, given: Mapping[str, Any], log: Log) -> Vibration:
        job = Vibration.choose(given)
        if job.sensor == "accelerometer" and job.rate not in _ACCELEROMETER_HZ:
            rates = ", ".join(map(str, _ACCELEROMETER_HZ))
            raise UsageError(f"--rate {job.rate:g}: the accelerometer's rates are {rates}.")
        if job.sensor == "microphone" and (job.rate not in _MICROPHONE_HZ or job.channels != 1):
            raise UsageError(
                "the microphone has --channels 1, at a whole --rate from 8000 to 16000."
            )
        return job

    def complete_export(
        self, weights: Mapping[str, NDArray[Any]], facts: Mapping[str, Any]
    ) -> tuple[Mapping[str, NDArray[Any]], Mapping[str, Any]]:
        """Rebuilds the firmware's `detector_status` from the window counts of the states. A job
        that was in alarm goes back to watching, and raises the alarm again if the fault lasts."""
        windows, is_suspect = weights["states"].reshape(_NO_STATE, -1)[:, :2].T
        normal, suspect = (min(windows[is_suspect == pool].sum(), 2**24) for pool in (0, 1))
        watching = normal > 0 and facts.get("phase") != "learning"
        status = np.zeros(_STATUS_FLOATS, "<f4")
        status[:6] = watching, normal, 0, 0, _NO_STATE, _NO_STATE
        status[-4:] = normal, 0, suspect, 0
        return {"status": status}, {}

    def dataset(self, inputs: Any, settings: Any, log: Log) -> Dataset:
        if inputs.recordings is None:
            return NoData()
        expectations = Expectations(inputs.recordings)
        expectations.plan(log)  # raises if the file is invalid
        return expectations


learner = VibrationLearner()

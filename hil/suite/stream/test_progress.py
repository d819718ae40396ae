"""`status`, `steps` and `metrics` sum up a replay exactly."""

import struct
from collections.abc import Iterator

import numpy as np

from hil.checks.cadence import check_averages
from hil.checks.continuity import check_fields
from hil.files.samples import Samples
from hil.procedures.job_fixture import require
from hil.procedures.signals import recording_of
from hil.suite.stream.example import Example
from hil.suite.stream.field import InField

_STEPS_A_REPLY = 64
_ENOUGH_STEPS, _OLD_STEP = 2, 2**16 - 1


def test_its_averages_and_extremes_are_those_of_its_steps(
    in_field: InField, example: Example
) -> None:
    """The slow clock makes each step's time large. A built-in learner reports only when asked."""
    client = in_field("the averages of a replay", of_library=True, fault="slow").client
    replay, readings = example.start(client), []

    def pieces() -> Iterator[Samples]:
        for piece in recording_of("", example.signal, pieces=30).pieces():
            before = client.status()
            yield piece
            readings.append(replay.phase()[1])
            after = client.status()
            if after.step - before.step <= _STEPS_A_REPLY:
                require(check_averages(before, after, client.steps(before.step + 1)))
            if after.step > 2**16 + 1:
                return
            if _ENOUGH_STEPS <= after.step < _OLD_STEP:
                assert not client.steps(2**16 + 1), "`steps` gives steps that have not been done"
                client.request("scores", data=struct.pack("<If", _OLD_STEP, 1))

    replay.play_all(pieces())
    due = {name: [each[name] for each in readings] for name in readings[0]}
    ranges = {name: (float(np.min(values)), float(np.max(values))) for name, values in due.items()}
    require(check_fields("in `metrics take=min` and `max`", client.extremes(), **ranges))

"""A faulty sensor is reported as that, and is never taken for the machine."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

from hil.board import Board
from hil.learners.vibration.machine import Run
from hil.learners.vibration.monitor import Monitor
from hil.learners.vibration.suite.small_machine import (
    A_MINUTE,
    MACHINE,
    TRAINING,
    altered,
    sent,
    trained,
)

FAULTS: dict[str, Callable[[NDArray[Any]], Any]] = {
    "stuck": lambda y: y.fill(y[0]),
    "clipped": lambda y: np.minimum(y, np.percentile(y, 85), out=y),
    "missing": lambda y: y[::50].fill(np.nan),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_sensor_fault_is_reported_as_that(board: Board, fault: str) -> None:
    recording = MACHINE.recording(fault, [Run(1.0, 130)], take=1)
    a_minute = round(60 * MACHINE.rate_hz)
    outcome = trained(board).watch(altered(recording, lambda g: FAULTS[fault](g[:a_minute, 1])))
    reports = [(each["sensor"], each["axis"]) for each in outcome.messages if "sensor" in each]
    assert not outcome.alarms, f"a {fault} sensor was blamed on the machine: {outcome.describe()}"
    assert reports == [(fault, "y"), ("ok", "x")], (
        f"a sensor that was {fault} on y for a minute was reported as {reports}"
    )


def test_a_stuck_sensor_is_not_learned(board: Board) -> None:
    monitor = trained(board)
    monitor.learn(altered(MACHINE.recording("stuck", A_MINUTE), lambda g: g.fill(0)))
    assert len(monitor.learned().settled) == len(MACHINE.speeds), "a stuck sensor became a state"


def test_silence_can_be_a_machine_at_rest(board: Board) -> None:
    monitor = Monitor(board.client, MACHINE.settings().changed(flat="off"))
    silence = altered(MACHINE.recording("silence", A_MINUTE), lambda g: g.fill(0))
    monitor.learn(TRAINING)
    monitor.learn(silence)
    assert not sent(monitor.watch(silence)), "with flat=off, learned silence was reported"


def test_a_coarse_sensor_is_not_taken_for_a_clipped_one(board: Board) -> None:
    def coarsen(g: NDArray[Any]) -> None:
        g[:] = np.rint(g / 0.025 + 0.3) * 0.025  # at rest, nine samples in ten are alike

    outcome = Monitor(board.client, MACHINE.settings()).learn(altered(TRAINING, coarsen))
    assert not outcome.sensor_reports, f"a healthy, coarse sensor: {outcome.sensor_faults()}"

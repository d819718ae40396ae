"""The firmware against the NumPy reference: spectra, then states, then scores."""

from dataclasses import replace

import numpy as np
import pytest

from hil.board import Board
from hil.files.samples import Recording
from hil.learners.vibration.machine import Machine, Run, from_time
from hil.learners.vibration.monitor import Monitor
from hil.learners.vibration.reference.detector import Detector
from hil.learners.vibration.settings import Vibration
from hil.learners.vibration.suite.small_machine import MACHINE, TRAINING

# Each tolerance is over ten times float32's error, and far below any mutant's.
LEVEL_TOLERANCE_DB = 0.01
SCORE_TOLERANCE = 0.005


def train_both(board: Board, settings: Vibration, training: Recording) -> tuple[Monitor, Detector]:
    monitor, reference = Monitor(board.client, settings), Detector(settings)
    monitor.learn(training)
    reference.learn(training)
    return monitor, reference


@pytest.mark.parametrize("shape", ["the-job", "sound", "shortest", "padded"])
def test_spectra_match_the_reference(board: Board, shape: str) -> None:
    settings = {
        "the-job": board.job,
        "sound": Machine(16_000, 1).settings(0.35),
        "shortest": Machine(100, 3).settings(0.32),
        "padded": Machine(833, 2).settings(0.9),
    }[shape]
    machine = Machine(settings.rate, settings.channels)
    one_window = machine.recording("a window", [Run(1.0, settings.window_s)])
    monitor, reference = train_both(board, settings, one_window)
    error_db = np.abs(monitor.learned().states[0].mean_db - reference.mixture.states[0].mean)
    axis, band = np.unravel_index(error_db.argmax(), error_db.shape)
    assert error_db.max() <= LEVEL_TOLERANCE_DB, (
        f"the spectrum is {error_db.max():.3g} dB from the reference's, on axis {axis + 1} at "
        f"{settings.bands.centres_hz[band]:.0f} Hz"
    )


@pytest.mark.parametrize(
    "case", ["three-states", "more-speeds-than-states", "loud-and-intermittent"]
)
def test_states_and_scores_match_the_reference(board: Board, case: str) -> None:
    machine, training = MACHINE, TRAINING
    if case == "loud-and-intermittent":  # "off" is far enough below "running" to be the room
        machine = replace(MACHINE, tone_g=0.5)
        training = machine.recording("a loud machine", machine.tour(30))
    if case == "more-speeds-than-states":
        # In this recording, states are forgotten, merged as duplicates, and merged to make room.
        speeds = tuple(0.2 * 1.1 ** np.arange(24))
        machine = Machine(256, 2, 2, speeds, ramp_s=2, speed_error=0.02, tone_g=0.5)
        training = machine.recording("many speeds", machine.tour(1) + machine.shifts(200, 10))
    monitor, reference = train_both(board, machine.settings(), training)

    ours = {index + 1: state for index, state in reference.mixture.states.items()}
    theirs = monitor.learned().states
    windows = {state.number: round(state.seconds) for state in theirs}
    expected = {number: state.windows for number, state in ours.items()}
    assert windows == expected, f"the states took {windows} windows, the reference's {expected}"
    unlearned = 100 * (1 - sum(expected.values()) / len(monitor.training[0].scores))
    assert abs(monitor.unlearned_percent - unlearned) < 0.01, (
        f"the states leave out {unlearned:.2f}% of the training data, and the firmware reports "
        f"{monitor.unlearned_percent:g}%"
    )
    for state in theirs:
        same = ours[state.number]
        errors = (state.mean_db - same.mean, state.deviation_db - np.sqrt(same.variance))
        assert np.abs(errors).max() <= LEVEL_TOLERANCE_DB, (
            f"of the states, number {state.number} is {np.abs(errors).max():.3g} dB from the "
            "reference's, in its mean or its deviation"
        )

    runs = [*machine.shifts(60, 20), Run(machine.speeds[-1], 60)]
    test = machine.recording("a test", runs, take=1, bearing=from_time(70))
    if case == "loud-and-intermittent":
        runs = [Run(0.0, 20), Run(1.0, 150)]
        test = machine.recording("a test", runs, take=1, bearing=lambda s: 3.0 * (s % 20 > 10))
    outcome, prediction = monitor.watch(test), reference.watch(test)
    error = np.abs(np.array(outcome.scores) - prediction.scores)
    assert error.max() <= SCORE_TOLERANCE, (
        f"the score of window {error.argmax() + 1} is {outcome.scores[error.argmax()]:.4f}, and "
        f"the reference's {prediction.scores[error.argmax()]:.4f}"
    )
    assert prediction.first_alarm_s is not None, "the reference missed the fault"
    assert outcome.first_alarm_s == prediction.first_alarm_s, (
        f"the alarm came at {outcome.first_alarm_s} s, not at {prediction.first_alarm_s} s"
    )

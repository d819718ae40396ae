"""It is silent on a healthy machine, and says what changed on a faulty one."""

from dataclasses import replace
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

from hil.board import Board
from hil.files.samples import Recording
from hil.learners.vibration.machine import Run, from_time
from hil.learners.vibration.monitor import Monitor
from hil.learners.vibration.scoring import area_under_curve
from hil.learners.vibration.suite.small_machine import A_MINUTE, MACHINE, altered, sent, trained
from hil.runner.limits import Limits


def test_it_finds_each_normal_state(board: Board) -> None:
    found = [round(state.seconds) for state in trained(board).learned().settled]
    assert len(found) == len(MACHINE.speeds), (
        f"a machine with {len(MACHINE.speeds)} states was learned as states of {found} s"
    )


def test_a_state_of_a_few_seconds_is_learned(board: Board) -> None:
    machine = replace(MACHINE, speeds=(0.4, 0.55, 0.7, 0.85), ramp_s=0)
    monitor = Monitor(board.client, machine.settings())
    monitor.learn(machine.recording("brief speeds", [Run(1.0, 20), *machine.tour(3)]))
    healthy = monitor.watch(machine.recording("healthy", machine.tour(15), take=1))
    assert healthy.normal_share >= 0.9, f"speeds that it saw for 3 s each: {healthy.describe()}"
    faulty = machine.recording("faulty", [Run(0.85, 60)], take=2, bearing=from_time(0, 3))
    assert monitor.watch(faulty).alarms, "a fault was missed at a speed that it saw for 3 s"


@pytest.mark.parametrize(("lasts_s", "every_s"), [(20, 60), (1, 4)])
def test_a_fault_that_comes_and_goes_is_one_alarm(board: Board, lasts_s: int, every_s: int) -> None:
    outcome = trained(board).watch(
        MACHINE.recording(
            "", [Run(1.0, 1200)], take=1, bearing=lambda s: 2.0 * (s % every_s < lasts_s)
        )
    )
    assert sent(outcome) == ["alarm"], (
        f"a fault for {lasts_s} s in every {every_s} sent {sent(outcome)}, not one alarm"
    )


def test_a_fault_in_one_short_step_of_a_cycle_is_one_alarm(board: Board) -> None:
    """The machine never goes back to the speed that it had before the fault."""
    cycle = [Run(0.0, 20), Run(1.0, 25), Run(0.6, 15)]
    outcome = trained(board).watch(
        MACHINE.recording("", 15 * cycle, take=1, bearing=lambda s: 6.0 * ((s - 20) % 60 < 25))
    )
    assert sent(outcome) == ["alarm"], f"a fault in each cycle sent {sent(outcome)}, not one alarm"


def test_a_louder_room_is_no_alarm_but_a_rattle_at_rest_is(board: Board) -> None:
    loud = replace(MACHINE, tone_g=0.5)
    monitor = Monitor(board.client, loud.settings())
    monitor.learn(loud.recording("the training data", loud.tour(30)))
    at_rest = [Run(0.0, 60)]
    room = monitor.watch(replace(loud, noise_g=2.5 * loud.noise_g).recording("", at_rest, take=1))
    assert not room.anomalous, f"with the machine off, the room was 8 dB louder: {room.describe()}"

    def rattle(g: NDArray[Any]) -> None:
        g[:, 0] += 0.02 * np.sin(2 * np.pi * 50 / loud.rate_hz * np.arange(len(g)))

    outcome = monitor.watch(altered(loud.recording("", at_rest, take=2), rattle))
    assert outcome.alarms, "a rattle at rest, 30 dB below the running machine, raised no alarm"


def test_a_quiet_speed_is_not_taken_for_the_room(board: Board) -> None:
    """The machine never stops, and its quietest state is 30 dB below its loudest."""

    def at(gain: float, recording: Recording) -> Recording:
        return altered(recording, lambda g: np.multiply(g, gain, out=g))

    monitor = Monitor(board.client, MACHINE.settings())
    for gain in (0.03, 0.08, 0.25, 1):
        monitor.learn(at(gain, MACHINE.recording("healthy", [Run(1.0, 30)])))
    faulty = MACHINE.recording("faulty", A_MINUTE, take=1, imbalance=from_time(0))
    assert monitor.watch(at(0.03, faulty)).alarms, "a fault in the quietest state raised no alarm"


def test_starts_and_stops_raise_no_alarm(board: Board, limits: Limits) -> None:
    """It learns from abrupt changes, so that every gradual start and stop is new to it."""
    monitor = Monitor(board.client, MACHINE.settings())
    monitor.learn(replace(MACHINE, ramp_s=0).recording("the training data", MACHINE.tour(50)))
    outcome = monitor.watch(MACHINE.recording("healthy", MACHINE.tour(25, 12), take=1))
    assert not sent(outcome), f"a false alarm on a healthy machine: {outcome.describe()}"
    limits.check("healthy_score", round(float(np.median(outcome.scores)), 3))


def test_a_bearing_is_named_by_axis_and_band(board: Board, limits: Limits) -> None:
    monitor = trained(board)
    healthy = monitor.watch(MACHINE.recording("healthy", A_MINUTE, take=1))
    faulty = monitor.watch(MACHINE.recording("faulty", A_MINUTE, take=2, bearing=from_time(0, 0.5)))
    assert sent(faulty) == ["alarm"], f"a faulty bearing sent {sent(faulty)}, not one alarm"
    message, alarm = faulty.messages[-1], faulty.alarms[0]
    in_band = any(message["from_hz"] < n * MACHINE.bearing_hz < message["to_hz"] for n in (1, 2))
    assert (message["axis"], in_band) == ("y", True), (
        f"the tone is on y at {MACHINE.bearing_hz:.0f} Hz or twice that: the message is {message}"
    )
    truthful = abs(message["score"] - alarm.score) < 0.01 and message["state"] == alarm.state
    assert truthful and abs(message["change_db"] - alarm.change_db) <= 0.6, (  # noqa: PT018
        f"the message is {message}, for {alarm}"
    )
    limits.check("seconds_to_alarm", alarm.time_s)
    limits.check("fault_auc", area_under_curve(faulty.scores, healthy.scores))


def test_a_growing_fault_is_not_learned(board: Board) -> None:
    monitor = trained(board)
    before = monitor.learned()
    outcome = monitor.watch(
        MACHINE.recording("wear", [Run(1.0, 400)], take=1, bearing=lambda s: 0.01 * 10 ** (s / 150))
    )
    for old, new in zip(before.states, monitor.learned_now().states, strict=False):
        assert np.array_equal(old.mean_db, new.mean_db), "it went on learning while it watched"
    scores = [alarm.score for alarm in outcome.alarms]
    assert 2 <= len(scores) <= 3, (
        f"a growing fault should alarm each time that its score doubles, and did at {scores}"
    )


def test_an_alarm_outlasts_a_stop_and_ends_with_the_repair(board: Board) -> None:
    runs = [Run(1.0, 60), Run(0.0, 320), Run(1.0, 60), Run(1.0, 340)]
    outcome = trained(board).watch(
        MACHINE.recording("repaired at 440 s", runs, take=1, bearing=lambda s: 1.0 * (s < 440))
    )
    assert sent(outcome) == ["alarm", "cleared"], f"one fault and its repair sent {sent(outcome)}"
    assert outcome.uplinks[-1].time_s > 440, "the alarm was cleared before the repair"

"""Learning ends by itself, and a user can add to it."""

from hil.board import Board
from hil.learners.vibration.learned import Window
from hil.learners.vibration.machine import Run, from_time
from hil.learners.vibration.suite.small_machine import A_MINUTE, MACHINE, TRAINING, trained
from hil.procedures.replay import Replay


def test_it_watches_once_its_time_to_learn_is_up(board: Board) -> None:
    replay = Replay(board.client, MACHINE.settings().changed(learn_s=40).settings())
    scores = [Window.parse(record).score for record in replay.play(TRAINING.pieces())]
    assert scores.count(0) == 40, f"told to learn for 40 s, it learned for {scores.count(0)} s"
    assert replay.phase()[0] == "alarm", "speeds that came after its time to learn raised no alarm"


def test_this_is_normal_too(board: Board) -> None:
    """The order comes when the machine has stopped, as a downlink's may."""
    monitor = trained(board)
    runs = [Run(1.25, 60), Run(0.0, 20)]
    assert monitor.accept(MACHINE.recording("a new speed", runs, take=1)).alarms
    assert monitor.replay.phase()[0] == "learning", '"this is normal too" left the alarm standing'
    again = monitor.watch(MACHINE.recording("again", runs + MACHINE.tour(40), take=2))
    assert not again.alarms, f'after "this is normal too": {again.describe()}'
    faulty = MACHINE.recording("faulty", A_MINUTE, take=3, bearing=from_time(0))
    assert monitor.watch(faulty).alarms, 'after "this is normal too", a fault was missed'


def test_a_passing_fault_is_not_made_normal_later(board: Board) -> None:
    monitor = trained(board)
    monitor.accept(MACHINE.recording("a knock", A_MINUTE, take=1, bearing=lambda s: 1.0 * (s < 12)))
    faulty = MACHINE.recording("faulty", A_MINUTE, take=2, bearing=from_time(0))
    assert monitor.watch(faulty).alarms, '"this is normal too" took in a fault that had long passed'

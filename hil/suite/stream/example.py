"""The learner's example signal, which every test of this suite plays."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from hil.board import Board
from hil.errors import UsageError
from hil.files.samples import Samples
from hil.learner import StreamLearner
from hil.procedures.replay import Played, Replay, StreamPlan
from hil.procedures.signals import example_signal, recording_of
from hil.protocol.client import Client
from hil.protocol.settings import Settings
from hil.protocol.state import State
from hil.radio import messages
from hil.runner.run import Run
from hil.suite.virtual import virtual_flash


@dataclass(frozen=True)
class Example:
    learner: StreamLearner
    settings: Settings
    plan: StreamPlan
    signal: Samples
    project: Path | None  # the folder that has its messages.toml
    flash: Path | None  # of a virtual board, whose sensor can be given the signal

    def start(self, client: Client) -> Replay:
        """Seeds a new model."""
        return Replay(client, self.settings.settings())

    def resume(self, client: Client, state: State) -> Replay:
        """Loads a model as a boot does, without calling the learner's `start`."""
        replay = Replay(client, {**self.settings.settings(), "seeded": False})
        replay.restore(state)
        return replay

    def decode(self, uplinks: Iterable[bytes]) -> list[dict[str, Any]]:
        """Fails the test on a message that `hil decode` could not read."""
        try:
            return [messages.decode(message, self.project) for message in uplinks]
        except UsageError as error:
            pytest.fail(f"the firmware sent a message that cannot be decoded: {error}", False)


@dataclass(frozen=True)
class ReferenceReplay:
    played: Played
    state: State
    readings: dict[str, list[float]]  # what hil_report() gave, at points along the signal


@pytest.fixture(scope="session")
def example(session_board: Board, hil_run: Run) -> Example:
    learner, choice = session_board.learner, hil_run.assignment.request.settings
    settings = learner.live_settings({**choice.given, **learner.example_settings}, lambda _: None)
    plan = Replay(session_board.client, settings.settings()).plan
    signal = example_signal(learner, settings, session_board.data, plan, hil_run.listener.log)
    project = choice.chosen.project
    flash = virtual_flash(hil_run, session_board)
    return Example(learner, settings, plan, signal, project.folder if project else None, flash)


@pytest.fixture(scope="session")
def reference_replay(session_board: Board, example: Example) -> ReferenceReplay:
    """The whole signal, played once to a new model."""
    replay, readings = example.start(session_board.client), dict[str, list[float]]()

    def pieces() -> Iterator[Samples]:
        for piece in recording_of("", example.signal, pieces=20).pieces():
            yield piece
            for name, value in replay.phase()[1].items():
                readings.setdefault(name, []).append(value)

    return ReferenceReplay(replay.play_all(pieces()), replay.save(), readings)

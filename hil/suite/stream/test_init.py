"""With --init, the build goes on from a saved job, as `hil deploy --init` would have it do."""

import math
from pathlib import Path

from hil.board import Board
from hil.errors import UsageError
from hil.procedures.endless_export import read_export
from hil.procedures.replay import Replay
from hil.procedures.signals import example_signal
from hil.runner.outcomes import NotApplicable
from hil.runner.run import Run
from hil.suite.stream.example import Example


def test_it_goes_on_from_the_given_file(board: Board, example: Example, hil_run: Run) -> None:
    """The other tests are of learning from the start, so only this one uses the file."""
    path, learner = hil_run.assignment.request.settings.given.get("init"), example.learner
    if not isinstance(path, Path):
        raise NotApplicable
    export, log = read_export(path), hil_run.listener.log
    if export.learner not in (None, learner.name):
        raise UsageError(f"--init {path} holds a job of {export.learner}, not of {learner.name}.")
    keys = export.settings or example.settings.settings()
    replay = Replay(board.client, keys)
    state = export.state_for(board.client, learner, log).arrays
    replay.restore(state)
    assert replay.save() == state, f"the board does not hold the state of {path} as it was written"
    signal = example_signal(learner, learner.Settings.stored(keys), board.data, replay.plan, log)
    scores = replay.play_all([signal]).scores
    assert all(map(math.isfinite, scores)), f"from the state of {path}, a score is not finite"

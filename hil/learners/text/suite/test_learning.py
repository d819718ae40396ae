"""The generic tests of learning, with each loss counted from that of guessing its batch, so that
an easy batch is not taken for progress."""

import pytest

from hil.board import Board
from hil.checks.learning import Learning, learning
from hil.learners.text.outcome import guessing_losses
from hil.learners.text.suite.fixtures import short_run  # noqa: F401
from hil.runner.limits import Limits
from hil.suite.fixtures import ShortRun
from hil.suite.test_learning import (  # noqa: F401
    test_final_loss,
    test_heldout_loss_falls,
    test_loss_falls,
    test_loss_falls_beyond_its_scatter,
    test_loss_stays_finite_and_bounded,
    test_own_measurements,
)


@pytest.fixture
def above_guessing(short_run: ShortRun, board: Board) -> list[float]:  # noqa: F811
    guessing = guessing_losses(board.job, board.data, len(short_run.losses))
    return [loss - guess for loss, guess in zip(short_run.losses, guessing, strict=True)]


@pytest.fixture
def learned(above_guessing: list[float]) -> Learning:
    return learning(above_guessing)


def test_loss_starts_near_guessing(above_guessing: list[float], limits: Limits) -> None:
    limits.check_if_set("first_loss_offset", abs(above_guessing[0]))

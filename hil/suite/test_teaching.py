"""Prediction and teaching, for a learner that has `predict`."""

from collections.abc import Iterator

import pytest

from hil.board import Board
from hil.checks.budgets import Effort
from hil.procedures import teaching_checks
from hil.protocol.dataset import Examples
from hil.protocol.error_codes import RefusedError
from hil.protocol.teaching import Teacher
from hil.runner.outcomes import NotApplicable, skip_if_slow
from hil.runner.run import Run


@pytest.fixture
def predictor(board: Board) -> Board:
    if not (board.identity.outputs and isinstance(board.data, Examples)):
        raise NotApplicable
    return board


@pytest.fixture
def teacher(predictor: Board) -> Iterator[Teacher]:
    """Deploys the job's first weights with no dataset, so that only what is taught is learned."""
    if not predictor.identity.store_bytes:
        raise NotApplicable("teaching", "the firmware has no data partition")
    no_room = NotApplicable("teaching", "the `store` partition has no room for it")
    try:
        teacher = predictor.deploy(rehearse=0)
    except RefusedError as error:
        raise no_room if error.cause == "no-flash" else error from None
    if teacher.progress().capacity == 0:
        predictor.release()
        raise no_room
    yield teacher
    predictor.release()


def test_predictions_match_the_reference(predictor: Board) -> None:
    if not teaching_checks.check_predictions(predictor):
        raise NotApplicable("the outputs of `predict`", "the learner has no `reference_outputs`")


def test_a_lesson_is_learned_and_outlives_a_reset(
    board: Board, teacher: Teacher, hil_run: Run
) -> None:
    """Weights that are trained already, or frozen, may have nothing to gain from their own data."""
    limit = hil_run.assignment.budgets.limits.get("heldout_drop_percent")
    least_drop = limit.minimum if limit else None
    teaching_checks.check_lesson(
        board, teacher, must_learn=least_drop is not None and least_drop >= 0
    )


def test_a_full_store_stays_balanced(board: Board, teacher: Teacher, effort: Effort) -> None:
    skip_if_slow(effort, "a full store of examples")
    teaching_checks.check_full_store(board, teacher)


def test_power_cuts_in_teaching_lose_nothing(
    board: Board, teacher: Teacher, effort: Effort
) -> None:
    teaching_checks.check_power_cuts(board, teacher, effort.cuts)

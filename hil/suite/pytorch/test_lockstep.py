"""The board computes what the project's own module does."""

from hil.board import Board
from hil.checks.budgets import Effort
from hil.pytorch.lockstep import check_module
from hil.runner.run import Run
from hil.suite.fixtures import Judge


def test_the_job_matches_the_reference(
    board: Board, effort: Effort, hil_run: Run, judge: Judge
) -> None:
    whole_job = hil_run.assignment.request.settings.job()
    judge(check_module(board, board.learner.module_reference(board.data, whole_job), effort))

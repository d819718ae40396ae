"""The text model's own versions of generic fixtures.

Each file of tests imports those that it needs. In a conftest.py they would be overridden by the
generic ones, whenever the package lies outside the folder in which pytest runs.
"""

from collections.abc import Callable

import pytest

from hil.board import Board
from hil.checks.budgets import Effort
from hil.learners.text.settings import Job
from hil.suite.fixtures import SHORT_RUN, ShortRun, run_schedule


@pytest.fixture(scope="session")
def short_run(
    session_board: Board, effort: Effort, record: Callable[..., None], pytestconfig: pytest.Config
) -> ShortRun:
    """The generic fixture, which here also records a sample of the trained model's text."""
    if SHORT_RUN not in pytestconfig.stash:
        run = run_schedule(session_board, session_board.job, effort, record)
        record(sample=session_board.sample(length=3 * effort.steps))
        pytestconfig.stash[SHORT_RUN] = run
    return pytestconfig.stash[SHORT_RUN]


@pytest.fixture(scope="session")
def side_job(session_board: Board, effort: Effort) -> Job:
    """The job for runs other than the short one, no wider than the budgets allow."""
    job: Job = session_board.job
    return job.narrowed(effort.side_width) if effort.side_width else job

"""The weights depend on the seed, and on nothing else."""

import dataclasses

import pytest

from hil.board import Board
from hil.job import Job

STEPS = 2


@pytest.fixture(scope="module")
def first_weights(session_board: Board, side_job: Job) -> str:
    session_board.configure(side_job)
    session_board.train(STEPS)
    return session_board.weights_sha256()


def test_the_same_seed_gives_the_same_weights(
    board: Board, side_job: Job, first_weights: str
) -> None:
    """Evaluating and sampling between the steps must change nothing either."""
    board.configure(side_job)
    for _ in range(STEPS):
        board.evaluate(windows=1)
        board.sample(length=2)
        board.train(1)
    assert board.weights_sha256() == first_weights, (
        f"two runs of {STEPS} steps from one seed ended with different weights. Look for a race "
        "between the workers, or memory that is read before it is written."
    )


def test_one_worker_gives_the_same_weights_as_two(
    board: Board, side_job: Job, first_weights: str
) -> None:
    board.configure(side_job, workers=1)
    board.train(STEPS)
    assert board.weights_sha256() == first_weights, (
        f"one worker and two ended {STEPS} steps with different weights. Look for a buffer that "
        "both workers write, or one that is read before the other has finished with it."
    )


def test_another_seed_gives_other_weights(board: Board, side_job: Job) -> None:
    hashes = set()
    for seed in (side_job.seed, side_job.seed ^ 1):
        board.configure(dataclasses.replace(side_job, seed=seed))
        hashes.add(board.weights_sha256())
    assert len(hashes) == 2, "two seeds gave the same weights: the seed or the hash is ignored"

"""The seed determines the starting weights."""

from hil.board import Board
from hil.learners.text.settings import Job
from hil.learners.text.suite.fixtures import side_job  # noqa: F401


def test_another_seed_gives_other_weights(board: Board, side_job: Job) -> None:  # noqa: F811
    """This uses a small width, since a real board takes long to hash a large model."""
    hashes = set()
    for seed in (side_job.seed, side_job.seed ^ 1):
        board.configure(side_job.narrowed(16).changed(seed=seed))
        hashes.add(board.weights_sha256())
    assert len(hashes) == 2, "two seeds gave the same weights: the seed or the hash is ignored"

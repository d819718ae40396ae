"""The generic tests, on a job that is narrow enough, and with samples among the requests."""

from collections.abc import Callable

import pytest

from hil.board import Board
from hil.learners.text.suite.fixtures import side_job  # noqa: F401
from hil.suite.test_determinism import (  # noqa: F401
    first,
    test_one_worker_gives_the_same_weights_as_two,
    test_the_same_seed_gives_the_same_weights,
)


@pytest.fixture
def requests(board: Board) -> list[Callable[[], object]]:
    return [lambda: board.evaluate(1), lambda: board.sample(length=2)]
